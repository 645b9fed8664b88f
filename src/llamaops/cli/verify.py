"""Tasks that ask whether a server works."""

from __future__ import annotations

from typing import TYPE_CHECKING

from llamaops.cli.command import FORKS, command

if TYPE_CHECKING:
    from llamaops.cli.terminal import Result, Terminal
    from llamaops.config.inventory import Host
    from llamaops.operations.run import Run


@command(writes=False)
def health(
    terminal: Terminal,
    host: str | None = None,
    forks: str = FORKS,
    inventory: str | None = None,
    json: bool = False,
) -> Result:
    """Ask the model a question, and say whether it answers rightly, on the GPU, at speed."""
    from llamaops.agent.commands import healthcheck
    from llamaops.cli.fleet import Fleet
    from llamaops.cli.reports import tell_health

    def action(run: Run, node: Host) -> Result:
        return tell_health(terminal, node.name, run.on(node).call(healthcheck.check))

    return Fleet(terminal, inventory, host, any_engine=True).each(action, forks)


@command(reboot="guest or host: reboot it first, with consent.")
def validate_reboot(
    terminal: Terminal,
    host: str | None = None,
    reboot: str | None = None,
    yes: bool = False,
    forks: str = FORKS,
    inventory: str | None = None,
    json: bool = False,
) -> Result:
    """Walk the boot order, from the host's module to tokens a second, and name the first break."""
    from llamaops.agent.errors import Exit, Failure, Problem, refusal
    from llamaops.cli.fleet import Fleet
    from llamaops.cli.reports import health_fields
    from llamaops.cli.terminal import Result
    from llamaops.operations.validate import validate

    if reboot not in (None, "guest", "host"):
        raise refusal("--reboot", f"cannot be {reboot}", "Give guest or host.")

    def action(run: Run, node: Host) -> Result:
        found = validate(run, node, reboot)
        links = [
            {"name": name, "ok": not link.fix, "detail": link.detail}
            for name, link in found.links.items()
        ]
        fields = health_fields(found.health) if found.health else {}
        fields |= {"verdict": found.verdict, "broken": found.broken, "links": links}
        if not found.broken:
            terminal.line(f"All {len(links)} links hold: {found.verdict}")
            return Result(fields)
        link = found.links[found.broken]
        cause = f"the first broken link is {found.broken}: {link.detail}"
        problem = Problem(node.name, cause, link.fix or "")
        return terminal.failed(Failure(Exit.CHECK_FAILED, problem), fields)

    fleet = Fleet(terminal, inventory, host)
    return fleet.roll(action) if reboot else fleet.each(action, forks)


@command(
    writes=False,
    before_reboot="Only give a go or a no-go for the kernel that will boot next.",
    bundle="Also write a support archive (.tar.gz) with no secrets.",
)
def doctor(
    terminal: Terminal,
    host: str | None = None,
    before_reboot: bool = False,
    bundle: str | None = None,
    forks: str = FORKS,
    inventory: str | None = None,
    json: bool = False,
) -> Result:
    """Check upward from the card to the speed, and give the fix for the first layer that is broken."""

    from llamaops.agent.errors import refusal
    from llamaops.cli.fleet import Fleet
    from llamaops.cli.reports import tell_diagnosis
    from llamaops.config.files import typed
    from llamaops.operations.doctor import Doctor

    def action(run: Run, node: Host) -> Result:
        archive = typed(bundle) if bundle else None
        if archive and (archive.exists() or not archive.parent.is_dir()):
            cause = "exists already" if archive.exists() else "is in no folder that exists"
            raise refusal(str(archive), cause, "Name a new file.")
        doctor = Doctor(run, node, before_reboot=before_reboot)
        result = tell_diagnosis(terminal, node.name, doctor.examine(), before_reboot=before_reboot)
        if archive:
            doctor.write_bundle(archive)
            terminal.line(f"Wrote {archive}. It holds no secrets, but does name your hosts.")
        return result

    fleet = Fleet(terminal, inventory, host)
    return fleet.only(action, "--bundle") if bundle else fleet.each(action, forks)


@command(
    writes=False,
    url="The server's address. An API key is read from LLAMA_API_KEY.",
    timeout="Seconds to wait for an answer. Default: 60.",
    model="The model to ask for, on a server that has several.",
    exact_ok="Demand the single word OK. Healthy small and thinking models fail this.",
)
def probe(
    terminal: Terminal,
    url: str | None = None,
    timeout: str = "60",
    model: str = "",
    exact_ok: bool = False,
    json: bool = False,
) -> Result:
    """Judge any OpenAI-compatible server by its answer alone. No inventory, no SSH."""
    from llamaops.agent import progress
    from llamaops.cli.flags import number
    from llamaops.cli.reports import tell_health
    from llamaops.operations.probe import probe_url

    progress.listen(lambda event: terminal.tell("server", event))
    found = probe_url(url or "", number("--timeout", timeout, "seconds"), model, exact_ok=exact_ok)
    result = tell_health(terminal, "server", found)
    terminal.line("Judged by the answer alone: the GPU and the speed were not checked.")
    return result
