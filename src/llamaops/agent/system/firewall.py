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

    @property
    def programs(self) -> tuple[str, ...]:
        """Return the programs whose rules can meet its connections. The first is the main one."""
        own = "iptables" if self.address.version == 4 else "ip6tables"
        has_both = self.address.is_unspecified and (self.is_published or self.address.version == 6)
        return ("iptables", "ip6tables") if has_both else (own,)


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
    passed_on = ("!", "--dport", str(spare), "-m", "conntrack", *was_for_port)
    for program in port.programs:
        yield Rule(program, "filter", "INPUT", (*data, *direct, *reset))
        for chain in ("FORWARD", "OUTPUT") if port.is_published else ():
            yield Rule(program, "filter", chain, (*data, *passed_on, *reset))


def has_rule_for(port: Port) -> bool:
    """Return whether the operator's firewall names this port. A redirect would go past that rule."""
    listings = [(program, "-w", "-S") for program in port.programs] + [("nft", "list", "ruleset")]
    lines = (line for argv in listings for line in run(*argv, accept=ANY_STATUS).out.splitlines())
    names_it = re.compile(rf"(dports?|ctorigdstport|proto-dst) [\d{{}}, :-]*\b{port.number}\b")
    is_dockers_or_ours = re.compile(rf"-A DOCKER |dnat|DNAT|oifname \"?(br-|docker)|{PREFIX}")
    return any(names_it.search(line) and not is_dockers_or_ours.search(line) for line in lines)


def _not_ours(name: str) -> tuple[str, ...]:
    return ("-m", "mark", "!", "--mark", str(OWN_MARK), "-m", "comment", "--comment", name)
