"""Variants of a profile, from `KEY=value` words on the command line."""

import csv
import itertools
import math
import re
from dataclasses import dataclass, replace

from llamaops.agent.errors import Failure, refusal
from llamaops.agent.profile import dotenv, members, reader, variables
from llamaops.agent.profile.command import DERIVED
from llamaops.config import profiles, uploads
from llamaops.config.files import Folder, read_text, shown
from llamaops.config.profiles import Profile
from llamaops.config.scaffold import NewFile

MAX_CANDIDATES = 64


@dataclass(frozen=True)
class Candidate:
    settings: dict[str, str]  # as the operator wrote them
    profile: Profile

    def __str__(self) -> str:
        return " ".join(f"{key}={dotenv.quote(value)}" for key, value in self.settings.items())

    def text(self) -> str:
        """Return the profile's own file, with its comments, and with these settings in place of its own."""
        original = read_text(self.profile.path, profiles.LIMIT_KIB)
        # A varied key gets a line even if its value is the usual one.
        usual = dict.fromkeys(profiles.NODES_KEYS, "?")
        usual |= {
            key: it for key, it in self.profile.values.items() if key in self.profile.left_open
        }
        text = profiles.with_values(original, self.profile.values, usual)
        return f"# {self.profile.name}, tuned: {self}\n{text}"


def every(profile: Profile, variations: list[str]) -> list[Candidate]:
    """List every combination, in the order written. `A+B=1,2` varies two keys together."""
    if "MODELS" in profile.values or profile.values.get("KIND", "chat") != "chat":
        hint = "Tune a chat model's own profile. Measure the others with bench."
        raise refusal(profile.name, "is not one chat model, so it cannot be tuned", hint)
    axes = [_axis(variation) for variation in variations]
    keys = [key for axis in axes for key in axis[0]]
    if not axes:
        raise refusal("tune", "needs something to vary", "For example: --vary CTX=32K,64K")
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise refusal("--vary", f"names {twice[0]} twice", "Give all its values in one comma list.")
    if (count := math.prod(map(len, axes))) > MAX_CANDIDATES:
        raise refusal(
            "--vary", f"makes {count} candidates", f"Try {MAX_CANDIDATES} or fewer at a time."
        )
    distinct: dict[str, Candidate] = {}
    for choice in itertools.product(*axes):
        settings = {key: value for part in choice for key, value in part.items()}
        candidate = Candidate(settings, _changed(profile, settings, "--vary"))
        distinct.setdefault(repr(candidate.profile.values), candidate)
    return list(distinct.values())


def with_settings(profile: Profile, words: list[str]) -> Profile:
    pairs = (_split(word, "--set", "CTX=64K") for word in words)
    return _changed(profile, {key: value for keys, value in pairs for key in keys}, "--set")


def new_file(folder: Folder, name: str, flag: str) -> NewFile:
    """Choose the file for a new profile of this name. Its text is still empty."""
    path = folder.inventory / "profiles" / f"{name.removesuffix('.env')}.env"
    profiles.require_usable_name(name, flag)
    if path.stem in folder.profiles() or path.is_symlink():
        taken = shown(folder.profiles().get(path.stem, path))
        raise refusal(taken, "exists, and is never overwritten", f"Choose a new name with {flag}.")
    return NewFile(path, "")


def _axis(variation: str) -> list[dict[str, str]]:
    keys, written = _split(variation, "--vary", "CTX=32K,64K")
    if not written.isprintable():
        raise refusal("--vary", f"{keys[0]} holds a control character", "Remove it.")
    values = next(csv.reader([written], skipinitialspace=True)) or [""]
    if "CTX" in keys and not all(map(str.strip, values)):
        raise refusal(
            "--vary", "has an empty CTX", "Remove the comma, or give 0 for the model's own."
        )
    return [dict.fromkeys(keys, value.strip()) for value in values]


def _split(word: str, flag: str, example: str) -> tuple[list[str], str]:
    names, equals, value = word.partition("=")
    keys = [name.strip().upper() for name in names.split("+")]
    if not equals or not all(re.fullmatch(r"\w+", key) and key not in DERIVED for key in keys):
        raise refusal(
            flag, f"cannot be {word}", f"Give a profile key and its value, as in {example}."
        )
    return keys, value


def _changed(profile: Profile, settings: dict[str, str], flag: str) -> Profile:
    if not "".join(settings.values()).isprintable():
        raise refusal(flag, "a value holds a control character", "Remove it.")
    try:
        by_key = dict(variables.as_key(*setting) for setting in settings.items())
        if "MODELS" in by_key:
            raise refusal(flag, "cannot change MODELS", "Edit the profile.")
        embedded = {key: it for key, it in profile.values.items() if members.KEY.fullmatch(key)}
        own = {key: it for key, it in profile.values.items() if key not in embedded}
        values, files = uploads.resolve(reader.read(dotenv.dumps(own | by_key), flag), profile.path)
        changed = replace(profile, values=values | embedded, uploads=profile.uploads + files)
        return replace(changed, left_open=tuple(it for it in profile.left_open if it not in by_key))
    except ValueError:
        raise refusal(flag, "a switch is neither on nor off", "Give 1 or 0.") from None
    except Failure as failure:
        problems = (replace(problem, place=flag) for problem in failure.problems)
        raise Failure(failure.code, *problems) from None
