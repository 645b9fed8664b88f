"""llama-server's command line: as a list for one profile, and as Compose text for any profile."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from .keys import ITSELF, KEYS
from .types import is_path

# Keys that the node's copy of a profile gains, because Compose cannot work them out.
DERIVED = ("PROFILE", "MODEL_FLAG", "MMPROJ_FLAG", "LOAD_MODE", "HEALTH_HOST")
_LOAD_MODES = {  # by (mapped, locked)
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

    @staticmethod
    def from_help(text: str) -> "Dialect":
        """Detect the dialect from --help.

        Removed flags stay listed there, so only new ones are a sign.
        """
        return Dialect("--spec-draft-n-max" in text, "--load-mode" in text)


def derive(name: str, values: Mapping[str, str]) -> dict[str, str]:
    mapped, locked = values.get("MMAP_FLAG") != "--no-mmap", bool(values.get("MLOCK_FLAG"))
    return {
        "PROFILE": name,
        "MODEL_FLAG": "-m" if is_path(values["MODEL"]) else "-hf",
        "MMPROJ_FLAG": "" if values.get("MMPROJ") else "--no-mmproj",
        "LOAD_MODE": _LOAD_MODES[mapped, locked],
        "HEALTH_HOST": local_address(values.get("HOST", "")),
    }


def local_address(host: str) -> str:
    """Return the address, as written in a URL, at which the node reaches a server that listens on `host`."""
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"[{host}]" if ":" in host else host


def arguments(values: Mapping[str, str], dialect: Dialect) -> list[str]:
    values = {**values, **derive("", values)}
    words = [values["MODEL_FLAG"], values["MODEL"], "--metrics"]
    for name, flag in _flags(dialect).items():
        if value := values.get(name):
            words += shlex.split(value) if flag == ITSELF else [flag, value]
    return words


def compose_command(dialect: Dialect) -> list[str]:
    """Return lines that Compose fills from `.env` and splits into the same words as `arguments` gives."""
    return ["${MODEL_FLAG} '${MODEL}' --metrics"] + [
        f"${{{name}:-}}" if flag == ITSELF else f"${{{name}:+{flag} '${{{name}:-}}'}}"
        for name, flag in _flags(dialect).items()
    ]


def _flags(dialect: Dialect) -> dict[str, str]:
    flags = {name: key.flag for name, key in KEYS.items() if key.flag and name != "MODEL"}
    if not dialect.spec_draft:
        flags["SPEC_DRAFT_N_MAX"] = "--draft-max"
        flags["SPEC_DRAFT_N_MIN"] = "--draft-min"
        flags["SPEC_DRAFT_P_MIN"] = "--draft-p-min"
    if dialect.load_mode:
        del flags["MLOCK_FLAG"], flags["MMAP_FLAG"]
        flags["LOAD_MODE"] = "--load-mode"
    flags["MMPROJ_FLAG"] = ITSELF
    flags["EXTRA_ARGS"] = flags.pop("EXTRA_ARGS")  # last, so that it wins
    return flags
