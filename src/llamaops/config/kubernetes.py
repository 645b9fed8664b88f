"""A profile as Kubernetes manifests. Kubernetes does the scheduling, the rollout and the restarts."""

import re
import zlib
from dataclasses import replace
from math import ceil
from pathlib import PurePosixPath
from typing import Any

from llamaops.agent.errors import refusal
from llamaops.agent.gpu.kind import PUBLISHED_IMAGES
from llamaops.agent.models.cache import SERVERS_CACHE
from llamaops.agent.pod import settings as pod
from llamaops.agent.profile import exposure, members
from llamaops.agent.profile.command import Dialect
from llamaops.agent.profile.types import MODELS_MOUNT
from llamaops.agent.stack import server
from llamaops.agent.state import store
from llamaops.agent.state.releases import NUMBERED_RELEASE, Image, Release
from llamaops.agent.state.settings import EngineSettings
from llamaops.config import for_agent, profiles, secrets
from llamaops.config.inventory import Host
from llamaops.config.scaffold import as_yaml
from llamaops.remote import program

Json = dict[str, Any]

PYTHON_IMAGE = "docker.io/library/python:3.13-slim"
MODELS_SIZE = "80Gi"
# kubectl apply keeps a copy of each object in an annotation, which holds 256 KiB of Base64.
PART_BYTES = 150_000
RUN_AGENT = (
    "import pathlib, zlib;"
    f" parts = sorted(pathlib.Path('{pod.FILE.parent}').glob('agent.*'));"
    " exec(zlib.decompress(b''.join(part.read_bytes() for part in parts)))"
)
# These run in the server's container. With no word from the probe, the server counts as alive.
IS_READY = f'read -r pid < {pod.READY} && test -d "/proc/$pid"'
IS_ALIVE = (
    f'test -e {pod.RESTART} && read -r pid why < {pod.RESTART} && test -d "/proc/$pid" || exit 0;'
    ' echo "$why"; exit 1'
)
# Before the server is stopped: the guard takes readiness away once the requests have ended.
AWAIT_DRAIN = f"while {IS_READY}; do sleep 1; done"
CHECKS_FOLDER = "llamaops-checks"  # in the volume


def files(node: Host, release: Release, ram: int, accept_loss: tuple[str, ...]) -> dict[str, bytes]:
    """Return each file of the kustomization by its name. `ram` is 0 if its need is not known."""
    name = f"llama-{re.sub('[^a-z0-9]+', '-', node.name.lower())}"[:40].rstrip("-")
    agent = zlib.compress(program.source().encode(), 9)
    data = {
        f"agent.{number}": agent[start : start + PART_BYTES]
        for number, start in enumerate(range(0, len(agent), PART_BYTES))
    }
    data[pod.FILE.name] = store.dumps(_settings(node, release, accept_loss)).encode()
    maps = {f"{name}-{file.replace('.', '-')}": file for file in data}
    manifests = {
        "deployment.yaml": _deployment(name, _pod(name, node, release, ram, list(maps))),
        "service.yaml": _service(name, release),
        "models.yaml": _claim(name),
    }
    manifests["kustomization.yaml"] = {
        "apiVersion": "kustomize.config.k8s.io/v1beta1",
        "kind": "Kustomization",
        "resources": list(manifests),
        "configMapGenerator": [{"name": it, "files": [file]} for it, file in maps.items()],
    }
    head = (
        "# Written by llamaops render. Make your changes in an overlay, since it is written anew.\n"
    )
    return {file: (head + as_yaml(it)).encode() for file, it in manifests.items()} | data


def release_of(node: Host, name: str) -> Release:
    """With no profile's name, take the node's first."""
    if node.settings.watchdog_engine:
        raise refusal(node.name, "runs a server that llamaops only watches", "Name another --host.")
    desired = for_agent.desired_stack(node)
    profile = profiles.named(node.folder, name or desired.first_profile)
    image = (
        node.settings.llama_image or desired.first_image.name or for_agent.named_image(node).name
    )
    if not image:
        hint = f"Set llama_image to one of {PUBLISHED_IMAGES}, or to your own in a registry."
        raise refusal(node.name, "builds its image, and Kubernetes needs a published one", hint)
    if profile.uploads:
        hint = f"Name a model on the hub, or copy the file into the volume and name it in {MODELS_MOUNT}."
        raise refusal(profile.name, "names a file with local:, which a pod cannot fetch", hint)
    if (host := profile.values["HOST"]) not in ("0.0.0.0", "::"):
        raise refusal(profile.name, f"has HOST={host}, which no Service reaches", "Remove HOST.")
    pinned = Image(image, dialect=Dialect.from_name(image))
    release = Release(profile.name, desired.profiles[profile.name], "", "", pinned)
    if not secrets.has_api_key(node):
        exposure.refuse_if_open(profile.name, host, release.flags())
    return release


def _settings(node: Host, release: Release, accept_loss: tuple[str, ...]) -> pod.PodSettings:
    """Keep the watchdog's rules, and leave out what needs the card or the node."""
    longest = node.settings.watchdog_longest_request
    engine = EngineSettings("llama-server", server.url(release.values), (), (), False, longest)
    rules = replace(for_agent.node_settings(node), engine=engine, gpu="none", devices=())
    rules = replace(rules, models_dir=MODELS_MOUNT, metrics_file="", alert_command=())
    return pod.PodSettings(rules, release, for_agent.hub_endpoint(node), accept_loss)


def _deployment(name: str, spec: Json) -> Json:
    labels = {"app.kubernetes.io/name": name}
    return _object("apps/v1", "Deployment", name, {
        "replicas": 1,
        "strategy": {"type": "Recreate"},  # two models do not fit on a card
        "progressDeadlineSeconds": 3600,  # the first rollout downloads the model
        "selector": {"matchLabels": dict(labels)},
        "template": {"metadata": {"labels": labels}, "spec": spec},
    })  # fmt: skip


def _pod(name: str, node: Host, release: Release, ram: int, config_maps: list[str]) -> Json:
    given = node.settings.llama_pod_runtime_class
    runtime = for_agent.gpu(node).runtime_class if given is None else given
    tolerated = [{"key": it, "operator": "Exists", "effect": "NoSchedule"} for it in _cards(node)]
    kept = _mount("models", pod.CHECKS.parent, subPath=CHECKS_FOLDER)
    guard = _agent("guard", _mount("run", store.RUNTIME), kept) | _before_a_stop(
        _run_agent("drain")
    )
    fetch = _agent("fetch", _mount("models", MODELS_MOUNT))
    return {
        **({"runtimeClassName": runtime} if runtime else {}),
        **({"tolerations": tolerated} if tolerated else {}),
        "shareProcessNamespace": True,  # so that the probe sees the server load and compute
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": ceil(node.settings.llama_drain_seconds) + server.STOP_TIMEOUT,
        "initContainers": [fetch | {"env": [_secret(name, "HF_TOKEN", optional=True)]}],
        "containers": [_server(name, node, release, ram), guard],
        "volumes": [
            {"name": "models", "persistentVolumeClaim": {"claimName": f"{name}-models"}},
            {"name": "agent", "projected": {"sources": [{"configMap": {"name": it}} for it in config_maps]}},
            {"name": "run", "emptyDir": {"medium": "Memory"}},
        ],
    }  # fmt: skip


def _server(name: str, node: Host, release: Release, ram: int) -> Json:
    values = for_agent.default_variables(node) | release.values
    cache = PurePosixPath(MODELS_MOUNT, SERVERS_CACHE, "none" if members.names(values) else "")
    values |= {"LLAMA_CACHE": str(cache), "LLAMA_OFFLINE": "1", "LLAMA_ARG_OFFLINE": "1"}
    has_key = secrets.has_api_key(node)
    mounts = [
        _mount("models", MODELS_MOUNT, readOnly=True),
        _mount("run", store.RUNTIME, readOnly=True),
    ]
    if (slots := values.get("SLOT_SAVE_PATH", MODELS_MOUNT)) != MODELS_MOUNT:
        mounts.append(_mount("models", slots, subPath="slots"))
    cards = _cards(node)
    return {
        "name": "server",
        "image": release.image.name,
        **({"imagePullPolicy": "Always"} if _is_moving(release.image.name) else {}),
        "args": list(map(_literal, release.args)),
        "env": [
            *({"name": key, "value": _literal(value)} for key, value in values.items()),
            _secret(name, "LLAMA_API_KEY", optional=not has_key),
        ],
        "ports": [{"name": "http", "containerPort": int(values["PORT"])}],
        "resources": {"requests": _requests(release, ram), **({"limits": cards} if cards else {})},
        "volumeMounts": mounts,
        "readinessProbe": _check(IS_READY),
        "livenessProbe": _check(IS_ALIVE),
        **_before_a_stop(["sh", "-c", AWAIT_DRAIN]),
    }


def _cards(node: Host) -> dict[str, int]:
    named = node.settings.llama_pod_gpu_resource
    return {named or usual: count for usual, count in for_agent.gpu(node).pod_resources().items()}


def _requests(release: Release, ram: int) -> Json:
    """A card does not count as a request, and a pod with none is the first to be evicted."""
    cores = max(1, *(int(it.values.get("THREADS") or 1) for it in release.members))
    return {"cpu": cores, **({"memory": f"{ceil(ram / 2**20)}Mi"} if ram else {})}


def _is_moving(image: str) -> bool:
    """The arguments suit the newest build of such a tag, and a node may hold an old one."""
    return image.startswith(PUBLISHED_IMAGES) and not re.search(
        rf"@|-(b\d+|{NUMBERED_RELEASE})$", image
    )


def _before_a_stop(command: list[str]) -> Json:
    return {"lifecycle": {"preStop": {"exec": {"command": command}}}}


def _run_agent(job: str) -> list[str]:
    return ["python3", "-IS", "-c", RUN_AGENT, f"pod-{job}"]


def _agent(job: str, *mounts: Json) -> Json:
    return {
        "name": job,
        "image": PYTHON_IMAGE,
        "command": _run_agent(job),
        "volumeMounts": [_mount("agent", pod.FILE.parent), *mounts],
    }


def _service(name: str, release: Release) -> Json:
    port = {"name": "http", "port": int(release.values["PORT"]), "targetPort": "http"}
    return _object(
        "v1", "Service", name, {"selector": {"app.kubernetes.io/name": name}, "ports": [port]}
    )


def _claim(name: str) -> Json:
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": MODELS_SIZE}}}
    return _object("v1", "PersistentVolumeClaim", f"{name}-models", spec)


def _object(version: str, kind: str, name: str, spec: Json) -> Json:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def _mount(volume: str, path: object, **options: object) -> Json:
    return {"name": volume, "mountPath": str(path), **options}


def _secret(name: str, key: str, *, optional: bool) -> Json:
    return {
        "name": key,
        "valueFrom": {"secretKeyRef": {"name": name, "key": key, "optional": optional}},
    }


def _check(script: str) -> Json:
    """A check that times out fails too, so it gets long, for a node whose cores are all busy."""
    return {"exec": {"command": ["sh", "-c", script]}, "periodSeconds": 3, "timeoutSeconds": 60}


def _literal(text: str) -> str:
    """Keep Kubernetes from expanding $(NAME)."""
    return text.replace("$", "$$")
