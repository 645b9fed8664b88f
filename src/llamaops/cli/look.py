"""Tasks that show the operator's own files, with no connection."""

from __future__ import annotations

from typing import TYPE_CHECKING

from llamaops.cli.command import command

if TYPE_CHECKING:
    from llamaops.cli.terminal import Result, Terminal


@command(writes=False)
def profiles(terminal: Terminal, inventory: str | None = None, json: bool = False) -> Result:
    """List the profiles: your own and the shipped ones."""
    from llamaops.agent.errors import refuse_if_any
    from llamaops.cli.terminal import Result
    from llamaops.config.location import locate
    from llamaops.config.profiles import readable

    found, problems = readable(locate(inventory).folder)
    columns = ["MODEL", "CTX", "NGLAYERS", "SPEC_TYPE"]
    rows = [
        [name, *(profile.values.get(key, "") for key in columns)] for name, profile in found.items()
    ]
    terminal.table(["PROFILE", *columns], rows)
    refuse_if_any(problems)
    return Result(
        {
            "profiles": [
                {"name": p.name, "path": str(p.path), "values": p.values} for p in found.values()
            ]
        }
    )


@command(writes=False, name="A profile's name, or the path of a .env file.")
def show_profile(
    terminal: Terminal, name: str, inventory: str | None = None, json: bool = False
) -> Result:
    """Check a profile, and show its values and llama-server's arguments."""
    import shlex

    from llamaops.agent.profile import cache_types
    from llamaops.agent.profile.dotenv import quote
    from llamaops.agent.progress import Event
    from llamaops.cli.terminal import Result
    from llamaops.config.location import locate
    from llamaops.config.profiles import named_or_at

    profile = named_or_at(locate(inventory).folder, name)
    for key, value in profile.values.items():
        terminal.line(f"{key}={quote(value)}")
    terminal.line()
    terminal.line(shlex.join(["llama-server", *profile.args]))
    if warning := cache_types.warning(profile.values):
        terminal.tell(profile.name, Event("warning", warning))
    return Result({"name": profile.name, "values": profile.values, "args": profile.args})


@command(out="The folder to write to. Each host's files go under OUT/HOST.")
def render(
    terminal: Terminal,
    out: str | None = None,
    host: str | None = None,
    inventory: str | None = None,
    json: bool = False,
) -> Result:
    """Write every file of a first deploy to a folder, without secrets and without connecting."""
    from pathlib import Path

    from llamaops.agent.errors import refusal
    from llamaops.cli.fleet import open_inventory
    from llamaops.cli.terminal import Result
    from llamaops.operations.render import render

    if not out or Path(out).is_file():
        raise refusal("--out", "needs a folder", "Give one, as in: render --out rendered")
    loaded = open_inventory(terminal, inventory)
    files = list(map(str, render(loaded, loaded.select(host or "all"), Path(out))))
    for file in files:
        terminal.line(file)
    return Result({"files": files})
