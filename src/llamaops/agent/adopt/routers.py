"""Converting a hand-built router to one profile for each model, and one that serves them together."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping

from ..errors import refusal
from ..probe import router
from ..probe.api import Api
from ..probe.router import Listed
from ..profile.exposure import OFF
from ..profile.keys import KEYS, ROUTER_KEYS
from ..profile.preset import grouped
from ..profile.recognise import Recognised, recognise
from .convert_profiles import Profile

ValuesOf = Callable[[Recognised, list[str]], dict[str, str]]  # of one model, with its new paths
_NOT_IN_A_PROFILE = ("stop-timeout", "dedup-cache-models")  # keys that only a preset file has


def listed_models(name: str, api: Api) -> list[Listed]:
    """List a router's models, first those that it loads at its start. It has worked out their arguments."""
    try:
        listed = router.models(api)
    except router.ListingError:
        listed = []
    # A preset file that begins with `version = 1` also lists a `default` that names no model.
    models = [it for it in listed if recognise(it.args, {}).values.get("MODEL")]
    if not models:
        hint = "Wait until it answers, or give it a model, and run this again."
        raise refusal(name, "is a router that lists no models", hint)
    return sorted(models, key=lambda model: (not _loads_at_start(model), not model.is_resident))


def read(
    args: list[str], env: Mapping[str, str], models: list[Listed], values_of: ValuesOf
) -> tuple[Profile, dict[str, Profile]]:
    """Return the router's profile, and its members by name.

    A router passes its flags and variables on to every model. Those that have a profile key go to
    the members alone. The router keeps the others, since it may read them itself.
    """
    given = recognise(args, env).values
    flags = [
        it for it in grouped(shlex.split(given.get("EXTRA_ARGS", ""))) if it[0] != "--models-max"
    ]
    members: dict[str, Profile] = {}
    for model in models:
        name = re.sub(r"[^\w.+-]+", "-", model.id, flags=re.ASCII).strip(".+-") or "model"
        others = {it for other in models if other is not model for it in (other.id, *other.aliases)}
        while name in members or name in others:
            name += "-2"
        members[name] = Profile(
            _member_values(name, model, values_of(recognise(model.args, env), model.args)), {}
        )
    is_unlimited = "--models-max" in given.get("EXTRA_ARGS", "")  # the key cannot be 0
    limit = len(members) if is_unlimited else int(given.get("MODELS_MAX") or router.DEFAULT_LIMIT)
    values = {"HOST": "127.0.0.1", "PORT": "8080"}
    values |= {key: it for key, it in given.items() if key in ROUTER_KEYS or _is_shared(key)}
    values |= {
        "MODELS": ",".join(members),
        "MODELS_MAX": str(min(limit, len(members))),
        "EXTRA_ARGS": shlex.join(word for group in flags for word in group),
    }
    return Profile({key: it for key, it in values.items() if it} | {"ALIAS": ""}, {}), members


def differences(models: list[Listed]) -> Iterator[str]:
    for model in models:
        for key in (it for it in _NOT_IN_A_PROFILE if it in model.preset):
            yield f"{key} of {model.id} is not kept"


def _member_values(name: str, model: Listed, values: dict[str, str]) -> dict[str, str]:
    own = {
        key: it for key, it in values.items() if key not in ("HOST", "PORT") and not _is_shared(key)
    }
    own |= {"MODEL_ID": model.id} if model.id != name else {}
    at_start = "on" if _loads_at_start(model) else "off"
    return own | {
        "ALIAS": ",".join(dict.fromkeys((model.id, *model.aliases))),
        "LOAD_ON_STARTUP": at_start,
    }


def _is_shared(key: str) -> bool:
    """Return whether it is a variable that has no profile key. In a preset file, it could be fatal."""
    return key not in (*KEYS, "MMPROJ_FLAG", "LLAMA_ARG_LOAD_MODE")


def _loads_at_start(model: Listed) -> bool:
    return model.preset.get("load-on-startup", "").lower() not in OFF
