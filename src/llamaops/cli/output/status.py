"""Printing the results of `status`, `watchdog.status` and `history`."""

from collections.abc import Mapping
from dataclasses import astuple

from llamaops.agent import wire
from llamaops.agent.commands.status import Depth, Status
from llamaops.agent.commands.usage_history import Row
from llamaops.agent.errors import Exit
from llamaops.agent.probe.health import Health
from llamaops.agent.progress import Event, counted, duration, size
from llamaops.agent.state.cards import CardMemory
from llamaops.agent.state.history import Entry
from llamaops.agent.watchdog.control import WatchdogStatus
from llamaops.cli.output.health import (
    check_fields,
    describe_abilities,
    health_columns,
    health_fields,
    print_warnings,
)
from llamaops.cli.output.speeds import describe_trend
from llamaops.cli.output.terminal import Result, Terminal, local_time


def print_status(terminal: Terminal, host: str, status: Status, behind: str = "") -> Result:
    """Print a status. `behind` says what a node that is rebuilt from this folder would lack."""
    health = status.health
    age = f" (probed {duration(status.age)} ago)" if status.age is not None else ""
    rows = {
        "serving": status.endpoint,
        "profile": health.profile,
        "build": status.release and f"{status.image}, release {status.release}",
        "verdict": f"{health.verdict}{age}",
        "speed": "" if health.models else health.pace,
        "model": [_describe_model(model) for model in health.models],
        "passes": describe_abilities(health),
        "context": [_describe_depth(it, is_named=bool(health.models)) for it in status.depths],
        "trend": list(map(describe_trend, status.trends)),
        "VRAM": list(map(_describe_card, health.cards)) if len(health.cards) > 1 else health.vram,
        "RAM": status.memory and size(status.memory),
        "uptime": status.uptime and duration(status.uptime),
        "services": ", ".join(f"{name} is {state}" for name, state in status.neighbours.items()),
        "upgrades": status.upgrades,
        "locked": status.locked_by and f"by {status.locked_by}",
    }
    if not terminal.has_several:
        _print_rows(terminal, host, rows)
        print_warnings(terminal, host, health)
        for what, lines in status.differences.items():
            terminal.tell(host, Event("note", what, tuple(lines)))
        if behind:
            text = f"your folder is behind: {behind}. Run sync --pull to record what it serves"
            terminal.tell(host, Event("note", text))
    notes = [*(it.text for it in health.warnings), *status.differences]
    notes += ["your folder is behind"] if behind else []
    notes += [f"locked by {status.locked_by}"] if status.locked_by else []
    columns = health_columns(health) | {
        "AGE": duration(status.age) if status.age is not None else "",
        "ADDRESS": status.endpoint.url if status.endpoint else "",
        "BUILD": status.image,
        "VRAM": health.vram,
        "UP": duration(status.uptime) if status.uptime else "",
        "NOTES": "; ".join(notes if health.verdict.healthy else [health.verdict.reason, *notes]),
    }
    fields = health_fields(health) | {
        "url": status.endpoint and status.endpoint.url,
        "model": status.endpoint and status.endpoint.model,
        "verdict_age": status.age,
        "release": status.release,
        "image": status.image,
        "ram_bytes": status.memory,
        "uptime": status.uptime,
        "locked_by": status.locked_by,
        "differences": status.differences,
        "services": status.neighbours,
        "trends": wire.encode(status.trends),
        "upgrades": status.upgrades or None,
        "folder_is_behind": bool(behind),
        "depths": wire.encode(status.depths),
        **check_fields(health),
    }
    return Result(fields, Exit.OK if health.verdict.healthy else Exit.CHECK_FAILED, columns=columns)


def print_watchdog(terminal: Terminal, host: str, found: WatchdogStatus) -> Result:
    last, incident = found.last, found.incident
    mode = "; it only observes" if found.observe_only else ""
    waiting = f"; {found.undelivered} not yet delivered" if found.undelivered else ""
    healing = (
        "; it is healthy again, and the incident will close soon"
        if incident and incident.well_since
        else ""
    )
    rows = {
        "timer": f"every {found.interval:.0f} s{mode}" if found.running else "off; run deploy",
        "failing": found.is_failing and "its last pass could not do its work; run doctor",
        "paused": found.paused_for
        and f"by {found.paused_by}, for {duration(found.paused_for)} more",
        "verdict": last and f"{last.verdict}, {duration(last.age)} ago",
        "incident": incident
        and f"{incident.fault} since {local_time(incident.time)}: {incident.reason}{healing}",
        "evidence": incident and incident.evidence,
        "budget": f"{found.restarts_left} of {found.restart_budget} restarts left",
        "model": [
            f"{name} is {model.verdict}, with {model.restarts_left} restarts left"
            for name, model in found.models.items()
        ],
        "probes": found.probes_rarely
        and f"only after a long idle time or a sign of a fault, because {found.probes_rarely}",
        "alerts": (", ".join(found.channels) or "none: set watchdog_webhook_url") + waiting,
    }
    _print_rows(terminal, host, rows)
    for guard in found.other_guards:
        terminal.tell(host, Event("note", f"{guard} may restart the server too"))
    if found.log:
        terminal.tell(host, Event("latest", "in its log:", found.log))
    fields = wire.encode(found) | {
        "verdict": last and last.verdict.name,
        "reason": last and last.verdict.reason,
        "verdict_age": last and last.age,
        "incident": incident
        and {
            "fault": incident.fault,
            "reason": incident.reason,
            "since": incident.time,
            "evidence": incident.evidence or None,
            "healed": incident.well_since is not None,
        },
    }
    del fields["last"]
    in_trouble = not found.running or found.is_failing or (incident and not incident.well_since)
    return Result(fields, Exit.CHECK_FAILED if in_trouble else Exit.OK)


def print_history(terminal: Terminal, entries: list[Entry]) -> Result:
    headers = [
        "WHEN",
        "WHO",
        "ACTION",
        "OUTCOME",
        "RELEASE",
        "PROFILE",
        "IMAGE",
        "TOK/S",
        "DOWN",
        "REASON",
    ]
    terminal.table(headers, [_row(entry) for entry in entries])
    return Result({"history": wire.encode(entries)})


def print_usage(terminal: Terminal, rows: list[Row], days: int) -> Result:
    headers = [
        "DAY (UTC)",
        "MODEL",
        "REQUESTS",
        "TOKENS IN",
        "TOKENS OUT",
        "ERRORS",
        "HUNG UP",
        "DEEPEST",
    ]
    if rows:
        terminal.table(headers, [list(map(str, astuple(row))) for row in rows])
    else:
        terminal.line(f"No client has sent a request in the last {counted(days, 'day')}.")
    return Result({"usage": wire.encode(rows)})


def _print_rows(terminal: Terminal, host: str, rows: Mapping[str, object]) -> None:
    for name, text in rows.items():
        for line in filter(None, text if isinstance(text, list) else [text]):
            terminal.tell(host, Event(name, str(line)))


def _describe_depth(depth: Depth, *, is_named: bool) -> str:
    whole = f" of {depth.context}" if depth.context else ""
    text = f"{depth.model}: " * is_named + f"{depth.proven}{whole} tokens are proven"
    if depth.clients:
        text += f", and clients have reached {depth.clients}"
    is_enough = 1.1 * depth.proven > min(depth.clients, depth.context or depth.clients)
    return text if is_enough else f"{text}. To prove more, run health --full --depth"


def _describe_card(card: CardMemory) -> str:
    memory = f"{card.used} of {card.total} MiB" if card.total else "an unknown amount"
    return f"{memory} on {card.address}, {card.name}"


def _describe_model(model: Health) -> str:
    verdict = model.verdict
    return f"{model.profile} is {verdict.name}: {model.pace if verdict.name == 'ok' else verdict.reason}"


def _row(entry: Entry) -> list[str]:
    return [
        local_time(entry.time),
        entry.who,
        entry.action.partition(" ")[0],
        entry.outcome,
        str(entry.release or ""),
        entry.profile,
        entry.image,
        f"{entry.speed:.1f}" if entry.speed else "",
        duration(entry.downtime) if entry.downtime else "",
        entry.reason,
    ]
