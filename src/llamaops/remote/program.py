"""The agent as one Python file: the same text is sent for each command and installed by `deploy`."""

import functools
import threading
import zlib
from pathlib import Path

from llamaops import agent

_making = threading.RLock()  # every session's thread wants it at the same moment


def source() -> str:
    with _making:
        return _source()


def packed() -> bytes:
    with _making:
        return _packed()


@functools.cache
def _source() -> str:
    modules = {"llamaops": ""} | _modules(Path(agent.__file__).parent, agent.__name__)
    loader = modules.pop("llamaops.agent.loader")
    listing = "".join(f"    {name!r}: {text!r},\n" for name, text in modules.items())
    # It is one statement, so a file that is cut short fails, and never ends quietly.
    code = f"{loader}\nstart(SOURCES)\n"
    return f"#!/usr/bin/env -S python3 -IS\nexec({code!r}, {{'SOURCES': {{\n{listing}}}}})\n"


@functools.cache
def _packed() -> bytes:
    return zlib.compress(source().encode(), 1)


def _modules(folder: Path, package: str) -> dict[str, str]:
    found = {}
    for path in sorted(folder.iterdir()):
        if path.suffix == ".py":
            module = f"{package}.{path.stem}".removesuffix(".__init__")
            found[module] = path.read_text(encoding="utf-8")
        elif path.is_dir() and path.name != "__pycache__":
            found |= _modules(path, f"{package}.{path.name}")
    return found
