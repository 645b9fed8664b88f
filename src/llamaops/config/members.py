"""Checking the profiles that MODELS names, and working out what each gives to the router."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from llamaops.agent.errors import Problem, refuse_if_any
from llamaops.agent.profile import dotenv, members, preset, variables
from llamaops.agent.profile.command import Dialect
from llamaops.config.files import shown


@dataclass(frozen=True)
class Source:
    """A profile, with the text that it was read from."""

    path: Path
    text: str
    values: dict[str, str]

    def line_of(self, key: str) -> int | None:
        entries = dotenv.parse(self.text, "")[0]
        lines = (it.line for it in entries if variables.as_key(it.key.upper(), it.value)[0] == key)
        return max(lines, default=None)

    def place(self, key: str) -> str:
        line = self.line_of(key)
        return f"{shown(self.path)}:{line}" if line else shown(self.path)


def embedded(group: Source, models: list[Source]) -> dict[str, str]:
    """Return the members' keys for the node's copy of the profile. Refuse with every mistake at once."""
    refuse_if_any(_nested(group, models))
    values = [_own_values(group, model) for model in models]
    problems = list(_clashes(group, models, values))
    for model, own in zip(models, values, strict=True):
        problems += _shared_settings(group, model)
        problems += _unwritable(model, own)
    refuse_if_any(problems)
    return members.embedded(values)


def _is_shared(key: str) -> bool:
    """Return whether a key has one value for the router and all of its models."""
    return key in ("HOST", "PORT") or key.startswith(("GGML_", "CUDA_DEVICE_"))


def _own_values(group: Source, model: Source) -> dict[str, str]:
    """Leave out what the router decides. The names in its ALIAS go to the first model alone."""
    given = members.aliases(model.values) if model.line_of("ALIAS") else []
    own = [name for name in given if name not in members.aliases(group.values)]
    values = model.values | {"ALIAS": ",".join(own)}
    return {key: value for key, value in values.items() if value and not _is_shared(key)}


def _nested(group: Source, models: list[Source]) -> Iterator[Problem]:
    for model in (it for it in models if "MODELS" in it.values):
        cause = f"MODELS names {model.path.stem}, which has MODELS itself"
        yield Problem(group.place("MODELS"), cause, "List profiles of one model each.")


def _shared_settings(group: Source, model: Source) -> Iterator[Problem]:
    for key, value in model.values.items():
        if _is_shared(key) and model.line_of(key) and value != group.values.get(key):
            cause = f"{key} cannot be {value} for just one model of {group.path.stem}"
            hint = f"Remove this line, or set {key}={value} in {shown(group.path)} too."
            yield Problem(model.place(key), cause, hint)


def _unwritable(model: Source, values: dict[str, str]) -> Iterator[Problem]:
    """Find the first key with which the model's section of the preset file cannot be written."""
    tried = {"MODEL": values["MODEL"]}
    for key, value in values.items():
        try:
            preset.settings(tried := tried | {key: value}, Dialect(load_mode=True))
        except ValueError as error:
            hint = "Write it in another way, or serve this profile alone."
            yield Problem(model.place(key), str(error), hint)
            return


def _clashes(
    group: Source, models: list[Source], values: list[dict[str, str]]
) -> Iterator[Problem]:
    owners = {model.path.stem: model.path.stem for model in models}
    claims = [(group, models[0].path.stem, group.values)]
    claims += [(model, model.path.stem, own) for model, own in zip(models, values, strict=True)]
    for source, model_name, given in claims:
        named = dict.fromkeys(members.aliases(given), "ALIAS")
        named |= {given["MODEL_ID"]: "MODEL_ID"} if given.get("MODEL_ID") else {}
        for name, key in named.items():
            if owners.setdefault(name, model_name) != model_name:
                cause = f"the name {name} would mean both {owners[name]} and {model_name}"
                yield Problem(source.place(key), cause, "Give each model its own names.")
