"""Reading the operator's own checks, from `checks/` beside the inventory."""

import codecs
import re
from pathlib import Path

from llamaops.agent.errors import refusal
from llamaops.agent.state.checks import BUILT_IN
from llamaops.agent.state.own_checks import OwnChecks
from llamaops.config.files import Folder, read_text, shown

MAX_KIB = 8192  # of the whole folder
# What editors, merges and file managers leave beside a file.
_LEFTOVER = re.compile(r"[.#].*|.*~|.*\.(bak|orig|rej|swp|pyc)|Thumbs\.db|desktop\.ini")
_SCRIPT_STARTS = (
    b"#!",
    codecs.BOM_UTF8 + b"#!",
    *("\ufeff#!".encode(it) for it in ("utf-16-le", "utf-16-be")),
)
_PROGRAM_START = b"\x7fELF"


def read(folder: Folder) -> OwnChecks:
    """A script or a program is a check, even if git has lost its mode. The other files are data."""
    names, files = [], {}
    for name, path in _listing(folder).items():
        data = path.read_bytes()
        is_script = data.startswith(_SCRIPT_STARTS)
        files[name] = (
            read_text(path, MAX_KIB) if is_script else data.decode(errors="surrogateescape")
        )
        if "/" not in name and (is_script or data.startswith(_PROGRAM_START)):
            _require_usable_name(path)
            names.append(name)
        elif "/" not in name and _is_meant_to_run(path):
            hint = (
                "Begin it with a line such as #!/bin/sh. If it is data, name it like request.json."
            )
            raise refusal(f"{shown(path)}:1", "does not say which program runs it", hint)
    return OwnChecks(tuple(names), files) if names else OwnChecks()


def _listing(folder: Folder) -> dict[str, Path]:
    found = {}
    for top in (folder.root / "checks", folder.inventory / "checks"):
        for path in sorted(top.rglob("*")):
            name = path.relative_to(top)
            if path.is_file() and not any(map(_LEFTOVER.fullmatch, name.parts)):
                found[name.as_posix()] = path
        if sum(path.stat().st_size for path in found.values()) > MAX_KIB * 1024:
            hint = "Keep only the checks and their requests there."
            raise refusal(shown(top), f"holds more than {MAX_KIB // 1024} MiB", hint)
    return found


def _is_meant_to_run(path: Path) -> bool:
    """The mode alone does not tell: some file systems mark every file as executable."""
    is_executable = bool(path.stat().st_mode & 0o100)
    return path.suffix == ".sh" or (not path.suffix and is_executable and not path.name.isupper())


def _require_usable_name(path: Path) -> None:
    if path.name in BUILT_IN:
        raise refusal(shown(path), "has the name of a built-in check", "Rename it.")
    if not re.fullmatch(r"\w[\w.+-]*", path.name):
        hint = "Rename it. Use letters, digits, and . _ + or - between them."
        raise refusal(shown(path), "has a name that --accept-loss could not take", hint)
