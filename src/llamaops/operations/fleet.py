"""Changing several nodes in turn, so that one bad change does not reach them all."""

from collections.abc import Callable

from llamaops.agent.errors import Exit
from llamaops.config.inventory import Host
from llamaops.operations import threads

Step = Callable[[Host], Exit]


def roll(nodes: list[Host], change: Step, preflight: Step | None, serial: int, forks: int) -> Exit:
    """Run the preflight on every node, and then change `serial` nodes at a time.

    A failed preflight stops everything, and a failed change stops the nodes after it. A node that
    the preflight cannot reach is left out.
    """
    checked = _run_all(preflight, nodes, forks) if preflight and len(nodes) > 1 else {}
    left_out = {name for name, code in checked.items() if code == Exit.UNREACHABLE}
    codes = [code for name, code in checked.items() if name not in left_out]
    waiting = [node for node in nodes if node.name not in left_out]
    while waiting and not any(codes):
        codes += _run_all(change, waiting[:serial], serial).values()
        del waiting[:serial]
    worst = max(codes, key=lambda code: (code == Exit.UNHEALTHY, code), default=Exit.OK)
    return worst or (Exit.UNREACHABLE if left_out else Exit.OK)


def _run_all(step: Step, nodes: list[Host], at_once: int) -> dict[str, Exit]:
    codes: dict[str, Exit] = {}
    threads.each(lambda node: codes.update({node.name: step(node)}), nodes, at_once)
    return codes
