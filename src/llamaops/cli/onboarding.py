"""How `init` and `adopt` read."""

from contextlib import closing
from dataclasses import replace
from typing import Any

from llamaops.agent.errors import refusal
from llamaops.agent.progress import Event
from llamaops.cli.terminal import Result, Terminal
from llamaops.config.files import shown, typed
from llamaops.config.inventory import Host
from llamaops.config.scaffold import NewFile
from llamaops.operations import adopt, init
from llamaops.operations.run import Run


def write_new(terminal: Terminal, files: list[NewFile]) -> dict[str, Any]:
    fields: dict[str, Any] = {"written": [], "kept": []}
    for file in files:
        written = file.write()
        terminal.line(
            f"wrote {shown(file.path)}" if written else f"kept  {shown(file.path)}, which exists"
        )
        fields["written" if written else "kept"].append(str(file.path))
    return fields


def adopt_anew(
    terminal: Terminal, dir: str, answers: init.Answers, container: str | None, *, search: bool
) -> Result:
    """Into a folder that has no inventory yet."""
    root = typed(dir)
    if (root / "inventory/hosts.yml").exists():
        hint = "Add the node to it, and run adopt --host NODE; or choose another --dir."
        raise refusal(shown(root / "inventory/hosts.yml"), "exists already", hint)
    if search:
        with closing(Run(init.trial(root, answers), terminal)) as run:
            answers = replace(answers, vmid=adopt.find_container(run, run.inventory.proxmox["pve"]))
    with closing(Run(init.trial(root, answers), terminal)) as run:
        node = run.inventory.nodes[answers.node]
        return tell_adopted(
            terminal, node, adopt.read(run, node, container), init.files(root, answers)
        )


def tell_adopted(
    terminal: Terminal, node: Host, adoption: adopt.Adoption, first: list[NewFile]
) -> Result:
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
        *(
            Event("ignored", f"{name} sets {', '.join(keys)}, which never reached the server")
            for name, keys in ignored.items()
        ),
        *(
            [Event("guards", "a takeover stops these:", tuple(found.keepers))]
            if found.keepers
            else []
        ),
        *(
            Event("note", f"{guard} may restart the server too, and is left to you")
            for guard in found.other_guards
        ),
        *(Event("note", note) for note in found.notes),
    ]
    for event in events:
        terminal.tell(node.name, event)
    fields = write_new(terminal, [*first, *adoption.files])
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
        }
    )
