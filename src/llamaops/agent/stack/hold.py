"""Holding new requests while the server is drained, replaced and verified.

Firewall rules send new connections to a spare port, where the kernel accepts them and keeps their
requests. A transient unit owns that port. It waits until the `clients` lock is free or the time is
up, deletes the rules, and lets systemd-socket-proxyd pass the requests on. So a hold ends even if
its holder is killed.
"""

import ipaddress
import uuid
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from .. import clock
from ..errors import Failure, as_failure, refusal
from ..profile.command import local_address
from ..progress import counted, duration, report
from ..state import lock
from ..state.settings import NodeSettings
from ..system import firewall, http, sockets
from ..system.commands import ANY_STATUS, run
from ..system.firewall import Port, Rule
from . import server

RELAY = Path("/lib/systemd/systemd-socket-proxyd")
LOOPBACK = ipaddress.ip_address("127.0.0.1")
MAX_CONNECTIONS = 4096
FILES_EACH = 6  # the relay has two sockets and two pipes for each connection
SETTLING = 0.2  # seconds for a request that is on its way to reach the server's queue
HEALTH_CHECK_BYTES = 100  # Docker's own check of /health is no client's request


@dataclass(frozen=True)
class Waited:
    requests: int = 0
    longest: float = 0  # seconds


class Hold:
    """One hold. `begin` may be called again after each start, when the port can have changed.

    With `turn_away`, requests fail at once, because no server is coming. With `linger`, the hold
    outlasts its holder by so many seconds, for the next one to take over.
    """

    def __init__(self, node: NodeSettings, *, turn_away: bool = False, linger: float = 0) -> None:
        self._seconds = 0 if node.engine else node.hold_seconds  # we only watch other servers
        self._turn_away = turn_away
        self._linger = linger
        self._lock = ExitStack()
        self._began: float | None = None
        self._spares: dict[Port, int] = {}
        self._units: dict[Port, str] = {}
        self._port: Port | None = None  # of the latest server
        self._has_failed = False
        self.waited = Waited()  # once it is closed

    def __enter__(self) -> "Hold":
        self.begin()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def begin(self) -> None:
        """Hold the port of the server's container. If that cannot be done, say so once."""
        if not self._seconds or self._has_failed:
            return
        try:
            if port := _port_of_the_server():
                self._drop_those_shut_out(port)
                self._port = port
                if port not in self._spares:
                    self._hold(port)
        except (Failure, OSError) as error:
            self._has_failed = True
            problem = as_failure(error).problems[0]
            report("note", f"new requests are not held: {problem}", problem.details)

    def waiting(self) -> Waited:
        """Count the requests that the latest server will get."""
        number = self._port.number if self._port else 0
        spares = (spare for port, spare in self._spares.items() if port.number == number)
        held = [it for spare in spares for it in sockets.connections(spare)]
        waits = [it.since_received for it in held if it.unread > HEALTH_CHECK_BYTES]
        return Waited(len(waits), max(waits, default=0))

    def close(self) -> None:
        if self._began is None:
            return
        waited = self.waited = self.waiting()
        has_expired = clock.monotonic() - self._began > self._seconds
        self._lock.close()
        self._began = None
        self._spares = {}
        if has_expired:
            report("note", f"requests were let in after llama_hold_seconds, {self._seconds:.0f} s")
        elif waited.requests:
            count = counted(waited.requests, "request")
            report("held", f"{count} waited, for up to {duration(waited.longest)}")

    def _drop_those_shut_out(self, port: Port) -> None:
        """The relay connects from the node itself, so it would let in clients whom a new HOST keeps out."""
        for earlier in [it for it in self._spares if not port.is_open_to_clients_of(it)]:
            name = self._units.pop(earlier)
            del self._spares[earlier]
            run("systemctl", "stop", f"{name}.service", f"{name}.socket", accept=ANY_STATUS)

    def _hold(self, port: Port) -> None:
        if not RELAY.exists():
            raise refusal(str(RELAY), "is missing", "Install systemd's own programs.")
        if not self._turn_away and firewall.is_filtered(port):
            raise refusal(
                "", f"they would go past the node's firewall rules for port {port.number}", ""
            )
        if self._began is None:
            self._lock.enter_context(lock.hold("clients", "a hold of new requests", wait=5))
            self._began = clock.monotonic()
        name = self._units[port] = f"{firewall.PREFIX}-{uuid.uuid4().hex[:8]}"
        spare = self._spares[port] = http.free_port()
        redirects = [] if self._turn_away else list(firewall.redirect(port, spare, name))
        cut_offs = list(firewall.cut_off(port, spare, name))
        # With no redirect, the unit only deletes the rules, and nobody may reach its socket.
        listener = Port(LOOPBACK, port.number, port.is_published) if self._turn_away else port
        self._start_unit(name, listener, spare, [*cut_offs, *redirects])
        for rules in (redirects, cut_offs):
            for rule in rules:
                is_main = rule.program == port.programs[0]  # a node may have no IPv6
                run(*rule.command("-I"), accept=(0,) if is_main else ANY_STATUS)
            clock.sleep(SETTLING)

    def _start_unit(self, name: str, port: Port, spare: int, rules: list[Rule]) -> None:
        """Start the unit that deletes the rules. None is added before it runs."""
        assert self._began is not None
        left = max(self._began + self._seconds - clock.monotonic(), 0.1)
        address = f"[{port.address}]" if port.address.version == 6 else str(port.address)
        listener = str(spare) if port.has_both_families else f"{address}:{spare}"
        deletions = [f"-{' '.join(rule.command('-D'))}" for rule in rules]
        wait = [f"-flock --wait {left:.1f} {lock.file_of('clients')} true"]
        if self._linger:
            wait.append(f"sleep {self._linger}")
        cleanup = [*deletions, f"systemctl stop --no-block {name}.socket"]
        run(
            "systemd-run",
            "--quiet",
            "--collect",
            f"--unit={name}",
            "--description=Requests that wait for llama-server",
            f"--socket-property=ListenStream={listener}",
            f"--socket-property=Backlog={MAX_CONNECTIONS}",
            "--property=TimeoutStartSec=infinity",
            f"--property=LimitNOFILE={FILES_EACH * MAX_CONNECTIONS + 100}",
            *(f"--property=ExecStartPre={line}" for line in (*wait, *deletions)),
            *(f"--property=ExecStopPost={line}" for line in cleanup),
            RELAY,
            "--exit-idle-time=1s",
            f"--connections-max={MAX_CONNECTIONS}",
            f"{local_address(str(port.address))}:{port.number}",
        )
        # This starts the service. The relay also ends only after it has had a connection.
        http.knock(f"http://{local_address(str(port.address))}:{spare}")


def remove_all(seconds: float) -> None:
    """Stop every hold's units, once their last requests have ended or had so many seconds."""
    pattern = f"{firewall.PREFIX}-*"
    for _ in clock.polling(seconds, 0.5):
        if not run("systemctl", "list-units", "--plain", "--no-legend", pattern).out.strip():
            return
    run("systemctl", "stop", pattern)


def _port_of_the_server() -> Port | None:
    try:
        container = server.inspect()
    except Failure:  # Docker is silent. Whoever restarts it begins the hold again
        return None
    if not container or (not container.running and not container.listener):
        return None  # its port is known once it runs
    if not container.listener:
        raise refusal("", "the server has no port on the node", "")
    host, number = container.listener
    try:
        address = ipaddress.ip_address(local_address("") if host in ("", "localhost") else host)
        has_ipv6 = address.version == 6 or container.publishes_ipv6
        is_published = container.address is not None
        return Port(address, int(number or 8080), is_published, address.is_unspecified and has_ipv6)
    except ValueError:
        raise refusal("", "the server's HOST or PORT is not a plain address", "") from None
