"""llama-server's command line: as a list for one profile, and as Compose text for any profile."""

import math
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..wire import IF_SET
from . import members
from .keys import AUTO_PROJECTOR, ITSELF, KEYS, MODEL_FLAGS
from .types import KIND_FLAGS, is_path

# Keys that the node's copy of a profile gains, because Compose cannot work them out.
DERIVED = (
    "PROFILE",
    "MODEL_FLAG",
    "DRAFT_FLAG",
    "MMPROJ_FLAG",
    "KIND_FLAG",
    "LOAD_MODE",
    "HEALTH_HOST",
    "ROUTER_ID",
)
# Flags that are passed by default, and that forks and builds of early 2025 may not have.
_NOT_IN_EVERY_BUILD = {"MMPROJ_FLAG": "--no-mmproj", "DEVICE": "--device"}
SPEC_DRAFT_SINCE = 9000  # an estimate: build 8646 has the old flags, and 9222 the new ones
LOAD_MODE_SINCE = 10500  # a build of August 2026, when llama.cpp took the old flags and the new
LOAD_MODES = {  # by (mapped, locked)
    (False, False): "none",
    (False, True): "mlock",
    (True, False): "mmap",
    (True, True): "mmap+mlock",
}


@dataclass(frozen=True)
class Dialect:
    """How a build spells the flags that have been renamed. The default is build 9222's way."""

    spec_draft: bool = True  # --spec-draft-n-max and the like, in place of --draft-max
    load_mode: bool = False  # --load-mode, in place of --mlock and --no-mmap
    lacks: tuple[str, ...] = field(default=(), metadata=IF_SET)  # keys of _NOT_IN_EVERY_BUILD

    @staticmethod
    def from_help(text: str) -> "Dialect":
        """Detect the dialect from --help.

        Removed flags stay listed there, so only new ones are a sign.
        """
        lacks = tuple(key for key, flag in _NOT_IN_EVERY_BUILD.items() if flag not in text)
        return Dialect("--spec-draft-n-max" in text, "--load-mode" in text, lacks)

    @staticmethod
    def from_name(image: str) -> "Dialect":
        """Work out the dialect from a tag such as `server-b9222`. One with no number is the latest."""
        number = re.search(r"[:-]b(\d+)(@|$)", image)
        build = int(number[1]) if number else math.inf
        return Dialect(build >= SPEC_DRAFT_SINCE, build >= LOAD_MODE_SINCE)


def derive(name: str, values: Mapping[str, str]) -> dict[str, str]:
    own = _for_a_router(values) if values.get("MODELS") else _for_a_model(values)
    return {"PROFILE": name, **own, "HEALTH_HOST": local_address(values.get("HOST", ""))}


def _for_a_router(values: Mapping[str, str]) -> dict[str, str]:
    preset = {"MODEL_FLAG": "--models-preset", "MODEL": members.preset_path(values)}
    return preset | {"MMPROJ_FLAG": "", "LOAD_MODE": ""}


def _for_a_model(values: Mapping[str, str]) -> dict[str, str]:
    kind_flags = KIND_FLAGS.get(values.get("KIND", ""))
    mapped, locked = values.get("MMAP_FLAG") != "--no-mmap", bool(values.get("MLOCK_FLAG"))
    model_flags = {
        flag_key: (for_a_path if is_path(values[key]) else for_the_hub)[0]
        for flag_key, (key, for_a_path, for_the_hub) in MODEL_FLAGS.items()
        if values.get(key)
    }
    projector = AUTO_PROJECTOR if values.get("MMPROJ_FLAG") == AUTO_PROJECTOR else "--no-mmproj"
    return {
        **model_flags,
        **({"KIND_FLAG": kind_flags[0]} if kind_flags else {}),
        "MMPROJ_FLAG": "" if values.get("MMPROJ") else projector,
        "LOAD_MODE": values.get("LLAMA_ARG_LOAD_MODE") or LOAD_MODES[mapped, locked],
    }


def local_address(host: str) -> str:
    """Return the address, as written in a URL, at which the node reaches a server that listens on `host`."""
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"[{host}]" if ":" in host else host


def arguments(values: Mapping[str, str], dialect: Dialect) -> list[str]:
    stored = {"LOAD_MODE": values["LOAD_MODE"]} if "LOAD_MODE" in values else {}  # by an older rule
    values = {**values, **derive("", values), **stored}
    words = [values["MODEL_FLAG"], values["MODEL"], "--metrics"]
    for name, flag in _flags(dialect).items():
        if (value := values.get(name)) and values.get(_only_with(name, dialect)):
            words += shlex.split(value) if flag == ITSELF else [values.get(flag, flag), value]
    return words


def compose_command(dialect: Dialect) -> list[str]:
    """Return lines that Compose fills from `.env` and splits into the same words as `arguments` gives."""
    lines = ["${MODEL_FLAG} '${MODEL}' --metrics"]
    for name, flag in _flags(dialect).items():
        word = f"${{{flag}:-}}" if flag in MODEL_FLAGS else flag
        line = f"${{{name}:-}}" if flag == ITSELF else f"${{{name}:+{word} '${{{name}:-}}'}}"
        condition = _only_with(name, dialect)
        lines.append(line if condition == name else f"${{{condition}:+{line}}}")
    return lines


def _only_with(name: str, dialect: Dialect) -> str:
    """Return the key that must be set for a key's flag to be passed. That is usually the key itself.

    The router of an old build gives its own --alias to every model, and then ends because they
    clash. The preset file has the aliases anyway, and only a single model has a LOAD_MODE.
    """
    return "LOAD_MODE" if name == "ALIAS" and not dialect.spec_draft else name


def _flags(dialect: Dialect) -> dict[str, str]:
    flags = {name: key.flag for name, key in KEYS.items() if key.flag and name != "MODEL"}
    flags["DRAFT_MODEL"] = "DRAFT_FLAG"  # the key that holds its flag
    if not dialect.spec_draft:
        flags["SPEC_DRAFT_N_MAX"] = "--draft-max"
        flags["SPEC_DRAFT_N_MIN"] = "--draft-min"
        flags["SPEC_DRAFT_P_MIN"] = "--draft-p-min"
    if dialect.load_mode:
        del flags["MLOCK_FLAG"], flags["MMAP_FLAG"]
        flags["LOAD_MODE"] = "--load-mode"
    flags["MMPROJ_FLAG"] = flags["KIND_FLAG"] = ITSELF
    flags["EXTRA_ARGS"] = flags.pop("EXTRA_ARGS")  # last, so that it wins
    return {name: flag for name, flag in flags.items() if name not in dialect.lacks}
