"""Converting a hand-built router to one profile for each model, and one that serves them together."""

import re
import shlex

from ..errors import refusal
from ..probe import router
from ..probe.api import Api
from ..probe.router import Listed
from ..profile.keys import KEYS
from ..profile.recognise import kind_of, recognise
from ..stack import server
from .convert_profiles import Profile, ProfileReader
from .discover import Stack

_ROUTERS_OWN = ("--models-autoload", "--no-models-autoload")


def listed_models(stack: Stack) -> list[Listed]:
    """List a router's models, the loaded ones first. It has worked out their arguments already."""
    container = server.named(stack.container)
    if not container or kind_of(stack.recognised.values) != "router":
        return []
    try:
        listed = router.models(Api(stack.url(container), stack.api_key.partition(",")[0]))
    except router.ListingError:
        listed = []
    # A preset file that begins with `version = 1` also lists a `default` that names no model.
    models = [it for it in listed if recognise(it.args, {}).values.get("MODEL")]
    if not models:
        hint = "Wait until it answers, or give it a model, and run this again."
        raise refusal(stack.container, "is a router that lists no models", hint)
    return sorted(models, key=lambda model: not model.is_resident)


def read(reader: ProfileReader, models: list[Listed]) -> tuple[Profile, dict[str, Profile]]:
    """Return the router's profile, and its members by name."""
    members: dict[str, Profile] = {}
    for model in models:
        name = re.sub(r"[^\w.+-]+", "-", model.name, flags=re.ASCII).strip(".+-") or "model"
        name += f"-{len(members) + 1}" if name in members else ""
        members[name] = Profile(_member_values(reader, model), {})
    given = reader.stack.recognised.values
    limit = given.get("MODELS_MAX") or (
        "0" if "--models-max" in given.get("EXTRA_ARGS", "") else ""
    )
    values = {
        "MODELS": ",".join(members),
        "MODELS_MAX": str(min(int(limit or router.DEFAULT_LIMIT) or len(members), len(members))),
        "HOST": given.get("HOST", "127.0.0.1"),
        "PORT": given.get("PORT", "8080"),
        "ALIAS": "",
        "EXTRA_ARGS": shlex.join(word for word in reader.stack.args if word in _ROUTERS_OWN),
    }
    values |= {key: it for key, it in given.items() if key.startswith("GGML_")}
    return Profile({key: it for key, it in values.items() if it or key == "ALIAS"}, {}), members


def _member_values(reader: ProfileReader, model: Listed) -> dict[str, str]:
    """A model inherits the router's variables. It keeps every name that its clients use."""
    env = {
        key: it for key, it in reader.stack.env.items() if not key.startswith("LLAMA_ARG_MODELS_")
    }
    args = [word for word in model.args if word not in _ROUTERS_OWN]
    values = reader.values_of(recognise(args, env), args)
    values["ALIAS"] = ",".join(dict.fromkeys((model.name, *model.aliases)))
    shared = (
        "HOST",
        "PORT",
        *(key for key in values if key not in KEYS and key.startswith("GGML_")),
    )
    return {key: value for key, value in values.items() if key not in shared}
