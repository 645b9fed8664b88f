"""From a profile's text to its checked, normalised values."""

import re

from ..errors import Failure, Problem, did_you_mean, refuse_if_any
from . import dotenv
from .command import DERIVED
from .keys import KEYS, PASSED_THROUGH, REQUIRED
from .types import UNSUPPORTED

_SECRETS = ("LLAMA_API_KEY", "LLAMA_ARG_API_KEY", "LLAMA_ARG_API_KEY_FILE", "API_KEY", "HF_TOKEN")
_OFF = ("", "0", "false", "off")
# Keys of hand-built setups, and what takes their place.
_SUPERSEDED = {
    "DRAFT_MAX": "SPEC_DRAFT_N_MAX",
    "DRAFT_MIN": "SPEC_DRAFT_N_MIN",
    "DRAFT_P_MIN": "SPEC_DRAFT_P_MIN",
    "DRAFT_MODEL": "--model-draft in EXTRA_ARGS",
    "MODEL_DRAFT": "--model-draft in EXTRA_ARGS",
    "SPEC_DRAFT_HF_REPO": "--model-draft in EXTRA_ARGS, with a file in the models folder",
    "GPU_LAYERS_DRAFT": "--gpu-layers-draft in EXTRA_ARGS",
    "CTX_SIZE_DRAFT": "CTX",
}


def read(text: str, place: str) -> dict[str, str]:
    """Return a profile's values in the table's order, with defaults.

    Refuse with every mistake at once.
    """
    entries, problems = dotenv.parse(text, place)
    given = {}
    for entry in entries:
        name = entry.key.upper()
        if name not in DERIVED:
            given[name] = _normalise(name, entry.value, f"{place}:{entry.line}", problems)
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
    """Say whether two texts are valid profiles with the same values."""
    try:
        return read(one, "") == read(other, "")
    except Failure:
        return False


def _normalise(name: str, value: str, place: str, problems: list[Problem]) -> str:
    if name not in KEYS:
        if name in _SECRETS or not re.fullmatch(rf"({'|'.join(PASSED_THROUGH)})[A-Z0-9_]+", name):
            problems.append(Problem(place, f"{name} is not a profile key", _alternative(name)))
        elif value.lower() not in _OFF and (why := _why_unsupported(name)):
            problems.append(Problem(place, f"{name} is not supported: {why}", "Remove it."))
        return value
    key = KEYS[name]
    try:
        return key.type.normalise(value) if value or name in REQUIRED else ""
    except ValueError as error:
        cause = f"{name}: {error}" if str(error) else f"{name} cannot be {value or 'empty'}"
        problems.append(Problem(place, cause, f"Give {key.type.description}."))
        return value


def _why_unsupported(variable: str) -> str | None:
    flag = "--" + variable.removeprefix("LLAMA_ARG_").lower().replace("_", "-")
    return "MODEL names the file" if flag == "--hf-file" else UNSUPPORTED.get(flag)


def _alternative(name: str) -> str:
    if name in _SECRETS:
        return "Keep secrets out of profiles: see llama_api_key_env and llama_hf_token_env."
    if name in _SUPERSEDED:
        return f"Remove it, or use {_SUPERSEDED[name]}."
    if typo := did_you_mean(name, (key for key in KEYS if abs(len(key) - len(name)) <= 2)):
        return f"{typo}Pass other llama-server flags in EXTRA_ARGS."
    flag = f"--{name.lower().replace('_', '-')}"
    return f"If llama-server has a flag for it, such as {flag}, pass that in EXTRA_ARGS."
