"""What one command works with: the inventory, the operator, and a session on each host."""

from typing import TYPE_CHECKING, Protocol

from llamaops.agent import system, systemd
from llamaops.agent.progress import Event
from llamaops.config.inventory import Host, Inventory
from llamaops.remote.target import Prompts, resolve

if TYPE_CHECKING:
    import fabric

    from llamaops.remote.session import Session

BOOT_PATIENCE = 900  # seconds; a server's firmware is slow


class Operator(Prompts, Protocol):
    def tell(self, host: str, event: Event) -> None: ...

    def require_consent(self, host: str, action: str) -> None:
        """Return if the operator agrees; otherwise refuse."""


class Run:
    def __init__(self, inventory: Inventory, operator: Operator) -> None:
        self.inventory, self.operator = inventory, operator
        self._connections: dict[str, fabric.Connection] = {}
        self._sessions: dict[str, Session] = {}

    def say(self, host: Host, status: str, text: str, details: tuple[str, ...] = ()) -> None:
        self.operator.tell(host.name, Event(status, text, details))

    def on(self, host: Host) -> "Session":
        """The agent on a host, started on first use."""
        from llamaops.remote.connection import connect
        from llamaops.remote.session import Session

        if host.name not in self._sessions:
            entry = (host.through_pct and self.inventory.host_of(host)) or host
            if entry.name not in self._connections:
                self._connections[entry.name] = connect(
                    entry.name, resolve(entry.target), self.operator
                )
            interpreter = host.settings.ansible_python_interpreter
            python = ["python3" if interpreter.startswith("auto") else interpreter]
            if entry is not host:
                python = ["pct", "exec", str(host.settings.lxc_vmid), "--", *python]
            self._sessions[host.name] = Session(
                host.name,
                self._connections[entry.name],
                python,
                self.operator,
                lambda event: self.operator.tell(host.name, event),
            )
        return self._sessions[host.name]

    def rejoin(self, host: Host, old_boot: str = "") -> str:
        """Wait until a host that is starting has booted, and return its new boot ID."""
        from llamaops.remote.connection import NoAnswer

        trouble = NoAnswer(
            host.name, "has not rebooted: its boot ID is the same", "Look at its console."
        )
        due = BOOT_PATIENCE - 10.0
        for left in system.polling(BOOT_PATIENCE, 0.5):
            self.leave(host)
            try:
                if (boot := self.on(host).call(system.boot_id)) != old_boot:
                    self.on(host).call(systemd.await_boot)
                    return boot
            except NoAnswer as error:
                trouble = error
            if left < due:
                self.say(host, "waiting", f"for it to boot: {BOOT_PATIENCE - left:.0f} s so far")
                due = left - 15
        raise trouble

    def leave(self, host: Host) -> None:
        self._close(host.name)

    def close(self) -> None:
        for name in [*self._sessions, *self._connections]:
            self._close(name)

    def _close(self, name: str) -> None:
        from llamaops.remote.connection import close

        if session := self._sessions.pop(name, None):
            session.close()
        if connection := self._connections.pop(name, None):
            close(connection)
