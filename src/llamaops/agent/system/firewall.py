"""The iptables rules that keep new requests from a port. The agent's own connections pass them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address

from .commands import ANY_STATUS, run
from .http import OWN_MARK

PREFIX = "llamaops-hold"  # of each rule's comment


@dataclass(frozen=True)
class Rule:
    program: str
    table: str
    chain: str
    words: tuple[str, ...]

    def command(self, verb: str) -> list[str]:
        """`verb` is -I to insert the rule, or -D to delete it."""
        return [self.program, "-w", "-t", self.table, verb, self.chain, *self.words]


@dataclass(frozen=True)
class Port:
    """Where clients reach a server."""

    address: IPv4Address | IPv6Address
    number: int
    is_published: bool  # Docker passes it on to a container
    has_both_families: bool = False  # it takes IPv4 and IPv6, on every address

    @property
    def programs(self) -> tuple[str, ...]:
        """Return the programs whose rules can meet its connections. The first is the main one."""
        if self.has_both_families:
            return "iptables", "ip6tables"
        return ("iptables",) if self.address.version == 4 else ("ip6tables",)

    def is_open_to_clients_of(self, other: "Port") -> bool:
        has_address = self.address.is_unspecified or self.address == other.address
        return has_address and set(self.programs) >= set(other.programs)


def redirect(port: Port, spare: int, name: str) -> Iterator[Rule]:
    """Yield the rules that send new connections to a spare port of the same address."""
    is_any = port.address.is_unspecified
    where = ("-m", "addrtype", "--dst-type", "LOCAL") if is_any else ("-d", str(port.address))
    target = ("-j", "DNAT", "--to-destination", f":{spare}")
    words = ("-p", "tcp", "--dport", str(port.number), *where, *_not_ours(name), *target)
    for program in port.programs:
        for chain in ("PREROUTING", "OUTPUT"):
            yield Rule(program, "nat", chain, words)


def cut_off(port: Port, spare: int, name: str) -> Iterator[Rule]:
    """Yield the rules that reset a connection when its client sends a request on it.

    That ends kept-alive connections, which no redirect reaches. A running answer goes on, since
    its client sends only acknowledgements.
    """
    is_any = port.address.is_unspecified
    data = ("-p", "tcp", "--tcp-flags", "PSH,FIN,RST", "PSH")
    reset = (*_not_ours(name), "-j", "REJECT", "--reject-with", "tcp-reset")
    direct = ("--dport", str(port.number), *(() if is_any else ("-d", str(port.address))))
    was_for_port = ("--ctstate", "DNAT", "--ctdir", "ORIGINAL", "--ctorigdstport", str(port.number))
    was_for_address = () if is_any else ("--ctorigdst", str(port.address))
    passed_on = ("!", "--dport", str(spare), "-m", "conntrack", *was_for_port, *was_for_address)
    for program in port.programs:
        yield Rule(program, "filter", "INPUT", (*data, *direct, *reset))
        for chain in ("FORWARD", "OUTPUT") if port.is_published else ():
            yield Rule(program, "filter", chain, (*data, *passed_on, *reset))


def is_filtered(port: Port) -> bool:
    """Return whether the operator's firewall would treat a redirected connection differently."""
    listings = [*((program, "-w", "-S") for program in port.programs), ("nft", "list", "ruleset")]
    lines = [line for argv in listings for line in run(*argv, accept=ANY_STATUS).out.splitlines()]
    return any(filters(line, port) for line in lines)


def filters(rule: str, port: Port) -> bool:
    """Judge one line of a listing. A published port is reached through FORWARD, and a spare one is not."""
    if re.search(rf'^-A DOCKER |dnat|DNAT|oifname "?(br-|docker)|{PREFIX}', rule):
        return False  # Docker's own, or ours
    if port.is_published and re.match(
        r"-P INPUT (DROP|REJECT)|-A DOCKER-USER (?!-j RETURN$)", rule
    ):
        return True
    named = re.search(r"(?:dports?|ctorigdstport|proto-dst) (\{[^}]*\}|[\d,:-]+)", rule)
    ranges = re.findall(r"(\d+)(?:[:-](\d+))?", named[1]) if named else []
    return any(int(first) <= port.number <= int(last or first) for first, last in ranges)


def _not_ours(name: str) -> tuple[str, ...]:
    return ("-m", "mark", "!", "--mark", str(OWN_MARK), "-m", "comment", "--comment", name)
