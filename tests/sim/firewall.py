"""iptables, ss, flock and systemd-socket-proxyd, as far as a hold of requests uses them."""

import fcntl
import itertools
import re

from tests.sim.scheduler import Unmodelled, scheduler

RELAY = "/lib/systemd/systemd-socket-proxyd"
_spare_ports = itertools.cycle(range(33000, 40000))


def free_port():
    return next(_spare_ports)


def iptables(machine, args, family=""):
    if args == ["-w", "-S"]:
        return print(*(f"-A {rule}" for rule in machine.rules), sep="\n")
    _, _, table, verb, *words = args
    rule = f"{' '.join(words)} -t {table}{family}"
    if verb == "-I":
        return machine.rules.insert(0, rule)
    return machine.rules.remove(rule) if rule in machine.rules else "Bad rule"


def flock(machine, args):
    _, seconds, path, _ = args
    deadline = scheduler.now + float(seconds)
    with machine.disk(path).open("a") as file:
        scheduler.process.on_exit.append(file.close)
        while scheduler.now < deadline:
            try:
                return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                scheduler.sleep(0.5)
    return 1


def relay(machine, args):
    """It ends once it has passed its socket's requests on, and their replies have ended."""
    socket = scheduler.process.unit.socket
    port = int(args[-1].rpartition(":")[2])
    while socket.exchanges:
        for exchange in [it for it in socket.exchanges if it.listener is socket]:
            exchange.pass_on(machine, port)
        scheduler.sleep(1)


def ss(machine, args):
    port, *peer = map(int, re.findall(r"= :(\d+)", args[-1]))
    listener = machine.listeners.get(port)
    exchanges = [it for it in listener.exchanges if it.listener is listener] if listener else []
    if args[0] == "-Ktn":
        for exchange in (it for it in exchanges if it.peer == peer[0] and machine.can_end_sockets):
            exchange.hang_up()
    elif args[0] == "-HOtin":
        for it in exchanges:
            unread = len(it.body or "") + 150 if listener.handler is None else 0
            received, sent = (
                round(1000 * (scheduler.now - at)) for at in (it.sent_at, it.written_at)
            )
            print(
                unread, 0, f"127.0.0.1:{port} 127.0.0.1:{it.peer} lastsnd:{sent} lastrcv:{received}"
            )
    else:
        raise Unmodelled(f"ss {args}")


def sent_from(port, seconds, _network=0):
    """In place of `system.packets.sent_from`."""
    listener = scheduler.process.machine.listeners.get(port)
    before = {it: len(it.reply.data) for it in listener.exchanges} if listener else {}
    scheduler.sleep(seconds)
    sent = {it.peer: bytes(it.reply.data[start:]) for it, start in before.items()}
    return {peer: data for peer, data in sent.items() if data}


PROGRAMS = {
    "iptables": iptables,
    "ip6tables": lambda machine, args: iptables(machine, args, " v6"),
    "nft": None,
    "flock": flock,
    "ss": ss,
    RELAY.rpartition("/")[2]: relay,
}
