"""The tasks that show the operator's profiles. They connect to nothing."""

import shlex
from pathlib import Path

from llamaops.agent.errors import Failure, refuse_if_any
from llamaops.agent.gpu.kinds import KINDS
from llamaops.agent.profile import members, preset
from llamaops.agent.profile.command import Dialect
from llamaops.agent.profile.dotenv import quote
from llamaops.agent.progress import Event
from llamaops.agent.state.settings import DEFAULT_GPU
from llamaops.cli.output.terminal import Result, Terminal
from llamaops.config import inventory as inventories
from llamaops.config.for_agent import profile_defaults
from llamaops.config.location import locate
from llamaops.config.profiles import named_or_at, readable

COLUMNS = ("MODEL", "CTX", "NGLAYERS", "SPEC_TYPE")


def profiles(terminal: Terminal, inventory: str | None) -> Result:
    found, problems = readable(locate(inventory).folder)
    shown = {name: {"MODEL": it.values.get("MODELS", "")} | it.values for name, it in found.items()}
    rows = [[name, *(values.get(key, "") for key in COLUMNS)] for name, values in shown.items()]
    terminal.table(["PROFILE", *COLUMNS], rows)
    refuse_if_any(problems)
    listed = [{"name": it.name, "path": str(it.path), "values": it.values} for it in found.values()]
    return Result({"profiles": listed})


def show_profile(terminal: Terminal, name: str, inventory: str | None) -> Result:
    location = locate(inventory)
    profile = named_or_at(location.folder, name).with_defaults(_shared_defaults(location.path))
    for key, value in profile.values.items():
        if not members.KEY.fullmatch(key):
            terminal.line(f"{key}={quote(value)}")
    terminal.line()
    terminal.line(shlex.join(["llama-server", *profile.args]))
    if models := members.of(profile.values):
        terminal.line(f"\n{preset.text(profile.values, models, Dialect()).rstrip()}")
    if warning := KINDS[DEFAULT_GPU]().warning(profile.values):
        terminal.tell(profile.name, Event("warning", warning))
    return Result({"name": profile.name, "values": profile.values, "args": profile.args})


def _shared_defaults(path: Path) -> dict[str, str]:
    """Return the defaults on which all nodes agree. A profile can be shown with no inventory too."""
    try:
        first, *others = map(profile_defaults, inventories.load(path).nodes.values())
    except Failure:
        return {}
    return {key: it for key, it in first.items() if all(other[key] == it for other in others)}
