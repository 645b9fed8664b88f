"""Printing the results of `init` and `adopt`."""

import shlex
from typing import Any

from llamaops.agent.adopt.native import NativeServer
from llamaops.agent.progress import Event
from llamaops.agent.stack.other_restarters import describe_stopping
from llamaops.cli.output.terminal import Result, Terminal
from llamaops.config.files import shown
from llamaops.config.inventory import Host
from llamaops.config.scaffold import NewFile
from llamaops.operations import adopt


def write_files(terminal: Terminal, files: list[NewFile]) -> dict[str, Any]:
    fields: dict[str, Any] = {"written": [], "kept": []}
    for file in files:
        written = file.write()
        terminal.line(
            f"wrote {shown(file.path)}" if written else f"kept  {shown(file.path)}, which exists"
        )
        fields["written" if written else "kept"].append(str(file.path))
    return fields


def print_adopted(terminal: Terminal, node: Host, adoption: adopt.Adoption) -> Result:
    found = adoption.reading
    if isinstance(found, NativeServer):
        return _print_native(terminal, node, found, adoption)
    ignored = {
        name: list(profile.ignored) for name, profile in found.profiles.items() if profile.ignored
    }
    events = [
        Event(
            "found", f"{found.container}, of the Compose project {found.project} in {found.folder}"
        ),
        Event("serves", f"{adoption.profile} on {found.address}, from the image {found.image}"),
        Event("models", found.models_dir),
        *([Event("services", ", ".join(found.neighbours))] if found.neighbours else []),
        *(Event("differs", change) for change in found.changes),
        *(
            Event("ignored", f"{name} sets {', '.join(keys)}, which never reached the server")
            for name, keys in ignored.items()
        ),
        *(Event("takeover", f"will {step}") for step in describe_stopping(found.keepers)),
        *(
            Event("note", f"{guard} may restart the server too; a takeover does not stop it")
            for guard in found.other_guards
        ),
        *(Event("note", note) for note in found.notes),
    ]
    for event in events:
        terminal.tell(node.name, event)
    fields = write_files(terminal, adoption.files)
    terminal.line(
        "Nothing was changed on the hosts. `deploy --diff` shows what taking over would change."
    )
    return Result(
        fields
        | {
            "vmid": node.settings.lxc_vmid,
            "container": found.container,
            "profile": adoption.profile,
            "ignored": ignored,
            "guards": found.keepers + found.other_guards,
            "notes": found.notes,
            "services": found.neighbours,
            "differences": found.changes,
        }
    )


def _print_native(
    terminal: Terminal, node: Host, found: NativeServer, adoption: adopt.Adoption
) -> Result:
    remedy = f"restarts it with `{shlex.join(found.restart)}`"
    if not found.restart:
        remedy = (
            "only alerts, until you replace watchdog_observe_only with a watchdog_restart_command"
        )
    terminal.tell(node.name, Event("found", f"llama-server at {found.url}, outside Docker"))
    terminal.tell(node.name, Event("watchdog", remedy))
    fields = write_files(terminal, adoption.files)
    for line in (
        "Nothing was changed on the hosts. `deploy` adds the watchdog, and leaves the server as it is.",
        f"To move to a managed stack with the profile {adoption.profile}:",
        f"  1. Remove the watchdog_ lines from {shown(adoption.files[-1].path)}, and run `provision`.",
        *(f"     In compose/{node.name}.yaml, give the server {it}." for it in found.needs),
        "  2. Run `watchdog.pause`. Stop your server, and keep it from starting at boot.",
        "  3. Run `deploy` and `watchdog.resume`. If `deploy` fails, start your server again.",
    ):
        terminal.line(line)
    return Result(
        fields | {"vmid": node.settings.lxc_vmid, "profile": adoption.profile, "url": found.url}
    )
