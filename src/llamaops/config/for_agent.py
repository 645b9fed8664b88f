"""Building what is sent to a node's agent: its settings, the desired stack, and the request."""

import getpass
import os
import re
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import PurePosixPath

from llamaops.agent.check import CheckContext
from llamaops.agent.errors import Failure, Problem, refusal, refuse_if_any
from llamaops.agent.gpu.kind import PUBLISHED_IMAGES, Found, Gpu
from llamaops.agent.gpu.kinds import KINDS, gpu_of
from llamaops.agent.profile.keys import KEYS
from llamaops.agent.profile.types import MODELS_MOUNT
from llamaops.agent.stack import release_files
from llamaops.agent.state import settings
from llamaops.agent.state.change import BuildSpec, Change, DesiredStack, HubConfig, Request
from llamaops.agent.state.own_checks import OwnChecks
from llamaops.agent.state.releases import NUMBERED_RELEASE, Image
from llamaops.agent.system.urls import is_url
from llamaops.config import defaults, own_checks, own_compose, profiles, secrets, served
from llamaops.config.files import shown
from llamaops.config.inventory import Host
from llamaops.config.templates import Templates

COMPOSE = "compose/compose.yaml.j2"
HUGGING_FACE = "https://huggingface.co"
Warn = Callable[[Problem], None]


def device_paths(node: Host) -> tuple[str, ...]:
    return KINDS[node.settings.llama_gpu].device_paths(vars(node.settings))


def gpu(node: Host) -> Gpu:
    return KINDS[node.settings.llama_gpu](device_paths(node))


def gpu_settings(found: Found) -> dict[str, object]:
    """Return the inventory's keys for the cards that were found on a node."""
    return {"llama_gpu": found.gpu, **gpu_of(found).inventory_keys()}


def check_context(node: Host) -> CheckContext:
    given = node.settings
    return CheckContext(given.lxc_vmid or 0, device_paths(node), gpu=given.llama_gpu)


def node_settings(node: Host) -> settings.NodeSettings:
    """Each field takes the inventory's key of its name, after `llama_` or `watchdog_`."""
    given = node.settings
    by_name = {re.sub(r"^(llama|watchdog)_", "", key): value for key, value in vars(given).items()}
    by_name |= {
        "name": node.name,
        "stack_dir": given.llama_dir,
        "devices": device_paths(node),
        "metrics_file": given.watchdog_metrics_file or "",
        "engine": _watched_engine(node),
    }
    return settings.NodeSettings(
        **{it.name: by_name[it.name] for it in fields(settings.NodeSettings)}
    )


def _watched_engine(node: Host) -> settings.EngineSettings | None:
    given = node.settings
    if not given.watchdog_engine:
        return None
    from llamaops.agent.servers.engine_apis import defaults

    port, restart = defaults(given.watchdog_engine)
    return settings.EngineSettings(
        given.watchdog_engine,
        url=given.watchdog_engine_url or f"http://127.0.0.1:{port}",
        models=given.watchdog_models,
        restart=given.watchdog_restart_command or restart,
        check_gpu=given.watchdog_check_gpu and gpu(node).has_card,
        longest_request=given.watchdog_longest_request,
    )


def desired_stack(node: Host, warn: Warn | None = None) -> DesiredStack:
    """Render the desired stack. A mistake is refused, or with `warn` it is reported and left out."""
    given, templates = node.settings, Templates(node.folder)
    usable, problems = profiles.readable(node.folder)
    first, image, template = "", None, ""
    with _collected(problems):
        first, image = served.read(node)
    place = shown(served.path(node)) if first else node.written.where("llama_profile")
    first = first or given.llama_profile
    own, is_valid = own_compose.OwnCompose(), False
    with _collected(problems):
        own, is_valid = own_compose.read(node), True
    volume = _volume_of(given.llama_models_dir)
    placeholders = {
        "image": release_files.IMAGE,
        "command": release_files.COMMAND,
        "default_variables": default_variables(node),
        "devices": device_paths(node),
        "gpu_template": gpu(node).compose_template,
        "models_volume": "" if volume in own.text else volume,
        "project": own.project,
        "on_node_network": not own.has_network,
        "slot_folders": _slot_folders(node, usable.values(), own),
    }
    with _collected(problems):
        first = profiles.named(node.folder, first, place).name
    with _collected(problems):
        ours = templates.file(COMPOSE, node.variables | placeholders)
        template = own.after(ours) if is_valid else ""
    envs = {}
    for name, profile in usable.items():
        with _collected(problems):
            envs[name] = profile.with_defaults(profile_defaults(node)).env(templates)
    checks = OwnChecks()
    with _collected(problems):
        checks = own_checks.read(node.folder)
    if not warn:
        refuse_if_any(problems)
    else:
        for problem in dict.fromkeys(problems):
            warn(problem)
    image = image or named_image(node)
    return DesiredStack(template, envs, first, image, node_settings(node).gate, checks)


def profile_defaults(node: Host) -> dict[str, str]:
    """Return this node's values for the keys that a profile can leave to it, and its model's name."""
    lock = KEYS["MLOCK_FLAG"].default if node.settings.llama_memlock else ""
    name = node.settings.llama_model_name or ""
    return {"DEVICE": gpu(node).default_device(), "MLOCK_FLAG": lock, "MODEL_NAME": name}


def default_variables(node: Host) -> dict[str, str]:
    """Return the server's variables that a profile can override. A build ignores one that it lacks."""
    origins = {} if secrets.has_api_key(node) else {"LLAMA_ARG_CORS_ORIGINS": "localhost"}
    # An adopted stack has chosen its cards by the order that it had.
    return origins | ({} if node.settings.llama_adopted else gpu(node).in_bus_order())


def named_image(node: Host) -> Image:
    given = node.settings
    return Image(name=given.llama_image) if given.llama_image else image_of(node, given.llama_ref)


def builds_image(node: Host) -> bool:
    return not gpu(node).published_tag or not is_default(node, "llama_dockerfile")


def image_of(node: Host, ref: str) -> Image:
    """Return the image for a ref of llama.cpp: one to build, or upstream's for this kind of card."""
    if builds_image(node):
        return Image(ref=ref)
    if not re.fullmatch(rf"master|b\d+|{NUMBERED_RELEASE}", ref):
        hint = "Give a ref such as v1.0.0, b9222 or master, or name your own llama_dockerfile."
        raise refusal(node.name, f"llama.cpp publishes no image of {ref}", hint)
    return Image(name=f"{PUBLISHED_IMAGES}:{gpu(node).published_tag}-{ref}".removesuffix("-master"))


def is_default(node: Host, key: str) -> bool:
    return bool(node.written[key] == defaults.shipped(key))


@contextmanager
def _collected(problems: list[Problem]) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        problems += failure.problems


def _slot_folders(
    node: Host, usable: Iterable[profiles.Profile], own: own_compose.OwnCompose
) -> dict[str, str]:
    """Return the node's folder for each SLOT_SAVE_PATH that the operator does not mount."""
    given = node.settings
    paths = {
        PurePosixPath(it.values["SLOT_SAVE_PATH"]) for it in usable if "SLOT_SAVE_PATH" in it.values
    }
    return {
        str(path): f"{given.llama_models_dir}/{path.relative_to(MODELS_MOUNT)}"
        if path.is_relative_to(MODELS_MOUNT)
        else f"{given.llama_dir}/slots"
        for path in sorted(paths)
        if not own.mounts(str(path)) and str(path) != MODELS_MOUNT
    }


def _volume_of(folder: str) -> str:
    """Return the name of the Docker volume that holds a folder, or an empty string."""
    found = re.search(r"/volumes/([\w][\w.-]*)/_data(/|$)", folder)
    return found[1] if found else ""


def hub(node: Host | None, warn: Warn | None = None) -> HubConfig:
    """Return the hub's address and token. With `warn`, a missing token is only reported."""
    endpoint = hub_endpoint(node)
    try:
        return HubConfig(endpoint, secrets.hub_token(node))
    except Failure as failure:
        if not warn:
            raise
        warn(failure.problems[0])
        return HubConfig(endpoint)


def hub_endpoint(node: Host | None) -> str:
    named = node and node.settings.llama_hf_endpoint
    endpoint = named or os.environ.get("HF_ENDPOINT") or HUGGING_FACE
    if not is_url(endpoint):
        raise refusal("HF_ENDPOINT", "is not an http or https address", "Correct it, or unset it.")
    return endpoint.rstrip("/")


def change(node: Host, request: Request, warn: Warn | None = None) -> Change:
    """Build a change. With `warn`, a mistake is refused only if the request uses that file."""
    desired = desired_stack(node, warn)
    if request.profile and request.profile not in desired.profiles:
        profiles.named(node.folder, request.profile).env(Templates(node.folder))  # it raises
    if request.image and request.image.ref:
        named = image_of(node, request.image.ref)
        request = replace(request, image=request.image if named.ref else named)
    image = desired.first_image if request.is_deploy else request.image
    may_build = request.action == "rebuild" or (image and image.ref)
    return Change(
        request, operator_name(), desired, hub(node, warn), build_spec(node, bool(may_build))
    )


def build_spec(node: Host, may_build: bool) -> BuildSpec:
    given = node.settings
    text = dockerfile(node) if may_build else ""
    return BuildSpec(text, given.llama_repository, given.llama_cuda_version, given.llama_build_gib)


def dockerfile(node: Host) -> str:
    place = node.written.where("llama_dockerfile")
    return Templates(node.folder).file(node.settings.llama_dockerfile, node.variables, place)


def operator_name() -> str:
    return f"{os.environ.get('SUDO_USER') or getpass.getuser()}@{socket.gethostname()}"
