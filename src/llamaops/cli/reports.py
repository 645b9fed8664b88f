"""How results read, as lines and as JSON fields."""

from typing import Any

from llamaops.agent.errors import Exit
from llamaops.agent.probe.health import Health
from llamaops.agent.progress import Event, duration
from llamaops.agent.release.change import Done
from llamaops.cli.terminal import Result, Terminal


def health_fields(health: Health) -> dict[str, Any]:
    return {
        "verdict": health.verdict.name,
        "reason": health.verdict.reason,
        "fix": health.fix or None,
        "profile": health.profile or None,
        "question": health.question or None,
        "answer": health.answer or None,
        "tokens_per_second": health.speed,
        "baseline": health.baseline,
        "vram_used_mib": health.vram_used,
        "vram_total_mib": health.vram_total,
    }


def tell_health(terminal: Terminal, host: str, health: Health, if_ok: str = "ok") -> Result:
    verdict, details = health.verdict, [health.exchange] if health.exchange else []
    if verdict.name == "ok" and health.profile and health.speed:
        figures = ", ".join(filter(None, (health.pace, health.vram)))
        event = Event(if_ok, f"{health.profile} answers on the GPU: {figures}", tuple(details))
    else:
        details += [health.fix] if health.fix else []
        event = Event(verdict.name, verdict.reason, tuple(details))
    terminal.tell(host, event)
    return Result(health_fields(health), Exit.OK if verdict.healthy else Exit.CHECK_FAILED)


def tell_done(terminal: Terminal, host: str, done: Done) -> Result:
    fields = tell_health(terminal, host, done.health, "verified").fields
    down = f"; the server was down for {duration(done.downtime)}" if done.downtime else ""
    terminal.line(f"Release {done.release} in {duration(terminal.elapsed)}{down}")
    return Result(
        fields | {"release": done.release, "image": done.image, "downtime": done.downtime}
    )


def tell_plainly(terminal: Terminal, host: str, status: str, text: str) -> Result:
    terminal.tell(host, Event(status, text))
    return Result({"message": text})
