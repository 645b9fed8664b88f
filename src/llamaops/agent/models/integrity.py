"""Whether a model's files are whole, as far as their headers and sizes show."""

from pathlib import Path

from .. import gguf
from ..state.releases import Model
from ..verdict import Cause


def damage(models: Path, model: Model) -> Cause | None:
    """What is wrong with the first of its files that would not load."""
    for file in model.files:
        if trouble := file_damage(models / file):
            fix = (
                "Run restart, which fetches it again."
                if model.commit
                else "Put a whole copy there."
            )
            return Cause(f"{models / file} {trouble}", fix)
    return None


def file_damage(path: Path) -> str:
    """A header that this reader does not understand may be a newer one, and is left to the server."""
    try:
        with path.open("rb") as file:
            return "" if gguf.read(file, path.stat().st_size).is_whole else "is cut short"
    except gguf.Damaged as error:
        return f"is damaged: {error}"
    except ValueError:
        return ""
    except OSError as error:
        return f"cannot be read: {error.strerror}"
