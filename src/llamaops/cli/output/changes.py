"""Printing a change: its plan, its preview and its result."""

from __future__ import annotations

from typing import TYPE_CHECKING

from llamaops.agent import wire
from llamaops.agent.errors import Exit
from llamaops.agent.progress import Event, counted, duration
from llamaops.cli.output.health import health_columns, print_health, print_verified
from llamaops.cli.output.terminal import Result, Terminal
from llamaops.config import secrets
from llamaops.operations.deploy_result import Deployed

if TYPE_CHECKING:
    from llamaops.agent.release.result import ChangeResult
    from llamaops.agent.resources.base import Outcome
    from llamaops.agent.stack.endpoint import Endpoint
    from llamaops.agent.stack.hold import Waited
    from llamaops.config.inventory import Host
    from llamaops.operations.stages import Provisioned

MAX_NAMED = 3  # of the resources in a plan. With more, each is printed only with --verbose.
AFTER_THE_FIRST = (
    "Point your clients at that address. Run validate-reboot --reboot host to test a reboot."
)
CAN_UNDO = "Run bench to measure it, or rollback to undo this."


def print_plan(terminal: Terminal, node: Host, plan: Deployed) -> None:
    """Print a summary for each host that will change."""
    if sum(not change.new for change in plan.changes) > MAX_NAMED:
        terminal.summarised |= plan.outcomes.keys()
    for host, outcomes in plan.outcomes.items():
        changes = [outcome for outcome in outcomes if outcome.differences]
        new, names = sum(it.new for it in changes), [it.label for it in changes if not it.new]
        parts = [f"write {counted(new, 'file')}"] if new else []
        if len(names) > MAX_NAMED:
            parts.append(f"change {counted(len(names), 'resource')}")
        elif names:
            parts.append(f"change {', '.join(names)}")
        details = [f"{it.disruption} (it asks first)" for it in changes if it.disruption]
        details += plan.release_plan.steps if plan.release_plan and host == node.name else ()
        if parts:
            terminal.tell(host, Event("plan", "; ".join(parts), tuple(details)))


def print_whole_plan(terminal: Terminal, node: Host, plan: Provisioned) -> None:
    """Print all that `provision` will do, host by host."""
    for host in dict.fromkeys([*plan.outcomes, node.name]):
        changes = [it for it in plan.outcomes.get(host, ()) if it.differences]
        new = sum(it.new for it in changes)
        steps = [it.label for it in changes if not it.new] + [counted(new, "new file")] * bool(new)
        steps += plan.later if host == node.name else ()
        if steps:
            terminal.tell(host, Event("plan", "set up:", tuple(steps)))


def print_preview(terminal: Terminal, node: Host, found: Deployed, *, with_diff: bool) -> Result:
    print_plan(terminal, node, found)
    for host, outcomes in found.outcomes.items():
        _print_pending(terminal, host, outcomes, with_diff=with_diff)
        if unchanged := sum(not outcome.differences for outcome in outcomes):
            terminal.tell(host, Event("ok", counted(unchanged, "resource")))
    if found.skipped:
        terminal.tell(node.name, Event("skipped", f"it cannot be checked yet: {found.skipped}"))
    return _summary(terminal, found, "to change", {})


def print_deployed(terminal: Terminal, node: Host, done: Deployed) -> Result:
    fields = {}
    if done.health:
        fields = print_verified(terminal, node.name, done.health)
        is_new = done.is_first and not node.settings.llama_adopted  # that has its clients already
        is_for_a_try = is_new and done.endpoint and done.endpoint.is_published
        key = secrets.api_key_in_a_shell(node) if is_for_a_try else None
        step = AFTER_THE_FIRST if done.is_first else ""
        fields |= _print_endpoint(terminal, node.name, done.endpoint, step, key)
        fields |= _wait_fields(done.waited) if done.waited else {}
    elif last := done.last_known:
        text = (
            f"last verdict, {duration(last.age)} ago: {last.verdict.name} ({last.verdict.reason})"
        )
        terminal.tell(node.name, Event("watchdog", text))
        fields = {"last_verdict": last.verdict.name, "last_verdict_age": round(last.age)}
    else:
        terminal.tell(node.name, Event("watchdog", "no verdict yet since the node booted"))
    return _summary(terminal, done, "changed", fields)


def print_release(terminal: Terminal, host: str, done: ChangeResult, action: str = "") -> Result:
    fields = print_verified(terminal, host, done.health)
    is_new = action in ("switch-profile", "upgrade", "rebuild")
    fields |= _print_endpoint(terminal, host, done.endpoint, CAN_UNDO if is_new else "")
    fields |= {"release": done.release, "image": done.image, "downtime": done.downtime}
    fields |= _wait_fields(done.waited)
    fields |= {"shifts": wire.encode(done.shifts)} if done.shifts else {}
    fields |= {"drift": done.drift} if done.drift else {}
    down = f"; the server was down for {duration(done.downtime)}" if done.downtime else ""
    summary = f"Release {done.release} in {duration(terminal.elapsed)}{down}"
    return Result(fields, Exit.OK, summary, health_columns(done.health))


def _wait_fields(waited: Waited) -> dict[str, object]:
    return {"requests_waited": waited.requests, "longest_wait": waited.longest}


def print_provisioned(
    terminal: Terminal, node: Host, done: Provisioned, *, check: bool, with_diff: bool
) -> Result:
    if check:
        result = print_preview(terminal, node, done, with_diff=with_diff)
    else:
        verified = done.health and print_health(terminal, node.name, done.health, "verified")
        result = _summary(terminal, done, "changed", verified.fields if verified else {})
    if done.reboot:
        terminal.tell(
            node.settings.lxc_host or node.name, Event("reboot", f"is needed: {done.reboot}")
        )
    if not check:
        step = "Run provision --reboot, or reboot the host and run provision again."
        terminal.tell(node.name, Event("next", step if done.reboot else "Run deploy."))
    code = Exit.CHECK_FAILED if done.reboot and not check else Exit.OK
    return Result(result.fields | {"reboot_needed": bool(done.reboot)}, code, result.summary)


def print_synced(terminal: Terminal, node: Host, outcomes: list[Outcome], *, check: bool) -> Result:
    if check:
        _print_pending(terminal, node.name, outcomes, with_diff=True)
    return _summary(
        terminal, Deployed({node.name: outcomes}), "to change" if check else "changed", {}
    )


def _print_pending(
    terminal: Terminal, host: str, outcomes: list[Outcome], *, with_diff: bool
) -> None:
    """A new file gets no line in a check, and one line in a diff, unless the terminal is verbose."""
    for outcome in (it for it in outcomes if it.differences):
        if not outcome.new or terminal.verbose:
            terminal.tell(
                host, Event("pending", outcome.label, outcome.differences if with_diff else ())
            )
        elif with_diff:
            terminal.tell(host, Event("new", outcome.label))


def _print_endpoint(
    terminal: Terminal, host: str, endpoint: Endpoint | None, next_step: str, key: str | None = None
) -> dict[str, object]:
    """With `key`, which is a shell's words for the API key, also print lines to paste."""
    if not endpoint:
        return {}
    to_paste = (endpoint.example(key), endpoint.variables(key)) if key else ()
    terminal.tell(host, Event("serving", str(endpoint), to_paste))
    if next_step:
        terminal.tell(host, Event("next", next_step))
    return {"url": endpoint.url, "model": endpoint.model}


def _summary(terminal: Terminal, done: Deployed, verb: str, fields: dict[str, object]) -> Result:
    changes = [
        {"host": host, "resource": outcome.label, "differences": outcome.differences}
        for host, outcomes in done.outcomes.items()
        for outcome in outcomes
        if outcome.differences
    ]
    unchanged = sum(map(len, done.outcomes.values())) - len(changes)
    new = sum(outcome.new for outcome in done.changes)
    files = f" ({counted(new, 'new file')})" if new else ""
    summary = f"{len(changes)} {verb}{files}, {unchanged} ok in {duration(terminal.elapsed)}"
    profile = {"profile": done.release_plan.profile} if done.release_plan else {}
    return Result(
        {"changed": len(changes), "changes": changes, **profile, **fields}, Exit.OK, summary
    )
