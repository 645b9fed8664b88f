"""Printing the results of `init` and `adopt`."""

from typing import Any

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
