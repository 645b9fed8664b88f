"""The TCP connections to a port, as `ss` lists them."""

import re
from dataclasses import dataclass

from .commands import ANY_STATUS, run
from .namespaces import network_of


@dataclass(frozen=True)
class Connection:
    peer_port: int
    unread: int  # bytes that the client has sent, and nothing has read
    since_received: float  # seconds
    since_sent: float


def connections(port: int, network: int = 0) -> list[Connection]:
    """`network` is a process in whose network namespace the port is meant."""
    with network_of(network):
        listed = run("ss", "-HOtin", "state", "established", f"sport = :{port}", accept=ANY_STATUS)
    rows = (re.match(r"\s*(\d+)\s+\d+\s+\S+\s+\S+:(\d+)", line) for line in listed.out.splitlines())
    return [
        Connection(
            int(row[2]), int(row[1]), _age(row.string, "lastrcv"), _age(row.string, "lastsnd")
        )
        for row in filter(None, rows)
    ]


def close(port: int, peer_port: int, network: int = 0) -> None:
    """Reset one connection. A kernel with no CONFIG_INET_DIAG_DESTROY does nothing."""
    with network_of(network):
        run("ss", "-Ktn", f"sport = :{port} and dport = :{peer_port}", accept=ANY_STATUS)


def _age(line: str, field: str) -> float:
    found = re.search(rf"\b{field}:(\d+)", line)  # in milliseconds, and left out if 0
    return int(found[1]) / 1000 if found else 0
