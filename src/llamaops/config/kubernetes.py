"""A profile as Kubernetes manifests. Kubernetes does the scheduling, the rollout and the restarts."""

import re
import zlib
from dataclasses import replace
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
from llamaops.agent.state.releases import Image, Release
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


def files(node: Host, profile: str) -> dict[str, bytes]:
    """Return each file of the kustomization by its name. With no profile, take the node's first."""
    name = f"llama-{re.sub('[^a-z0-9]+', '-', node.name.lower())}"[:40].rstrip("-")
    release, agent = _release(node, profile), zlib.compress(program.source().encode(), 9)
    data = {
        f"agent.{number}": agent[start : start + PART_BYTES]
        for number, start in enumerate(range(0, len(agent), PART_BYTES))
    }
    data[pod.FILE.name] = store.dumps(_settings(node, release)).encode()
    maps = {f"{name}-{file.replace('.', '-')}": file for file in data}
    manifests = {
        "deployment.yaml": _deployment(name, _pod(name, node, release, list(maps))),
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


def _release(node: Host, name: str) -> Release:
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


def _settings(node: Host, release: Release) -> pod.PodSettings:
    """Keep the watchdog's rules, and leave out what needs the card or the node."""
    longest = node.settings.watchdog_longest_request
    engine = EngineSettings("llama-server", server.url(release.values), (), (), False, longest)
    rules = replace(for_agent.node_settings(node), engine=engine, gpu="none", devices=())
    rules = replace(rules, models_dir=MODELS_MOUNT, metrics_file="", alert_command=())
    return pod.PodSettings(rules, release, for_agent.hub_endpoint(node))


def _deployment(name: str, spec: Json) -> Json:
    labels = {"app.kubernetes.io/name": name}
    return _object("apps/v1", "Deployment", name, {
        "replicas": 1,
        "strategy": {"type": "Recreate"},  # two models do not fit on a card
        "progressDeadlineSeconds": 3600,  # the first rollout downloads the model
        "selector": {"matchLabels": dict(labels)},
        "template": {"metadata": {"labels": labels}, "spec": spec},
    })  # fmt: skip


def _pod(name: str, node: Host, release: Release, config_maps: list[str]) -> Json:
    runtime = for_agent.gpu(node).runtime_class
    fetch = _agent("fetch", _mount("models", MODELS_MOUNT))
    return {
        **({"runtimeClassName": runtime} if runtime else {}),
        "shareProcessNamespace": True,  # so that the probe sees the server load and compute
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": server.STOP_TIMEOUT,
        "initContainers": [fetch | {"env": [_secret(name, "HF_TOKEN", optional=True)]}],
        "containers": [_server(name, node, release), _agent("guard", _mount("run", store.RUNTIME))],
        "volumes": [
            {"name": "models", "persistentVolumeClaim": {"claimName": f"{name}-models"}},
            {"name": "agent", "projected": {"sources": [{"configMap": {"name": it}} for it in config_maps]}},
            {"name": "run", "emptyDir": {"medium": "Memory"}},
        ],
    }  # fmt: skip


def _server(name: str, node: Host, release: Release) -> Json:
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
    cards = for_agent.gpu(node).pod_resources()
    return {
        "name": "server",
        "image": release.image.name,
        "args": list(map(_literal, release.args)),
        "env": [
            *({"name": key, "value": _literal(value)} for key, value in values.items()),
            _secret(name, "LLAMA_API_KEY", optional=not has_key),
        ],
        "ports": [{"name": "http", "containerPort": int(values["PORT"])}],
        **({"resources": {"limits": cards}} if cards else {}),
        "volumeMounts": mounts,
        "readinessProbe": _check(IS_READY),
        "livenessProbe": _check(IS_ALIVE),
    }


def _agent(job: str, mount: Json) -> Json:
    return {
        "name": job,
        "image": PYTHON_IMAGE,
        "command": ["python3", "-IS", "-c", RUN_AGENT, f"pod-{job}"],
        "volumeMounts": [_mount("agent", pod.FILE.parent), mount],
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
