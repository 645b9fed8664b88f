"""How `status` and `history` read."""

from datetime import datetime

from llamaops.agent import wire
from llamaops.agent.errors import Exit
from llamaops.agent.history import Entry
from llamaops.agent.progress import Event, duration, size
from llamaops.agent.status import Status
from llamaops.cli.reports import health_fields
from llamaops.cli.terminal import Result, Terminal


def tell_status(terminal: Terminal, host: str, status: Status) -> Result:
    health = status.health
    age = f", {duration(status.age)} ago" if status.age is not None else ""
    rows = {
        "profile": health.profile,
        "build": status.release and f"{status.image}, release {status.release}",
        "verdict": f"{health.verdict.name}: {health.verdict.reason}{age}",
        "speed": health.pace,
        "VRAM": health.vram,
        "RAM": status.memory and size(status.memory),
        "uptime": status.uptime and duration(status.uptime),
        "locked": status.locked_by and f"by {status.locked_by}",
    }
    for name, text in rows.items():
        if text:
            terminal.tell(host, Event(name, str(text)))
    for what, lines in status.differences.items():
        terminal.tell(host, Event("note", what, tuple(lines)))
    fields = health_fields(health) | {
        "verdict_age": status.age,
        "release": status.release,
        "image": status.image,
        "ram_bytes": status.memory,
        "uptime": status.uptime,
        "locked_by": status.locked_by,
        "differences": status.differences,
    }
    return Result(fields, Exit.OK if health.verdict.healthy else Exit.CHECK_FAILED)


def tell_history(terminal: Terminal, entries: list[Entry]) -> Result:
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


def _row(entry: Entry) -> list[str]:
    return [
        f"{datetime.fromisoformat(entry.time).astimezone():%Y-%m-%d %H:%M}",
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
