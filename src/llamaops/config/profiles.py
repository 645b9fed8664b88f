"""The operator's profiles, and the form that they take on the node."""

import re
import shlex
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from llamaops.agent.errors import Failure, Problem, did_you_mean, refusal, refuse_if_any
from llamaops.agent.profile import dotenv, ids, members, reader, variables
from llamaops.agent.profile.command import Dialect, arguments, derive
from llamaops.agent.profile.keys import KEYS
from llamaops.config import members as checked_members
from llamaops.config import uploads
from llamaops.config.files import Folder, read_text, shown, spelled, typed
from llamaops.config.templates import Templates
from llamaops.config.uploads import Upload

LIMIT_KIB = 64
NODES_KEYS = ("DEVICE", "MLOCK_FLAG")  # their defaults depend on the node


@dataclass(frozen=True)
class Profile:
    name: str
    path: Path
    values: dict[str, str]
    uploads: tuple[Upload, ...] = ()
    left_open: tuple[str, ...] = ()  # each key of NODES_KEYS that it leaves to the node

    def with_defaults(self, defaults: Mapping[str, str]) -> "Profile":
        """Return the profile as a node serves it. `defaults` has its open keys, and any MODEL_NAME."""
        names = {key: members.own_key(key) for key in self.left_open}
        given = {key: defaults[name] for key, name in names.items() if name in defaults}
        unset = {key for key, value in given.items() if not value and key != names[key]}
        values = {key: it for key, it in (self.values | given).items() if key not in unset}
        name = defaults.get("MODEL_NAME")
        return replace(self, values=ids.with_model_name(values, name) if name else values)

    @property
    def args(self) -> list[str]:
        return arguments(self.values, Dialect())

    @property
    def models(self) -> dict[str, dict[str, str]]:
        """Return the values of each model that it serves, by the model's name."""
        return members.of(self.values) or {self.name: self.values}

    def env(self, templates: Templates) -> str:
        """Render the node's copy: normalised, and with the keys that Compose cannot work out."""
        derived = derive(self.name, self.values)
        values = {key: value for key, value in self.values.items() if key not in derived}
        values |= {"MODEL": derived.pop("MODEL")} if "MODEL" in derived else {}  # a preset file
        given = {"name": self.name, "values": values, "derived": derived}
        return templates.file("env/profile.env.j2", given)


def read(path: Path, folder: Folder | None = None) -> Profile:
    """Read a profile. Those that its MODELS names are looked for in `folder`, or else beside it."""
    group, files = _read_one(path)
    models: list[checked_members.Source] = []
    for name in members.names(group.values):
        model, more = _read_one(_member_file(name, group, folder))
        models, files = [*models, model], files + more
    embedded = checked_members.embedded(group, models) if models else {}
    each = [{key: "" for key in NODES_KEYS if not it.line_of(key)} for it in models or [group]]
    unnamed = members.embedded(each) if models else each[0]
    return Profile(path.stem, path, group.values | embedded, files, tuple(unnamed))


def member(folder: Folder, group: Profile, name: str) -> Profile:
    return read(_member_file(name, _read_one(group.path)[0], folder))


def _read_one(path: Path) -> tuple[checked_members.Source, tuple[Upload, ...]]:
    text = read_text(path, LIMIT_KIB)
    values, files = uploads.resolve(reader.read(text, shown(path)), path)
    return checked_members.Source(path, text, values), files


def _member_file(name: str, group: checked_members.Source, folder: Folder | None) -> Path:
    files = {file.stem: file for file in group.path.parent.glob("*.env")}
    files |= folder.profiles() if folder and group.path in folder.profiles().values() else {}
    if not (file := files.get(name) or (folder.profiles().get(name) if folder else None)):
        hint = f"{did_you_mean(name, files)}`profiles` lists them."
        raise refusal(group.place("MODELS"), f"there is no profile {name}", hint)
    return file


def named(folder: Folder, name: str, place: str = "") -> Profile:
    files = folder.profiles()
    if (
        file := files.get(name) or files.get(spelled(re.sub(r"(?i)\.env$", "", name), files))
    ) is None:
        hint = f"{did_you_mean(name, files)}The profiles are: {', '.join(files)}."
        if is_a_model(name):
            hint = f"To write a profile for that model, run: add-profile {shlex.quote(name)}"
        raise refusal(
            place or shown(folder.inventory / "profiles"), f"there is no profile {name}", hint
        )
    return read(file, folder)


def names_a_model(folder: Folder, name: str) -> bool:
    """Return whether a word that could be a profile, its file or a model is a model."""
    is_profile = name in folder.profiles() or (
        typed(name).is_file() and not name.lower().endswith(".gguf")
    )
    return is_a_model(name) and not is_profile


def named_or_at(folder: Folder, name: str) -> Profile:
    is_file = name not in folder.profiles() and (Path(name).is_file() or "/" in name)
    return read(typed(name), folder) if is_file else named(folder, name)


def is_a_model(text: str) -> bool:
    """Return whether a word that is no profile's name or file is meant as a model."""
    return text.lower().endswith(".gguf") or ("/" in text and not text.lower().endswith(".env"))


def with_values(text: str, values: dict[str, str], defaults: Mapping[str, str]) -> str:
    """Give a profile these values, and keep its comments and the lines that are right already.

    `defaults` has the values that need no line: those of NODES_KEYS, and any MODEL_NAME.
    """
    written = dotenv.parse(text, "")[0]
    before = (
        reader.read(text, "")
        if text
        else {k: key.default for k, key in KEYS.items() if key.default}
    )
    unnamed = {
        key: defaults[key] for key in (before.keys() & defaults) - set(map(_key_of, written))
    }
    changed = [key for key in before | values if (before | unnamed).get(key) != values.get(key)]
    changed = [key for key in changed if not members.KEY.fullmatch(key)]
    changed = [key for key in changed if not uploads.stands_for(before.get(key), values.get(key))]
    if (name := defaults.get("MODEL_NAME")) and values.get("ALIAS") == name:
        changed = [key for key in changed if key != "ALIAS"]
    lines: list[str | None] = list(text.splitlines())
    for key in changed:
        line = f"{key}={dotenv.quote(values[key])}" if key in values else None
        places = [entry.line - 1 for entry in written if _key_of(entry) == key]
        for index in places:
            note = re.search(r"\s+#[^'\"]*$", lines[index] or "")
            lines[index] = line and line + (note[0] if note else "")
        lines += [] if places else [line]
    return "".join(f"{line}\n" for line in lines if line is not None)


def _key_of(entry: dotenv.Entry) -> str:
    return variables.as_key(entry.key.upper(), entry.value)[0]


def require_usable_name(name: str, place: str) -> None:
    if not re.fullmatch(r"\w[\w .+-]{0,200}", unicodedata.normalize("NFC", name)):
        cause = f"{name} is not a usable name for a profile"
        raise refusal(place, cause, "Use letters, digits, dots and dashes.")


def readable(folder: Folder) -> tuple[dict[str, Profile], list[Problem]]:
    profiles, problems = {}, list[Problem]()
    for name, file in folder.profiles().items():
        try:
            require_usable_name(name, shown(file))
            profiles[name] = read(file, folder)
        except Failure as failure:
            problems += failure.problems
    return profiles, list(dict.fromkeys(problems))  # a member's mistake is found twice


def texts(folder: Folder) -> tuple[str, ...]:
    """Return each profile's text as it is written, even if it has mistakes."""
    return tuple(read_text(file, LIMIT_KIB) for file in folder.profiles().values())


def every(folder: Folder) -> dict[str, Profile]:
    profiles, problems = readable(folder)
    refuse_if_any(problems)
    return profiles
