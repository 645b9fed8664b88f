"""Profiles that serve several models. The node's copy holds each member's keys as MEMBER_1_CTX=..."""

import hashlib
import re
from collections.abc import Mapping

from .types import MODELS_MOUNT

PRESETS = "llamaops-presets"  # within the models folder
KEY = re.compile(r"MEMBER_([1-9][0-9]*)_(\w+)")


def own_key(key: str) -> str:
    """Return a key as its own profile has it."""
    return found[2] if (found := KEY.fullmatch(key)) else key


def names(values: Mapping[str, str]) -> list[str]:
    return values["MODELS"].split(",") if values.get("MODELS") else []


def embedded(members: list[dict[str, str]]) -> dict[str, str]:
    return {
        f"MEMBER_{number}_{key}": value
        for number, member in enumerate(members, 1)
        for key, value in member.items()
    }


def of(values: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """Return each member's values by its name. A profile of one model has no members."""
    keys = list(filter(None, map(KEY.fullmatch, values)))
    return {
        name: {key[2]: values[key[0]] for key in keys if int(key[1]) == number}
        for number, name in enumerate(names(values), 1)
    }


def most_loaded(values: Mapping[str, str]) -> int:
    given = values.get("MODELS_MAX", "")
    return int(given) if given.isdecimal() else len(names(values))


def loaded_at_start(values: Mapping[str, str]) -> list[str]:
    """List those that ask for it, and then the first of those that do not say."""
    asked = {name: member.get("LOAD_ON_STARTUP", "") for name, member in of(values).items()}
    wanted = [name for answer in ("on", "") for name in asked if asked[name] == answer]
    return wanted[: most_loaded(values)]


def aliases(values: Mapping[str, str]) -> list[str]:
    return [name.strip() for name in values.get("ALIAS", "").split(",") if name.strip()]


def preset_path(values: Mapping[str, str]) -> str:
    """Return the preset file's path in the container. It changes whenever a member does."""
    settings = [(name, sorted(member.items())) for name, member in of(values).items()]
    text = repr((settings, most_loaded(values), aliases(values)))
    digest = hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:12]
    return f"{MODELS_MOUNT}/{PRESETS}/{digest}.ini"
