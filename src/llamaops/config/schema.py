"""Every inventory key that llamaops reads. A key with no default here has one in a role."""

from collections.abc import Iterator
from dataclasses import MISSING, Field, dataclass, field, fields
from typing import Any, Literal, get_args

from pydantic_core import SchemaValidator, ValidationError
from pydantic_core import core_schema as core

from llamaops.agent.errors import Problem, did_you_mean, refusal, refuse_if_any, typo_of
from llamaops.agent.gpu.dri.kind import Dri
from llamaops.agent.profile.dotenv import SMART_QUOTES
from llamaops.agent.state.settings import (
    DEFAULT_GPU,
    EngineName,
    GpuName,
    ProbeStyle,
    WebhookFormat,
)
from llamaops.config.values import (
    ADDRESS,
    BOOLEAN,
    DRIVER,
    FOLDER,
    GATEWAY,
    IMAGE,
    INTERFACE,
    IP_ADDRESS,
    NAME,
    REF,
    TEXT,
    URL,
    VARIABLE,
    any_case,
    choice,
    listing,
    number,
    seconds,
    shaped,
    share,
    whole,
    words,
)
from llamaops.config.yamlfile import Located

OURS = ("llama_", "lxc_", "nvidia_", "watchdog_")
_READ_ON_EVERY_HOST = ("nvidia_cards", "nvidia_modules", "llama_extra_roles")
ModuleType = Literal["proprietary", "open"]


def _key(schema: core.CoreSchema, description: str, default: Any = MISSING) -> Any:
    return field(default=default, metadata={"schema": schema, "description": description})


# fmt: off
@dataclass(frozen=True, kw_only=True)
class Settings:
    ansible_host: str | None = _key(ADDRESS, "An address or an ssh alias. Without one, a container is reached through `pct exec`.", None)
    ansible_user: str | None = _key(NAME, "The SSH user. A user other than root needs sudo.", None)
    ansible_port: int | None = _key(whole(1, 65535), "The SSH port.", None)
    ansible_ssh_private_key_file: str | None = _key(TEXT, "The SSH key.", None)
    ansible_ssh_common_args: tuple[str, ...] = _key(words(), "More options for ssh, such as `-F FILE` or `-J HOST`.", ())
    ansible_connection: str | None = _key(TEXT, "`ssh` connects with OpenSSH's own client, and keeps the connection for a minute. With any other value, Fabric connects.", None)
    ansible_python_interpreter: str = _key(TEXT, "Python 3.10 or later on the host.", "python3")

    lxc_host: str | None = _key(TEXT, "The node's host in the `proxmox` group. Leave it out for a plain machine.", None)
    lxc_vmid: int | None = _key(whole(100, 999_999_999), "The node's container ID.", None)
    lxc_hostname: str | None = _key(shaped(r"[A-Za-z0-9][A-Za-z0-9.-]*", "a host name"), "The container's host name, by which `provision` recognises it. Default: the node's name.", None)
    lxc_cores: int | None = _key(whole(1), "The minimum number of cores. A new container gets 6.", None)
    lxc_memory_mib: int | None = _key(whole(256), "The minimum memory. A new container gets 24576.", None)
    lxc_disk_gib: int | None = _key(whole(4), "The minimum disk size. A new container gets 80.", None)
    lxc_startup: str = _key(shaped(r"((order|up|down)=\d+(,|$))*", "such as order=5,up=20"), "The container's place in the boot order. It is set only if the container has none.")
    lxc_unprivileged: bool = _key(BOOLEAN, "Whether a new container is unprivileged.")
    lxc_template: str = _key(NAME, "For a new container: the start of a name in `pveam available`.")
    lxc_template_storage: str = _key(NAME, "The Proxmox storage that holds container templates.")
    lxc_storage: str = _key(NAME, "For a new container: the Proxmox storage for its disk.")
    lxc_bridge: str = _key(NAME, "For a new container: its network bridge.")
    lxc_ip: str = _key(INTERFACE, "For a new container: `dhcp`, or an IPv4 address with its prefix length.")
    lxc_gateway: str | None = _key(GATEWAY, "The gateway, if `lxc_ip` is a fixed address.", None)
    lxc_vlan: int | None = _key(whole(1, 4094), "For a new container: its VLAN tag.", None)
    lxc_nameservers: tuple[str, ...] = _key(words(IP_ADDRESS), "For a new container: its DNS servers. Default: the host's, or those that DHCP gives.", ())
    lxc_ssh_public_key_file: str | None = _key(TEXT, "For a new container: root's authorized keys. Default: the keys that you log in with.", None)

    nvidia_driver_version: str = _key(DRIVER, "The driver that `provision` installs, if no working one is there.")
    nvidia_module_type: ModuleType | None = _key(choice(*get_args(ModuleType)), "The driver's kernel module, `open` or `proprietary`. Default: `open` if the card supports it.", None)
    nvidia_driver_url: str = _key(URL, "Where NVIDIA's installers are, in a folder for each version.")
    nvidia_toolkit_url: str = _key(URL, "NVIDIA's container toolkit repository.")
    nvidia_cards: tuple[int, ...] = _key(listing(whole(0, 253), least=1), "The node's cards: the N of each /dev/nvidiaN.")
    nvidia_modules: tuple[str, ...] = _key(listing(NAME), "Kernel modules that the host loads at boot.")

    llama_gpu: GpuName = _key(choice(*get_args(GpuName)), "The kind of card: `nvidia`, `amd`, `intel`, or `none` to run on the CPU.", DEFAULT_GPU)
    llama_gpu_devices: tuple[str, ...] = _key(listing(shaped(Dri.device_form, "a file in /dev/dri, or /dev/kfd"), least=1), "For `amd` and `intel`: each card's render node, and /dev/kfd for ROCm.", ("/dev/dri/renderD128",))
    llama_profile: str = _key(NAME, "The profile of the first deploy. Later deploys keep the profile that the node is running.")
    llama_model_name: str | None = _key(shaped(r"[A-Za-z0-9][A-Za-z0-9_.+-]*", "a name of letters, digits, dots and dashes"), "The id under which clients find the chat model, whichever profile is served. Default: each profile's `ALIAS`.", None)
    llama_ref: str = _key(REF, "The llama.cpp tag, branch or commit of the first deploy. Later deploys keep the node's image.")
    llama_image: str | None = _key(IMAGE, "A published image for the first deploy to use, in place of a build.", None)
    llama_repository: str = _key(URL, "The git repository of llama.cpp.")
    llama_dockerfile: str = _key(TEXT, "The template of the Dockerfile that builds llama.cpp.")
    llama_cuda_version: str | None = _key(shaped(r"\d+\.\d+\.\d+", "a version such as 12.4.1"), "The CUDA version to build with. Default: chosen by the card and the driver.", None)
    llama_web_ui: bool = _key(BOOLEAN, "Include llama.cpp's web UI in a build. The build then fails near its end if it cannot download the UI from Hugging Face.", False)
    llama_build_gib: float = _key(number(), "The free disk space that a build needs.")
    llama_auto_upgrade: str | None = _key(shaped(r"[A-Za-z0-9*][\w *:,./~+-]*", "a calendar expression of systemd, such as Sun 04:00"), "When the node tries the newest build by itself, as a calendar expression of systemd such as `Sun 04:00`. Default: never.", None)
    llama_auto_upgrade_max_loss: float = _key(share(), "The speed that such an upgrade may lose, such as `5%`, beyond the noise of the measurement.", 0)
    llama_docker_packages: tuple[str, ...] = _key(listing(NAME), "The packages that `provision` installs if Docker Compose does not work yet.")
    llama_adopted: str | None = _key(NAME, "The hand-built container that the first deploy takes over. `adopt` writes it.", None)
    llama_service: str = _key(shaped(r"[A-Za-z][\w.-]*", "the name of a Compose service"), "The server's service in Compose. Other containers on its network reach it by this name.", "llama-server")
    llama_dir: str = _key(FOLDER, "The stack's folder on the node.")
    llama_models_dir: str = _key(FOLDER, "The models' folder on the node. The server sees it as /models.")
    llama_extra_roles: tuple[str, ...] = _key(listing(NAME), "Roles of your own, applied to this host after the shipped ones.", ())
    llama_api_key_env: str | None = _key(VARIABLE, "The environment variable that holds the API key.", None)
    llama_api_key_command: tuple[str, ...] = _key(words(), "A command that prints the API key.", ())
    llama_hf_token_env: str | None = _key(VARIABLE, "The environment variable that holds a Hugging Face token. Default: HF_TOKEN, if it is set.", None)
    llama_hf_token_command: tuple[str, ...] = _key(words(), "A command that prints the Hugging Face token.", ())
    llama_hf_endpoint: str | None = _key(URL, "The model hub. Default: HF_ENDPOINT, or Hugging Face.", None)
    llama_probe: ProbeStyle = _key(choice(*get_args(ProbeStyle)), "What a probe asks: `question` or `exact-ok`. Healthy small and thinking models fail `exact-ok`.")
    llama_floor_share: float = _key(share(), "A server counts as slow below this share of its baseline speed.")
    llama_stall_seconds: float = _key(seconds(1), "Seconds that a load or a request may show no progress.")
    llama_drain_seconds: float = _key(seconds(), "Seconds that a change waits for running requests.")
    llama_hold_seconds: float = _key(seconds(), "Seconds that a new request may wait for a change or a restart. 0 turns holding off.", 900)
    llama_postboot_delay: float = _key(seconds(), "Seconds after the start at boot at which the speed is checked again.")
    llama_postboot_always_restart: bool = _key(BOOLEAN, "Restart the server after every boot, slow or not.")
    llama_memlock: bool = _key(BOOLEAN, "Lift the limits on locked memory of Docker and of the container, and pass `--mlock`.", False)
    llama_pod_gpu_resource: str | None = _key(shaped(r"[a-z0-9.-]+/[\w.-]+", "a name such as gpu.intel.com/xe"), "On Kubernetes: the card's name at its device plugin. Default: the usual one for `llama_gpu`.", None)
    llama_pod_runtime_class: str | None = _key(shaped(r"[a-z0-9.-]*", "the name of a runtime class"), "On Kubernetes: the pod's runtime class, or `''` for none. Default: `nvidia` for that kind of card.", None)
    llama_log_size: str = _key(any_case(shaped(r"\d+[kmg]", "a size such as 10m")), "The size at which Docker rotates the server's log.")
    llama_log_files: int = _key(whole(1), "How many of those log files Docker keeps.")

    watchdog_interval: int = _key(whole(1), "Seconds between the watchdog's passes.")
    watchdog_probe_interval: float = _key(seconds(), "Seconds of idleness after which the watchdog probes the model anyway.")
    watchdog_restart_budget: int = _key(whole(), "How many restarts the watchdog may make before it gives up.")
    watchdog_budget_window: float = _key(seconds(), "Seconds with no fault after which the restart budget is full again.")
    watchdog_probe_after_traffic: bool | None = _key(BOOLEAN, "Probe the model after traffic. Default: yes, unless a probe may evict a cached prompt.", None)
    watchdog_runaway_tokens: int = _key(whole(1), "A running answer of this many tokens is a sign of a fault.")
    watchdog_observe_only: bool = _key(BOOLEAN, "Alert, and record what would have been restarted, but restart nothing.")
    watchdog_restart_docker: bool = _key(BOOLEAN, "Let the watchdog restart Docker if only that can help. This stops the node's other containers too.")
    watchdog_webhook_url: str | None = _key(TEXT, "The address that alerts are posted to.", None)
    watchdog_webhook_url_env: str | None = _key(VARIABLE, "The environment variable that holds the webhook's address.", None)
    watchdog_webhook_url_command: tuple[str, ...] = _key(words(), "A command that prints the webhook's address.", ())
    watchdog_webhook_format: WebhookFormat = _key(choice(*get_args(WebhookFormat)), "`json`, `ntfy`, `discord`, `slack` or `gotify`.")
    watchdog_alert_command: tuple[str, ...] = _key(words(), "A command that the node runs for each alert.", ())
    watchdog_heartbeat_url: str | None = _key(TEXT, "An address that the node fetches at each pass, so that a monitor notices when it stops.", None)
    watchdog_heartbeat_url_env: str | None = _key(VARIABLE, "The environment variable that holds the heartbeat's address.", None)
    watchdog_heartbeat_url_command: tuple[str, ...] = _key(words(), "A command that prints the heartbeat's address.", ())
    watchdog_metrics_file: str | None = _key(shaped(r"(/[^/\x00-\x1f]+)+\.prom", "an absolute path that ends in .prom"), "The file for Prometheus's textfile collector; `null` for none.")
    watchdog_engine: EngineName | None = _key(choice(*get_args(EngineName)), "`llama-server`, `ollama`, `model-runner` or `localai`: watch a server that you run, and deploy none.", None)
    watchdog_engine_url: str | None = _key(URL, "The engine's address, as the node sees it. Default: its usual port on the node's loopback.", None)
    watchdog_models: tuple[str, ...] = _key(words(shaped(r"[!-~]+", "a list of model names")), "The engine's chat models. No other model is probed or unloaded. Not needed for `llama-server`.", ())
    watchdog_restart_command: tuple[str, ...] = _key(words(), "The command that restarts the engine. Default: `systemctl restart` of `llama-server` or `ollama`, or `docker restart` of `docker-model-runner` or `local-ai`.", ())
    watchdog_check_gpu: bool = _key(BOOLEAN, "Require that the engine is on this node's GPU.")
    watchdog_longest_request: float = _key(seconds(1), "Seconds that a request to the engine may keep a probe waiting. A longer wait counts as a hang.")
# fmt: on


def _schema(key: Field[Any]) -> core.TypedDictField:
    schema = key.metadata["schema"]
    schema = core.nullable_schema(schema) if type(None) in get_args(key.type) else schema
    return core.typed_dict_field(schema, required=key.default is MISSING)


KEYS = {key.name: key for key in fields(Settings)}
SCHEMA = core.typed_dict_schema({name: _schema(key) for name, key in KEYS.items()})
_VALIDATOR = SchemaValidator(SCHEMA)


def description(key: str) -> str:
    return str(KEYS[key].metadata["description"])


_TEXT_KEYS = {key.name for key in fields(Settings) if key.type in (str, str | None)}


def validate(variables: Located) -> Settings:
    """Check a host's variables, and refuse with every mistake at once.

    Other people's keys are ignored.
    """
    refuse_if_any(mistakes(variables).values())
    try:
        settings = Settings(**_VALIDATOR.validate_python(_as_written(variables)))
    except ValidationError as error:  # a role's defaults lack a key
        key = str(error.errors()[0]["loc"][0])
        raise refusal(variables.place, f"{key} is missing", description(key)) from None
    refuse_if_any(_engine_mistakes(settings, variables))
    return settings


def mistakes(variables: Located) -> dict[str, Problem]:
    """Return the mistake in each key that has one."""
    found = {
        key: Problem(variables.where(key), f"{key} is not an inventory key", _alternative(key))
        for key in variables
        if key not in KEYS and _is_meant_for_us(key.lower())
    }
    try:
        _VALIDATOR.validate_python(_as_written(variables))
    except ValidationError as error:
        for mistake in (it for it in error.errors() if it["type"] != "missing"):
            key, cause = str(mistake["loc"][0]), _reworded(mistake["msg"])
            found[key] = Problem(variables.where(key), f"{key} {cause}", description(key))
    return found | dict(_smart_quotes(variables))


def is_always_read(key: str, is_node: bool) -> bool:
    """Return whether a mistake in a key stops every task. Other roles may use a key that does not."""
    if key == "ansible_connection":
        return False
    if key not in KEYS or key.startswith("ansible_") or key in _READ_ON_EVERY_HOST:
        return True
    return is_node and (key in ("lxc_host", "lxc_vmid") or key.startswith(("llama_", "watchdog_")))


def _is_meant_for_us(key: str) -> bool:
    """Return whether an unknown key is a mistake, and not another role's key."""
    is_typo = len(key) > len("lxc_id") and typo_of(key, KEYS)  # short keys are all alike
    return key.startswith("llama_") or (key.startswith(OURS) and bool(is_typo))


def _as_written(variables: Located) -> dict[str, Any]:
    spellings = variables.spellings.items()
    return {**variables, **{key: text for key, text in spellings if key in _TEXT_KEYS}}


def mistake_in(key: str, value: object) -> str:
    """Say what is wrong with one key's value. Return an empty string if nothing is."""
    try:
        SchemaValidator(_schema(KEYS[key])["schema"]).validate_python(value)
    except ValidationError as error:
        return _reworded(error.errors()[0]["msg"])
    return ""


def _reworded(message: str) -> str:
    """Turn a message of pydantic's into the end of a sentence about a key."""
    message = message.removeprefix("Value error, ").replace("Input should", "must")
    return message.replace("a valid tuple", "a list").replace("Tuple should", "must")


def _smart_quotes(variables: Located) -> Iterator[tuple[str, Problem]]:
    """Find typographic quotes, which YAML reads as part of the text."""
    for key, value in variables.items():
        if key.strip(SMART_QUOTES) in KEYS:
            for text in (key, *(value if isinstance(value, list) else [value])):
                if isinstance(text, str) and text.startswith(tuple(SMART_QUOTES)):
                    cause = f"{text[0]} is a typographic quote"
                    yield key, Problem(variables.where(key), cause, "Use a plain ' or \".")


def _engine_mistakes(settings: Settings, variables: Located) -> Iterator[Problem]:
    if settings.watchdog_engine not in (None, "llama-server") and not settings.watchdog_models:
        hint = "List its chat models in watchdog_models."
        yield Problem(
            variables.where("watchdog_engine"), "no model is named for the watchdog to probe", hint
        )
    given = {
        "watchdog_engine_url": settings.watchdog_engine_url,
        "watchdog_models": settings.watchdog_models,
        "watchdog_restart_command": settings.watchdog_restart_command,
        "watchdog_check_gpu": not settings.watchdog_check_gpu,
    }
    for key in filter(given.get, () if settings.watchdog_engine else given):
        cause = f"{key} is only for a server of another engine"
        yield Problem(variables.where(key), cause, "Set watchdog_engine too, or remove it.")


def _alternative(key: str) -> str:
    if key in ("llama_api_key", "llama_hf_token"):
        return f"Keep secrets out of the inventory: use {key}_env or {key}_command."
    return f"{did_you_mean(key.lower(), KEYS)}docs/reference.md lists the keys."
