"""How a deploy, a provision, their previews and a sync read."""

from typing import TYPE_CHECKING

from llamaops.agent.errors import Exit
from llamaops.agent.progress import Event, counted, duration
from llamaops.agent.resources.base import Outcome
from llamaops.cli.reports import tell_health
from llamaops.cli.terminal import Result, Terminal
from llamaops.config.inventory import Host
from llamaops.operations.deploy import Deployed

if TYPE_CHECKING:
    from llamaops.operations.provision import Provisioned


def tell_preview(terminal: Terminal, node: Host, found: Deployed, *, with_diff: bool) -> Result:
    for host, outcomes in found.outcomes.items():
        for outcome in outcomes:
            if outcome.differences:
                consent = f" (asks to {outcome.disruption})" if outcome.disruption else ""
                details = outcome.differences if with_diff else ()
                terminal.tell(host, Event("pending", outcome.label + consent, details))
        if unchanged := sum(not outcome.differences for outcome in outcomes):
            terminal.tell(host, Event("ok", counted(unchanged, "resource")))
    if found.skipped:
        terminal.tell(node.name, Event("skipped", f"it cannot be looked at: {found.skipped}"))
    return _close(terminal, found, "to change", {})


def tell_provisioned(
    terminal: Terminal, node: Host, done: "Provisioned", *, check: bool, with_diff: bool
) -> Result:
    host = node.settings.lxc_host or node.name
    if done.reboot:
        then = "Reboot it and run provision again, or pass --reboot."
        terminal.tell(host, Event("reboot", f"is needed: {done.reboot}", () if check else (then,)))
    if check:
        result = tell_preview(terminal, node, done, with_diff=with_diff)
    else:
        fields = (
            tell_health(terminal, node.name, done.health, "verified").fields if done.health else {}
        )
        result = _close(terminal, done, "changed", fields)
    code = Exit.CHECK_FAILED if done.reboot and not check else Exit.OK
    return Result(result.fields | {"reboot_needed": bool(done.reboot)}, code, result.summary)


def tell_deployed(terminal: Terminal, node: Host, done: Deployed) -> Result:
    fields = {}
    if done.health:
        fields = tell_health(terminal, node.name, done.health, "verified").fields
    elif last := done.standing:
        text = (
            f"last verdict, {duration(last.age)} ago: {last.verdict.name} ({last.verdict.reason})"
        )
        terminal.tell(node.name, Event("watchdog", text))
        fields = {"last_verdict": last.verdict.name, "last_verdict_age": round(last.age)}
    else:
        terminal.tell(node.name, Event("watchdog", "no verdict yet in this boot"))
    return _close(terminal, done, "changed", fields)


def tell_synced(terminal: Terminal, node: Host, outcomes: list[Outcome], *, check: bool) -> Result:
    synced = Deployed({node.name: outcomes})
    for change in synced.changes if check else ():
        terminal.tell(node.name, Event("pending", change.label, change.differences))
    return _close(terminal, synced, "to change" if check else "changed", {})


def _close(terminal: Terminal, deployed: Deployed, verb: str, fields: dict[str, object]) -> Result:
    changes = [
        {"host": host, "resource": outcome.label, "differences": outcome.differences}
        for host, outcomes in deployed.outcomes.items()
        for outcome in outcomes
        if outcome.differences
    ]
    unchanged = sum(map(len, deployed.outcomes.values())) - len(changes)
    summary = f"{len(changes)} {verb}, {unchanged} ok in {duration(terminal.elapsed)}"
    profile = {"profile": deployed.survey.profile} if deployed.survey else {}
    return Result(
        {"changed": len(changes), "changes": changes, **profile, **fields}, Exit.OK, summary
    )
