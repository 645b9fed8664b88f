"""The agent as one Python file: the same text is sent for each command and installed by `deploy`."""

import functools
import zlib
from pathlib import Path

from llamaops import agent


@functools.cache
def source() -> str:
    folder = Path(agent.__file__).parent
    modules = {"llamaops": ""}
    for file in sorted(folder.rglob("*.py")):
        parts = file.relative_to(folder.parent.parent).with_suffix("").parts
        modules[".".join(parts).removesuffix(".__init__")] = file.read_text(encoding="utf-8")
    loader = modules.pop("llamaops.agent.loader")
    listing = "".join(f"    {name!r}: {text!r},\n" for name, text in modules.items())
    return f"#!/usr/bin/env -S python3 -IS\n{loader}\n\nstart({{\n{listing}}})\n"


@functools.cache
def packed() -> bytes:
    return zlib.compress(source().encode(), 1)
