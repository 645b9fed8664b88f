"""What `render --target kubernetes` writes and refuses. A real cluster runs it in tests/e2e."""

import pytest
import yaml

from llamaops.agent.profile.command import Dialect
from tests.support import free_port, inv, write

IMAGE = "llama_image: ghcr.io/ggml-org/llama.cpp:server-b9222"


@pytest.fixture
def render(tmp_path):
    def run(*settings, profile="MODEL=acme/tiny:Q4_K_M", code=0):
        lines = "".join(f"      {it}\n" for it in ("ansible_host: 127.0.0.1", *settings))
        hosts = write(
            tmp_path / "inventory/hosts.yml", f"llama_nodes:\n  hosts:\n    node:\n{lines}"
        )
        write(tmp_path / "inventory/profiles/own.env", f"{profile}\n")
        words = ["--target", "kubernetes", "--profile", "own", "--out", tmp_path / "out"]
        env = {"KEY": "hunter2", "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
        return inv("render", *words, "--inventory", hosts, code=code, env=env)

    return run


@pytest.mark.parametrize(
    ("gpu", "limits"),
    [("amd", {"amd.com/gpu": 1}), ("intel", {"gpu.intel.com/i915": 1}), ("none", None)],
)
def test_the_pod_asks_for_its_kind_of_card_and_holds_no_secret(render, tmp_path, gpu, limits):
    render(IMAGE, f"llama_gpu: {gpu}", "llama_api_key_env: KEY")
    spec = yaml.safe_load((tmp_path / "out/node/deployment.yaml").read_text())["spec"]
    server = spec["template"]["spec"]["containers"][0]
    assert spec["strategy"] == {"type": "Recreate"}
    assert server.get("resources", {}).get("limits") == limits
    assert server["env"][-1]["valueFrom"]["secretKeyRef"]["optional"] is False
    assert not any(b"hunter2" in it.read_bytes() for it in (tmp_path / "out/node").iterdir())


def test_a_cluster_can_name_its_card_and_its_runtime_and_a_number_stays_text(render, tmp_path):
    settings = ("llama_pod_gpu_resource: gpu.intel.com/xe", "llama_pod_runtime_class: ''")
    lines = "MODEL=acme/tiny:Q4_K_M\nTHREADS=3\nEXTRA_ARGS=--rope-freq-base 1e6"
    assert (
        "asks for no memory" in render(IMAGE.removesuffix("-b9222"), *settings, profile=lines).text
    )
    text = (tmp_path / "out/node/deployment.yaml").read_text()
    pod = yaml.safe_load(text)["spec"]["template"]["spec"]
    server = pod["containers"][0]
    assert server["resources"] == {"requests": {"cpu": 3}, "limits": {"gpu.intel.com/xe": 1}}
    assert (server["imagePullPolicy"], pod["tolerations"][0]["key"]) == (
        "Always",
        "gpu.intel.com/xe",
    )
    assert "runtimeClassName" not in pod
    assert "- '1e6'" in text


@pytest.mark.parametrize(
    ("setting", "profile", "said"),
    [
        ("llama_ref: b9222", "MODEL=acme/tiny:Q4_K_M", "needs a published one"),
        (IMAGE, "MODEL=acme/tiny:Q4_K_M\nHOST=127.0.0.1", "no Service reaches"),
        (IMAGE, "MODEL=local:own.gguf", "a pod cannot fetch"),
        (
            "watchdog_engine: ollama\n      watchdog_models: [tiny]",
            "MODEL=acme/tiny:Q4_K_M",
            "only watches",
        ),
    ],
)
def test_what_a_pod_cannot_run_is_refused(render, tmp_path, setting, profile, said):
    write(tmp_path / "inventory/profiles/own.gguf", "GGUF")
    assert said in render(setting, profile=profile, code=2).err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("tag", "dialect"),
    [
        ("server-b8646", Dialect(False, False)),
        ("b9222@sha256:00", Dialect(True, False)),
        ("server", Dialect(True, True)),
    ],
)
def test_the_flags_follow_the_build_number_in_the_tag(tag, dialect):
    assert Dialect.from_name(f"llama:{tag}") == dialect
