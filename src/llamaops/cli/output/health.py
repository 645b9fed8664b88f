"""Printing the results of `health`, `doctor` and `validate-reboot`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from llamaops.agent import wire
from llamaops.agent.errors import Exit, Failure, Problem
from llamaops.agent.progress import Event
from llamaops.agent.state import checks
from llamaops.cli.output.terminal import Result, Terminal

if TYPE_CHECKING:
    from llamaops.agent.probe.health import Health
    from llamaops.operations.doctor import Diagnosis
    from llamaops.operations.validate import Validation

# The JSON keeps the released names. To an operator, a node is the container.
LAYER_NAMES = {"host nodes": "host device files", "guest nodes": "guest device files"}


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
        "cards": wire.encode(health.cards),
        "warnings": wire.encode(health.warnings),
    } | ({"models": list(map(health_fields, health.models))} if health.models else {})


def health_columns(health: Health) -> dict[str, str]:
    speed = f"{health.speed:.1f}" if health.speed else ""
    return {"VERDICT": health.verdict.name, "PROFILE": health.profile, "TOK/S": speed}


def print_health(terminal: Terminal, host: str, health: Health, if_ok: str = "ok") -> Result:
    for model in health.models:
        terminal.tell(host, _describe(model, if_ok, model.verdict.about(model.profile).reason))
    if not health.models:
        terminal.tell(host, _describe(health, if_ok, health.verdict.reason))
    elif all(model.verdict.name != health.verdict.name for model in health.models):
        terminal.tell(host, Event(health.verdict.name, health.verdict.reason, (health.fix,)))
    print_warnings(terminal, host, health)
    code = Exit.OK if health.verdict.healthy else Exit.CHECK_FAILED
    return Result(health_fields(health), code, columns=health_columns(health))


def check_fields(health: Health) -> dict[str, Any]:
    listed = [
        {"name": it.name, "result": it.result, "detail": it.detail, "model": it.model or None}
        for it in checks.merged(health.checks)
    ]
    return {"checks": listed}


def describe_abilities(health: Health) -> list[str]:
    """Name the checks that the server has passed, in one line for each model."""
    found = checks.abilities(health.checks)
    return [f"{model}: " * bool(health.models) + ", ".join(names) for model, names in found.items()]


def print_verified(terminal: Terminal, host: str, health: Health) -> dict[str, Any]:
    """Print the health of a server that a change has started, and return its fields."""
    fields = print_health(terminal, host, health, "verified").fields
    for line in describe_abilities(health):
        terminal.tell(host, Event("passes", line))
    return fields | check_fields(health)


def print_full_health(terminal: Terminal, host: str, health: Health) -> Result:
    for check in checks.merged(health.checks):
        model = f" of {check.model}" if health.models else ""
        terminal.tell(
            host, Event(check.result, f"{check.name}{model}: {check.detail}", check.output)
        )
    result = print_health(terminal, host, health)
    result = replace(result, fields=result.fields | check_fields(health))
    if not health.lost:
        return result
    cause = f"it no longer passes {', '.join(health.lost)}, as this release once did"
    problem = Problem(host, cause, "Run restart. If that does not help, `logs` may show the cause.")
    return terminal.failed(Failure(Exit.CHECK_FAILED, problem), result.fields)


def print_warnings(terminal: Terminal, host: str, health: Health) -> None:
    for warning in health.warnings:
        terminal.tell(host, Event("warning", warning.text, (warning.fix,)))


def _describe(health: Health, if_ok: str, reason: str) -> Event:
    details = [health.exchange] if health.exchange else []
    if health.verdict.name == "ok" and health.profile and health.speed:
        figures = ", ".join(filter(None, (health.pace, health.vram)))
        where = " on the GPU" if health.on_gpu else ""
        return Event(if_ok, f"{health.profile} answers{where}: {figures}", tuple(details))
    return Event(health.verdict.name, reason, (*details, *filter(None, [health.fix])))


def print_validation(terminal: Terminal, host: str, found: Validation) -> Result:
    links = [
        {"name": name, "ok": not it.fix, "detail": it.detail} for name, it in found.links.items()
    ]
    fields = health_fields(found.health) if found.health else {}
    fields |= {"verdict": found.verdict, "broken": found.broken, "links": links}
    if not found.broken:
        terminal.line(f"All {len(links)} checks passed, and the server is {found.verdict}.")
        return Result(fields)
    failed = found.links[found.broken]
    problem = Problem(host, f"the {found.broken} check failed: {failed.detail}", failed.fix or "")
    return terminal.failed(Failure(Exit.CHECK_FAILED, problem), fields)


def print_diagnosis(
    terminal: Terminal, host: str, found: Diagnosis, *, before_reboot: bool
) -> Result:
    findings = found.of("reboot") if before_reboot else found.findings
    faulty = {finding.layer for finding in findings if finding.severity != "advice"}
    for layer, words in found.sound.items():
        if layer not in faulty:
            terminal.tell(host, Event("ok", f"{LAYER_NAMES.get(layer, layer)}: {words}"))
    for finding in findings:
        lead = "will break at reboot: " if finding.severity == "reboot" else ""
        fix = f"On {finding.where}: {finding.fix}"
        name = LAYER_NAMES.get(finding.layer, finding.layer)
        terminal.tell(host, Event(finding.severity, f"{name}: {lead}{finding.message}", (fix,)))
    fields: dict[str, Any] = {"findings": wire.encode(findings)}
    if before_reboot:
        fields["go"] = not faulty
        terminal.line(
            "No-go: fix that before you reboot." if faulty else "Go: it is safe to reboot."
        )
    elif not faulty:
        terminal.line("Nothing is broken.")
    verdict = {"verdict": found.health.verdict.name} if found.health else {}
    return Result(fields | verdict, Exit.CHECK_FAILED if faulty else Exit.OK)
