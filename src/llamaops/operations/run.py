"""What one command works with: the inventory, the operator, and a session on each host."""

import importlib
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Protocol, TypeAlias

from llamaops.agent import clock
from llamaops.agent.errors import Failure, Problem
from llamaops.agent.progress import Event
from llamaops.agent.system import systemd
from llamaops.config.inventory import Host, Inventory
from llamaops.operations import threads
from llamaops.remote import openssh, program
from llamaops.remote.session import Session
from llamaops.remote.target import LoginRefused, NoAnswer, Prompts, Unattended, resolve

if TYPE_CHECKING:
    import fabric

    Connection: TypeAlias = fabric.Connection | openssh.Connection

BOOT_TIMEOUT = 900  # seconds; a server's firmware is slow
# Proxmox keeps root's keys in /etc/pve, which it mounts only after sshd has started. And a new sshd
# turns away an address that fails too often.
MAX_REFUSALS, REFUSAL_PAUSE = 12, 6


class Operator(Prompts, Protocol):
    def tell(self, host: str, event: Event) -> None: ...

    def require_consent(self, host: str, action: str) -> None:
        """Return if the operator agrees, now or earlier in this command; otherwise refuse."""

    def agreed_to(
        self, host: str, actions: Sequence[str], harmless: str
    ) -> AbstractContextManager[None]:
        """Require consent to these in one question. Within the block, nothing more is then asked.

        The `harmless` action is part of the question, but needs no consent if nobody can be asked.
        """


class Run:
    """The connections of one command.

    Threads may share it, and each agent takes their calls in turn.
    """

    def __init__(self, inventory: Inventory, operator: Operator) -> None:
        self.inventory, self.operator = inventory, operator
        self._connections: dict[str, Connection] = {}
        self._sessions: dict[str, Session] = {}
        self._opening = {name: threading.RLock() for name in (*inventory.proxmox, *inventory.nodes)}
        self._unanswered: dict[str, Failure] = {}  # so that nobody waits for the same host again

    def say(self, host: Host, status: str, text: str, details: tuple[str, ...] = ()) -> None:
        self.operator.tell(host.name, Event(status, text, details))

    def warner(self, host: Host) -> Callable[[Problem], None]:
        """Return a function that warns about a mistake in a file that this command does not use."""
        return lambda problem: self.say(host, "warning", str(problem), (problem.hint,))

    def on(self, host: Host) -> Session:
        """Return the agent on a host, and start it on first use."""
        return self._session_on(host, self.operator)

    def unattended(self, host: Host) -> Session:
        """Like `on`, but fail where the operator would have to be asked."""
        return self._session_on(host, Unattended())

    def is_on(self, host: Host) -> bool:
        return host.name in self._sessions

    def expect_deploy(self, node: Host) -> None:
        """Start the agents in the background, unless that needs a question to the operator."""

        def start(host: Host, *modules: str) -> None:
            self.unattended(host).preload(tuple(f"llamaops.agent.{name}" for name in modules))

        sys.setswitchinterval(0.0005)  # or each packet of a handshake waits for an import
        program.packed()  # not on a thread, where each file read would wait for an import too
        threads.start(partial(start, node, "release.plan"))
        if (host := self.inventory.host_of(node)) and not node.settings.watchdog_engine:
            threads.start(partial(start, host, "resources.converge", "proxmox.pve"))
        if not node.uses_openssh:  # first, since those threads wait for it
            importlib.import_module("llamaops.remote.connection")

    def _session(self, host: Host, prompts: Prompts) -> Session:
        if host.name not in self._sessions:
            entry = (host.through_pct and self.inventory.host_of(host)) or host
            interpreter = host.settings.ansible_python_interpreter
            python = ["python3" if interpreter.startswith("auto") else interpreter]
            if entry is not host:
                python = ["pct", "exec", str(host.settings.lxc_vmid), "--", *python]
            link, tell = self._connection(entry, prompts), partial(self.operator.tell, host.name)
            try:
                self._sessions[host.name] = Session(host.name, link, python, prompts, tell)
            except NoAnswer:
                if entry is not host:
                    self._require_running(host, self._session_on(entry, prompts))
                raise
        return self._sessions[host.name]

    def _session_on(self, host: Host, prompts: Prompts) -> Session:
        with self._opening[host.name]:
            return self._session(host, prompts)

    def _require_running(self, node: Host, on_its_host: Session) -> None:
        from llamaops.agent.proxmox import guest, pve

        vmid = node.settings.lxc_vmid or 0
        if str(vmid) not in on_its_host.call(pve.containers):
            raise NoAnswer(node.name, f"container {vmid} does not exist yet", "Run provision.")
        if not on_its_host.call(guest.init_pid, vmid):
            hint = f"Run `pct start {vmid}` on its host, or run deploy."
            raise NoAnswer(node.name, f"container {vmid} is stopped", hint)

    def _connection(self, host: Host, prompts: Prompts) -> "Connection":
        with self._opening[host.name]:
            if silence := self._unanswered.get(host.name):
                raise silence
            if host.name not in self._connections:
                try:
                    self._connections[host.name] = _connect(host, prompts)
                except NoAnswer as silence:
                    self._unanswered[host.name] = silence
                    raise
            return self._connections[host.name]

    def rejoin(self, host: Host, old_boot: str = "") -> str:
        """Wait until a host that is starting has booted, and return its new boot ID."""
        trouble = NoAnswer(
            host.name, "has not rebooted: its boot ID is the same", "Look at its console."
        )
        due, refusals = BOOT_TIMEOUT - 10.0, 0
        for left in clock.polling(BOOT_TIMEOUT, 0.5):
            with self._opening[host.name]:  # an earlier attempt may still be waiting
                self._unanswered.clear()
                self.leave(host)
                self.drop_master(host)
            try:
                if (boot := self.on(host).call(clock.boot_id)) != old_boot:
                    self.on(host).call(systemd.wait_for_boot)
                    return boot
            except NoAnswer as error:
                trouble = error
            except LoginRefused:
                if (refusals := refusals + 1) > MAX_REFUSALS:
                    raise
                clock.sleep(REFUSAL_PAUSE)
            if left < due:
                self.say(host, "waiting", f"for it to boot: {BOOT_TIMEOUT - left:.0f} s so far")
                due = left - 15
        raise trouble

    def leave(self, host: Host) -> None:
        self._close(host.name)

    def drop_master(self, host: Host) -> None:
        """End OpenSSH's waiting connection to a host that restarts, since it would only hang."""
        if host.uses_openssh and not host.through_pct:
            openssh.Connection(host.target, resolve(host.target)).drop_master()

    def close(self) -> None:
        for name in [*self._sessions, *self._connections]:
            self._close(name)

    def _close(self, name: str) -> None:
        if session := self._sessions.pop(name, None):
            session.close()
        connection = self._connections.pop(name, None)
        if connection and not isinstance(connection, openssh.Connection):
            from llamaops.remote.connection import close

            close(connection)


def _connect(host: Host, prompts: Prompts) -> "Connection":
    route = resolve(host.target)
    if host.uses_openssh:
        connection = openssh.Connection(host.target, route)
        connection.open(may_ask=not isinstance(prompts, Unattended))
        return connection
    from llamaops.remote.connection import connect

    return connect(host.name, route, prompts)
