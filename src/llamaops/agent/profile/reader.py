"""From a profile's text to its checked, normalised values."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from ..errors import Failure, Problem, refusal, refuse_if_any, typo_of
from . import dotenv, members, variables
from .command import DERIVED
from .exposure import OFF
from .keys import (
    AUTO_PROJECTOR,
    CHOSEN_CACHE_RAM,
    KEYS,
    MODEL_FLAGS,
    PASSED_THROUGH,
    REQUIRED,
    ROUTER_KEYS,
)
from .recognise import key_of_flag
from .types import RESERVED, UNSUPPORTED, is_path

_SECRETS = ("LLAMA_API_KEY", "LLAMA_ARG_API_KEY", "LLAMA_ARG_API_KEY_FILE", "API_KEY", "HF_TOKEN")
# Keys of hand-built setups, and what takes their place.
_SUPERSEDED = {
    "DRAFT_MAX": "SPEC_DRAFT_N_MAX",
    "DRAFT_MIN": "SPEC_DRAFT_N_MIN",
    "DRAFT_P_MIN": "SPEC_DRAFT_P_MIN",
    "MODEL_DRAFT": "DRAFT_MODEL",
    "SPEC_DRAFT_HF_REPO": "DRAFT_MODEL",
    "CTX_SIZE_DRAFT": "CTX",
}


@dataclass(frozen=True)
class _Setting:
    name: str  # as it was written: the key, or a variable that means the same
    value: str
    place: str


def read(text: str, place: str) -> dict[str, str]:
    """Return a profile's values in the table's order, with defaults.

    Refuse with every mistake at once.
    """
    text = re.sub(CHOSEN_CACHE_RAM.format(r"\d+").strip(), "", text)
    entries, problems = dotenv.parse(text, place)
    is_nodes_copy = any(entry.key == "PROFILE" for entry in entries)  # its flag keys are derived
    settings: dict[str, _Setting] = {}
    embedded = {
        it.key: it.value for it in entries if is_nodes_copy and members.KEY.fullmatch(it.key)
    }
    for entry in (it for it in entries if it.key not in embedded):
        _add(settings, entry.key.upper(), entry.value, f"{place}:{entry.line}", problems)
    given = {key: it.value for key, it in settings.items() if key not in DERIVED}
    if given.get("MODELS"):
        refuse_if_any([*problems, *_router_problems(settings, is_nodes_copy)])
        if is_nodes_copy:
            _require_members(given | embedded, settings["MODELS"].place)
        return _router_values(given) | embedded
    if given.get("MODELS_MAX"):
        hint = "Remove it, or list profiles in MODELS."
        problems.append(Problem(settings["MODELS_MAX"].place, "MODELS_MAX needs MODELS", hint))
    if (flag := settings.get("MMPROJ_FLAG")) and (
        not is_nodes_copy or flag.value == AUTO_PROJECTOR
    ):
        given |= _projector(flag, given.get("MMPROJ", ""), problems)
    if not is_nodes_copy:
        problems += _wrong_model_flags(settings)
    if "MODEL" not in given:
        problems.append(Problem(place, "MODEL is missing", "Add MODEL=owner/repository:quant."))
    refuse_if_any(problems)
    known = {name: given.get(name, key.default) for name, key in KEYS.items()}
    # An empty value stays only where it overrides a default. llama-server rejects empty variables.
    kept = {name: value for name, value in known.items() if value or KEYS[name].default}
    return kept | {
        name: value for name, value in sorted(given.items()) if value and name not in KEYS
    }


def same(one: str, other: str) -> bool:
    """Return whether two texts are profiles with the same values."""
    if dotenv.parse(one, "") == dotenv.parse(other, ""):  # an older llamaops may have allowed it
        return True
    try:
        return read(one, "") == read(other, "")
    except Failure:
        return False


def _router_values(given: dict[str, str]) -> dict[str, str]:
    count = len(members.names(given))
    given = given | {"MODELS_MAX": str(min(int(given.get("MODELS_MAX") or count), count))}
    known = {name: given.get(name, KEYS[name].default) for name in ROUTER_KEYS}
    kept = {name: value for name, value in known.items() if value or KEYS[name].default}
    return kept | {name: it for name, it in sorted(given.items()) if it and name not in KEYS}


def _router_problems(settings: dict[str, _Setting], is_nodes_copy: bool) -> Iterator[Problem]:
    """Find the settings that belong to one model, in a profile that serves several."""
    hint = "Move it to one of the profiles in MODELS."
    for key, it in settings.items():
        is_derived = is_nodes_copy and key in (*DERIVED, "MODEL")
        if it.value and key in (*KEYS, *DERIVED) and key not in ROUTER_KEYS and not is_derived:
            yield Problem(it.place, f"{it.name} cannot be used with MODELS", hint)
        if key == "EXTRA_ARGS":
            with suppress(ValueError):  # its quotes are reported already
                for flag in filter(key_of_flag, shlex.split(it.value)):
                    yield Problem(it.place, f"{flag} would override every model's own value", hint)


def _require_members(values: dict[str, str], place: str) -> None:
    """Check the members in the node's copy of a profile, which may have been edited by hand."""
    for name, member in members.of(values).items():
        try:
            read(dotenv.dumps({"PROFILE": name, **member}), name)
        except Failure as failure:
            cause = f"in its model {name}, {failure.problems[0].cause}"
            raise refusal(
                place, cause, "Edit the profiles in your folder, and run deploy."
            ) from None


def _add(
    settings: dict[str, _Setting], name: str, value: str, place: str, problems: list[Problem]
) -> None:
    """Add one line's setting. A key and a variable for the same flag must agree."""
    try:
        key, value = variables.as_key(name, value)
    except ValueError:
        problems.append(Problem(place, f"{name} cannot be {value}", "Give 1 or 0."))
        return
    value = value if key in DERIVED else _normalise(key, name, value, place, problems)
    other = settings.get(key)
    if other and other.name != name and other.value and (value or name != key):
        if other.value != value:
            cause = f"{name} and {other.name} are the same setting, with different values"
            problems.append(Problem(place, cause, f"Remove this line, or {other.place}."))
    elif not other or other.name == name or value:
        settings[key] = _Setting(name, value, place)


def _projector(flag: _Setting, projector: str, problems: list[Problem]) -> dict[str, str]:
    """Return the values that MMPROJ_FLAG stands for. It may hold a flag with its file."""
    word, _, file = (part.strip() for part in flag.value.partition(" "))
    names_a_file = word in ("--mmproj", "-mm")
    if names_a_file and file and not projector:
        return {"MMPROJ": _normalise("MMPROJ", flag.name, file, flag.place, problems)}
    if flag.value in ("", AUTO_PROJECTOR):
        return {} if projector else {"MMPROJ_FLAG": AUTO_PROJECTOR}
    if file or not (names_a_file if projector else word == "--no-mmproj"):
        cause = f"{flag.name} cannot be {flag.value} {'with' if projector else 'without'} MMPROJ"
        hint = f"Name a projector in MMPROJ and remove this line, or give {AUTO_PROJECTOR} or --no-mmproj."
        problems.append(Problem(flag.place, cause, hint))
    return {}


def _wrong_model_flags(settings: dict[str, _Setting]) -> Iterator[Problem]:
    for flag_key, (key, for_a_path, for_the_hub) in MODEL_FLAGS.items():
        flag, model = settings.get(flag_key), settings.get(key)
        if flag and flag.value and model and model.value:
            right = for_a_path if is_path(model.value) else for_the_hub
            if flag.value not in right:
                kind = "a file" if right is for_a_path else "a name on the hub"
                cause = f"{flag_key} cannot be {flag.value}, since {model.name} is {kind}"
                yield Problem(flag.place, cause, f"Give {right[0]}, or remove this line.")


def _normalise(name: str, written: str, value: str, place: str, problems: list[Problem]) -> str:
    if name not in KEYS:
        if name in _SECRETS or not re.fullmatch(rf"({'|'.join(PASSED_THROUGH)})[A-Z0-9_]+", name):
            problems.append(Problem(place, f"{name} is not a profile key", _alternative(name)))
        elif name == "LLAMA_ARG_ENDPOINT_METRICS" and value and value.lower() in OFF:
            problems.append(Problem(place, "the watchdog needs the metrics", f"Remove {name}."))
        elif value.lower() not in OFF and (why := _why_unsupported(name)):
            problems.append(Problem(place, f"{name} is not supported: {why}", "Remove it."))
        return value
    key = KEYS[name]
    try:
        return key.type.normalise(value) if value or name in REQUIRED else ""
    except ValueError as error:
        cause = f"{written}: {error}" if str(error) else f"{written} cannot be {value or 'empty'}"
        problems.append(Problem(place, cause, f"Give {key.type.description}."))
        return value


def _why_unsupported(variable: str) -> str | None:
    flag = "--" + variable.removeprefix("LLAMA_ARG_").lower().replace("_", "-")
    if flag in ("--models-dir", "--models-preset"):
        return "MODELS lists the models"
    return "MODEL names the file" if flag == "--hf-file" else UNSUPPORTED.get(flag)


def _alternative(name: str) -> str:
    if name in _SECRETS:
        return "Keep secrets out of profiles: see llama_api_key_env and llama_hf_token_env."
    if name in _SUPERSEDED:
        return f"Remove it, or use {_SUPERSEDED[name]}."
    flag = f"--{name.lower().replace('_', '-')}"
    if flag in RESERVED:
        return f"Remove it: {flag} comes from {RESERVED[flag]}."
    if typo := typo_of(name, (*KEYS, *MODEL_FLAGS, "MMPROJ_FLAG")):
        return f"Did you mean {typo}? Pass other llama-server flags in EXTRA_ARGS."
    return f"If llama-server has a flag for it, such as {flag}, pass that in EXTRA_ARGS."
