"""Checking that a model's files are complete, as far as their headers and sizes show."""

from pathlib import Path

from .. import gguf
from ..state.releases import Model
from ..verdict import Cause


def damage(models: Path, model: Model) -> Cause | None:
    """Say what is wrong with the first of a model's files that would not load."""
    for file in model.files:
        if trouble := file_damage(models / file):
            fix = (
                "Run restart, which fetches it again."
                if model.commit
                else "Put a complete copy there."
            )
            return Cause(f"{models / file} {trouble}", fix)
    return None


def file_damage(path: Path) -> str:
    """Say what is wrong with a file. A header of an unknown version is left for the server to judge."""
    try:
        with path.open("rb") as file:
            return "" if gguf.read(file, path.stat().st_size).is_whole else "is cut short"
    except gguf.Damaged as error:
        return f"is damaged: {error}"
    except ValueError:
        return ""
    except OSError as error:
        return f"cannot be read: {error.strerror}"
