"""The operator's own files for the stack's folder, such as chat templates: all that is in files/."""

from dataclasses import dataclass
from pathlib import Path

from llamaops.agent.errors import refusal
from llamaops.agent.progress import size
from llamaops.agent.stack.release_files import MAX_EXTRA_BYTES, is_extra
from llamaops.agent.system.files import read_text
from llamaops.config.files import Folder, shown


@dataclass(frozen=True)
class Extra:
    path: str
    text: str
    mode: str

    @property
    def show(self) -> str:
        return "checksum" if "\0" in self.text or self.mode.endswith("0") else "diff"


def home(folder: Folder) -> Path:
    return folder.root / "files"


def skipped(folder: Folder) -> list[str]:
    """List the files in files/ that are never copied, such as models."""
    paths = (file.relative_to(home(folder)) for file in home(folder).rglob("*") if file.is_file())
    return sorted(f"files/{path.as_posix()}" for path in paths if not is_extra(path))


def read(folder: Folder) -> list[Extra]:
    extras = []
    for file in sorted(filter(Path.is_file, home(folder).rglob("*"))):
        if not is_extra(path := file.relative_to(home(folder))):
            continue
        if file.stat().st_size > MAX_EXTRA_BYTES:
            raise refusal(
                shown(file), f"is larger than {size(MAX_EXTRA_BYTES)}", "Copy it with scp."
            )
        mode = "0755" if file.stat().st_mode & 0o100 else "0644"
        if not file.stat().st_mode & 0o004:
            mode = mode[:2] + "00"
        extras.append(Extra(path.as_posix(), read_text(file) or "", mode))
    return extras
