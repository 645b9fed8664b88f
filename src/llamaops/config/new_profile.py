"""The model that the operator names, and the text of a new profile for it."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from llamaops.agent.errors import refusal
from llamaops.agent.fit.estimate import FreeMemory
from llamaops.agent.fit.proposal import Proposal
from llamaops.agent.profile import dotenv
from llamaops.agent.profile.addresses import as_model
from llamaops.agent.profile.types import HUB_MODEL, LOCAL, MODEL, ON_THE_HUB
from llamaops.agent.progress import size
from llamaops.config.files import shown, typed

FORMS = "Give owner/repository, its address at huggingface.co, or the path of a .gguf file."


def model_named(text: str) -> str | Path:
    """Return a model of the hub as a profile names it, or a file of this machine."""
    try:
        model = as_model(text.strip())
        if model.startswith(ON_THE_HUB):
            MODEL.normalise(model)
            return model
    except ValueError as error:
        raise refusal(text, str(error) or "is not a file of a repository", FORMS) from None
    if (file := typed(model.removeprefix(LOCAL))).is_file():
        if not str(file).isprintable():
            raise refusal(text, "has a control character in its path", "Rename it.")
        return file
    if model.lower().endswith(".gguf") or model.startswith(("/", "~", ".", LOCAL)):
        raise refusal(shown(file), "there is no such file on this machine", FORMS)
    if not HUB_MODEL.fullmatch(model):
        raise refusal(text or "''", "is not a model's name", FORMS)
    return model


def name_for(model: str | Path) -> str:
    """Name a profile as its model's repository or file is named, with any quant that was asked for."""
    name = PurePosixPath(model).name.lower()
    name = re.sub(r"(-\d{5}-of-\d{5})?[-._]gguf\b", "", name)
    return re.sub(r"[^\w.+]+", "-", name, flags=re.ASCII).strip("-.").lstrip("+") or "model"


def text(name: str, proposal: Proposal) -> str:
    return "".join(f"{line}\n" for line in _lines(name, proposal))


def _lines(name: str, proposal: Proposal) -> Iterator[str]:
    yield f"# Written by add-profile for {_memory(proposal.estimate.room)}. Edit it as you like."
    for choice in proposal.choices:
        yield from ("", f"# {' '.join(choice.reason.split())}")
        yield from (f"{key}={dotenv.quote(value)}" for key, value in choice.values.items())
    if "KIND" in proposal.values:
        yield from ("", "# The name that clients ask for.", f"ALIAS={dotenv.quote(name)}")


def _memory(room: FreeMemory) -> str:
    vram = f"{size(room.vram)} of VRAM" if room.has_card and room.vram else "no card"
    return (
        f"{vram} and {size(room.ram)} of free RAM" if room.ram else f"{vram}, and any amount of RAM"
    )
