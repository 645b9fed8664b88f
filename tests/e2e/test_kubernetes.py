"""The manifests on a real API server, and the probe under a real kubelet."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from lab import layout
from lab.cluster import boot, control
from tests.support import SHIPPED_PROFILES, eventually, write

APP = "deployment/llama-lxc1004"
KEY = "s3cret"
# The cluster has no pod network, and no storage class.
OVERLAY = """\
resources: [lxc1004, volume.yaml]
patches:
- target: {kind: Deployment}
  patch: '[{"op": "add", "path": "/spec/template/spec/hostNetwork", "value": true}]'
"""
VOLUME = """\
{apiVersion: v1, kind: PersistentVolume, metadata: {name: models}, spec: {
  capacity: {storage: 80Gi}, accessModes: [ReadWriteOnce],
  claimRef: {namespace: default, name: llama-lxc1004-models},
  hostPath: {path: /var/lib/models, type: DirectoryOrCreate}}}
"""


def of_the_machine():
    settings = [Path("/proc/sys", name).read_text() for name in boot.SYSCTLS]
    return (
        settings,
        list(Path("/sys/fs/cgroup").rglob(control.CGROUP)),
        Path("/var/lib/kubelet").exists(),
    )


@pytest.fixture(scope="module")
def cluster(suitable_machine, tmp_path_factory):
    before = of_the_machine()
    with control.running(tmp_path_factory.mktemp("cluster")) as running:
        assert running.run("ip", "route") == ""
        yield running
    assert of_the_machine() == before


def roll_out(cluster, operator, profile):
    folder = operator.folder / "manifests"
    operator.node |= {"llama_gpu": "none", "llama_api_key_env": "KEY", "llama_stall_seconds": 4}
    operator.node |= {"watchdog_interval": 1, "watchdog_restart_budget": 1}
    operator("render", "--target", "kubernetes", "--profile", profile, "--out", folder)
    write(folder / "kustomization.yaml", OVERLAY)
    write(folder / "volume.yaml", VOLUME)
    cluster.kubectl("apply", "--kustomize", folder)


def containers(cluster):
    """The status of each, by its name."""
    pods = json.loads(cluster.kubectl("get", "pods", "--output=json"))["items"]
    return {it["name"]: it for pod in pods for it in pod["status"].get("containerStatuses", ())}


def chat(cluster, prompt, tokens, *options, **more):
    body = {"messages": [{"role": "user", "content": prompt}], "max_tokens": tokens, **more}
    url, login = "127.0.0.1:8089/v1/chat/completions", f"Authorization: Bearer {KEY}"
    argv = [*cluster.enter, "curl", "-s", *options, "-H", login, "-d", json.dumps(body), url]
    return subprocess.run(argv, capture_output=True, text=True, timeout=120)


def test_the_api_server_accepts_every_shipped_profile(cluster, operator):
    for name in (*SHIPPED_PROFILES, "lab-small", "lab-large", "lab-embed", "lab-rerank", "lab-rag"):
        source = layout.CHECKOUT / f"inventory/profiles/{name}.env"
        write(operator.path.parent / "profiles" / source.name, source.read_text())
        operator("render", "--target", "kubernetes", "--profile", name, "--out", operator.folder)
        said = cluster.kubectl("apply", "--dry-run=server", "-k", operator.folder / "lxc1004")
        assert f"deployment.apps/{APP.partition('/')[2]} created" in said
    spec = yaml.safe_load((operator.folder / "lxc1004/deployment.yaml").read_text())["spec"]
    assert spec["template"]["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": 1}


def test_the_rollout_is_the_gate_and_the_kubelet_heals_only_a_fault(cluster, operator):
    cluster.kubectl(
        "create", "secret", "generic", "llama-lxc1004", f"--from-literal=LLAMA_API_KEY={KEY}"
    )
    operator.profile(
        "long", "CTX=131072\nMIN_TPS=1\nALIAS='$(PORT) $$'\nEXTRA_ARGS=--rope-freq-base 1e6"
    )
    roll_out(cluster, operator, "long")
    cluster.kubectl("rollout", "status", APP, "--timeout=200s")
    assert json.loads(chat(cluster, "Hello", 1).stdout)["model"] == "$(PORT) $$"

    long = chat(cluster, "Hello", -1, "--max-time", "16", stream=True, ignore_eos=True)
    assert (long.returncode, containers(cluster)["server"]["restartCount"]) == (28, 0)

    cluster.run("pkill", "-STOP", "-f", "pod-guard$")
    chat(cluster, "Hello", -1, "--max-time", "12", stream=True, ignore_eos=True)
    cluster.run("pkill", "-CONT", "-f", "pod-guard$")
    assert containers(cluster)["server"]["restartCount"] == 0

    cluster.fault("garbage")
    assert "????" in chat(cluster, "Hello", 8).stdout
    eventually(lambda: (it := containers(cluster)["server"])["restartCount"] and it["ready"])
    assert "Paris" in chat(cluster, "What is the capital of France?", 16).stdout
    assert "Liveness probe failed: garbage" in cluster.kubectl("get", "events")


def test_a_rollout_lets_an_answer_run_and_nan_weights_never_become_ready(cluster, operator):
    operator.profile("nan", f"MODEL={layout.NAN_MODEL}")
    with ThreadPoolExecutor() as pool:
        options = {"stream": True, "ignore_eos": True}
        running = pool.submit(chat, cluster, "Hello", -1, "--max-time", "30", **options)
        roll_out(cluster, operator, "nan")
        assert running.result().returncode == 28  # its own time limit ended it

    def has_given_up():
        server = containers(cluster).get("server")
        spec = cluster.kubectl("get", "pods", "--output=json")
        if not server or "lookup-nan" not in spec or "running" not in server["state"]:
            return False
        assert not server["ready"]
        return "giving up" in cluster.kubectl("logs", APP, "--container=guard")

    eventually(has_given_up, 200)
    assert cluster.kubectl("get", APP, "--output=jsonpath={.status.unavailableReplicas}") == "1"
