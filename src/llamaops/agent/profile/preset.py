"""The preset file of llama-server's router, which has one section for each model. Pure."""

import re
from collections.abc import Mapping

from . import ids, members
from .command import Dialect, arguments
from .recognise import key_of_flag
from .variables import PREFIX

_FLAG = re.compile(r"--?[A-Za-z]")


def text(
    values: Mapping[str, str], models: Mapping[str, Mapping[str, str]], dialect: Dialect
) -> str:
    """Write the file for a profile. `models` has the values of each member, with its files' paths."""
    lines = ["; Written by llamaops. To change it, edit the profiles and run deploy."]
    listed = ids.of_members(values)
    for place, (name, member) in enumerate(models.items()):
        aliases = [name, member.get("MODEL_ID", name), *members.aliases(member)]
        aliases += members.aliases(values) if place == 0 else []
        others = ",".join(dict.fromkeys(it for it in aliases if it not in listed.values()))
        section = settings({**member, "ALIAS": others}, dialect)
        if name in members.loaded_at_start(values):
            section["load-on-startup"] = "true"
        lines += ["", f"[{listed[name]}]", *(f"{key} = {value}" for key, value in section.items())]
    return "\n".join(lines) + "\n"


def settings(member: Mapping[str, str], dialect: Dialect) -> dict[str, str]:
    """Return a model's section. Raise ValueError for a setting that the file cannot hold."""
    section = {key: value for key, value in member.items() if key.startswith(PREFIX)}
    seen = set()
    for flag, *words in grouped(arguments(member, dialect)):
        if len(words) > 1:
            raise ValueError(f"{flag} has two values, and a router can pass only one")
        if (setting := key_of_flag(flag) or flag) in seen:
            raise ValueError(f"{flag} is given twice, and a router can pass it only once")
        seen.add(setting)
        section[flag.lstrip("-")] = words[0] if words else "true"
    for value in section.values():
        if re.search(r"[;#\n]", value):
            raise ValueError(f"a router would cut {value} short at its ; or #")
    return section


def grouped(words: list[str]) -> list[list[str]]:
    """Split a command line into each flag with its values."""
    groups: list[list[str]] = []
    for word in words:
        if not groups or (_FLAG.match(word) and " " not in word):
            groups.append([])
        groups[-1].append(word)
    return groups
