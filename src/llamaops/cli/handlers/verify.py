"""The tasks that check whether a server works."""

from llamaops.agent import progress
from llamaops.agent.commands import healthcheck
from llamaops.agent.errors import refusal
from llamaops.cli.fleet import Fleet
from llamaops.cli.output.health import (
    print_diagnosis,
    print_full_health,
    print_health,
    print_validation,
)
from llamaops.cli.output.terminal import Result, Terminal
from llamaops.config.files import typed
from llamaops.config.inventory import Host
from llamaops.operations.doctor import Doctor
from llamaops.operations.probe import probe_url
from llamaops.operations.run import Run
from llamaops.operations.validate import validate


def health(fleet: Fleet, model: str = "", full: bool = False, depth: int | None = None) -> Result:
    def action(run: Run, node: Host) -> Result:
        if not full and depth is None:
            found = run.on(node).call(healthcheck.check, model)
            return print_health(fleet.terminal, node.name, found)
        if node.settings.watchdog_engine:
            hint = "Run probe --url with --full."
            raise refusal("--full", f"{node.name} has a server that llamaops only watches", hint)
        from llamaops.agent.commands import full_health

        found = run.on(node).call(full_health.check, model, depth is not None, depth)
        return print_full_health(fleet.terminal, node.name, found)

    return fleet.each(action)


def validate_reboot(fleet: Fleet, reboot: str | None) -> Result:
    def action(run: Run, node: Host) -> Result:
        return print_validation(fleet.terminal, node.name, validate(run, node, reboot))

    return fleet.roll(action) if reboot else fleet.each(action)


def doctor(fleet: Fleet, before_reboot: bool, bundle: str | None) -> Result:
    archive = typed(bundle) if bundle else None
    if archive and (archive.exists() or not archive.parent.is_dir()):
        cause = "exists already" if archive.exists() else "is in a folder that does not exist"
        raise refusal(str(archive), cause, "Name a new file.")

    def action(run: Run, node: Host) -> Result:
        job = Doctor(run, node, before_reboot=before_reboot)
        result = print_diagnosis(
            fleet.terminal, node.name, job.examine(), before_reboot=before_reboot
        )
        if archive:
            job.write_bundle(archive)
            fleet.terminal.line(f"Wrote {archive}. It holds no secrets, but does name your hosts.")
        return result

    return fleet.only(action, "--bundle") if archive else fleet.each(action)


def probe(
    terminal: Terminal, url: str | None, timeout: float, model: str, exact_ok: bool, full: bool
) -> Result:
    progress.listen(lambda event: terminal.tell("server", event))
    found = probe_url(url or "", timeout, model, exact_ok=exact_ok, full=full)
    result = (print_full_health if full else print_health)(terminal, "server", found)
    terminal.line("Judged by the answer alone: the GPU and the speed were not checked.")
    return result
