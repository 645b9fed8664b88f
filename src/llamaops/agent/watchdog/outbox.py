"""Delivering alerts and the heartbeat beside a pass, so that neither can hold up a cure."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

from ..progress import report
from ..state import durable, settings, store
from ..state.settings import Node
from . import alerts
from .alerts import Alert, Channel

FILE = "outbox.json"
NO_PULSE = store.RUNTIME / "heartbeat-fails"
PASS_FAILS = store.RUNTIME / "pass-fails"  # exists from a pass that fails to one that works
LONGEST_QUEUE = 50
RETRY_FOR = 86400  # seconds' worth of passes


@dataclass(frozen=True)
class Letter:
    channel: Channel
    alert: Alert
    tries: int = 0


@dataclass(frozen=True)
class Outbox:
    letters: tuple[Letter, ...] = ()


def waiting() -> tuple[Letter, ...]:
    return (durable.load(FILE, Outbox) or Outbox()).letters


class Courier:
    """A thread that works once a pass, at each alert, and at each interval of a long pass."""

    def __init__(self, node: Node, at_each_interval: Callable[[], None]) -> None:
        self.node, self._letters, self._at_each_interval = node, list(waiting()), at_each_interval
        self._changing, self._wake = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._closing = False

    def __enter__(self) -> "Courier":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing = True
        self._wake.set()
        self._thread.join(3 * alerts.PATIENCE)  # looking up a name has no deadline of its own

    def send(self, alert: Alert) -> None:
        with self._changing:
            self._letters += [Letter(channel, alert) for channel in alerts.channels(self.node)]
            del self._letters[:-LONGEST_QUEUE]
            self._save()
        self._wake.set()

    def _work(self) -> None:
        failing = set[Channel]()
        while True:
            last_round = self._closing
            self._deliver(failing)
            if last_round:
                self._beat()
                return
            if self._wake.wait(self.node.interval):
                self._wake.clear()
            else:
                failing.clear()
                self._beat()
                self._at_each_interval()

    def _deliver(self, failing: set[Channel]) -> None:
        """In order: a channel's later letters wait for one that has failed."""
        for letter in list(self._letters):
            if letter.channel in failing:
                continue
            wanted = letter.channel in alerts.channels(self.node)
            trouble = alerts.deliver(self.node, letter.channel, letter.alert) if wanted else ""
            again = bool(trouble) and letter.tries * self.node.interval < RETRY_FOR
            if trouble:
                failing.add(letter.channel)
            if trouble and (not letter.tries or not again):
                outlook = "is tried again at each pass" if again else "is dropped"
                report(
                    "undelivered", f"the {letter.channel} failed ({trouble}); the alert {outlook}"
                )
            self._replace(letter, [replace(letter, tries=letter.tries + 1)] if again else [])

    def _replace(self, letter: Letter, by: list[Letter]) -> None:
        with self._changing:
            if letter in self._letters:
                place = self._letters.index(letter)
                self._letters[place : place + 1] = by
                self._save()

    def _beat(self) -> None:
        if PASS_FAILS.exists() or not (url := settings.secrets().heartbeat):
            return
        if not (trouble := alerts.call(url)):
            NO_PULSE.unlink(missing_ok=True)
        elif not NO_PULSE.exists():
            NO_PULSE.touch()
            report("undelivered", f"the heartbeat fails: {trouble}")

    def _save(self) -> None:
        if self._letters:
            durable.save(FILE, Outbox(tuple(self._letters)))
        else:
            durable.forget(FILE)
