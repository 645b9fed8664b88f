"""Each setting of a hand-built service is kept, or is named."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from llamaops.agent.adopt import comparison, own_file
from llamaops.agent.gpu.nvidia.kind import Nvidia
from llamaops.agent.stack.project import Project
from llamaops.agent.stack.release_files import compose_file
from llamaops.agent.state.releases import Image
from llamaops.config import for_agent, scaffold
from tests.sim import compose_model
from tests.support import write
from tests.unit.test_inventory import BASE, load

WORDS = st.text("abc: #'\"{-\u00e9", min_size=1, max_size=6)
GPU = {"driver": "nvidia", "capabilities": ["gpu"]}
SETTINGS = {
    "container_name": st.just("mine"),
    "restart": st.sampled_from(["always", "on-failure", "unless-stopped"]),
    "build": st.just({"context": "/src"}),
    "tty": st.just(True),
    "init": st.just(True),
    "user": WORDS,
    "x-unheard-of": WORDS,
    "cap_add": st.lists(st.sampled_from(["IPC_LOCK", "SYS_NICE"]), min_size=1, unique=True),
    "labels": st.dictionaries(st.sampled_from(["traefik.enable", "on", "1"]), WORDS, min_size=1),
    "ulimits": st.just({"memlock": -1}),
    "ports": st.lists(st.sampled_from(["1:8080", "127.0.0.1:2:8080"]), min_size=1, unique=True),
    "networks": st.sampled_from([["outer"], {"default": {"aliases": ["a"]}, "outer": None}]),
    "devices": st.lists(
        st.sampled_from(["/dev/nvidia0", "/dev/nvidia-modeset"]), min_size=1, unique=True
    ),
    "volumes": st.lists(
        st.sampled_from(["./models:/models", "data:/data", "/srv:/models/more:ro", "./t:/t:ro"]),
        min_size=1,
        unique=True,
    ),
    "environment": st.dictionaries(
        st.sampled_from(["CUDA_VISIBLE_DEVICES", "TZ", "A_TOKEN"]), WORDS
    ),
    "deploy": st.sampled_from([{"count": "all"}, {"count": 1}, {"device_ids": ["1"]}]).map(
        lambda cards: {"resources": {"reservations": {"devices": [GPU | cards]}}}
    ),
    "logging": st.just({"driver": "json-file", "options": {"max-size": "1g"}}),
    "depends_on": st.just({"ui": {"condition": "service_started"}}),
}
SERVICES = st.fixed_dictionaries({"image": st.just("any")}, optional=SETTINGS)


def holds(new, old):
    if isinstance(old, dict):
        return all(key in (new or {}) and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return all(any(holds(item, it) for item in new if type(item) is type(it)) for it in old)
    return old is None or new == old


@pytest.mark.full
@given(server=SERVICES, neighbour=SERVICES, on_the_host=st.booleans())
def test_each_setting_is_kept_or_named(tmp_path_factory, server, neighbour, on_the_host):
    neighbour.pop("depends_on", None)
    if on_the_host and not server.keys() & {"ports", "networks"}:
        server["network_mode"] = "host"
    document = {"services": {"llm": server, "ui": neighbour}, "volumes": {"data": None}}
    document["networks"] = {"outer": {"external": True}}
    before = Project(
        compose_model.resolve(json.dumps(document, ensure_ascii=False), {}, "/opt/ai", None), "llm"
    )
    mounts = before.mounts(tmp_path_factory.getbasetemp())
    name = server.get("container_name", "ai-llm-1")
    made = own_file.make(before, name, "/opt/ai", "/opt/ai/models", mounts, {"ui"}, Nvidia())

    folder = tmp_path_factory.getbasetemp() / "own-file"
    write(folder / "compose/one.yaml", scaffold.adopted_compose(made.document, "here"))
    node = load(folder, f"{BASE}      llama_service: llm\n      llama_models_dir: /opt/ai/models\n")
    text = compose_file(for_agent.desired_stack(node.nodes["one"]).template, Image("any"))
    secrets = {f"/opt/ai/secrets.d/{key}.env": values for key, values in made.secrets.items()}
    private = {f"/opt/ai/secrets.d/{key}": yaml.dump(it) for key, it in made.private.items()}
    resolved = compose_model.resolve(
        text, {}, "/opt/ai", lambda it: secrets.get(it, {}), read=private.get
    )
    after = Project(resolved, "llm")

    assert after.effective("ui")[:2] == before.effective("ui")[:2]
    assert after.neighbours == before.neighbours
    assert "A_TOKEN" not in yaml.dump(made.document)
    named, listed = (
        " ".join(made.changes),
        " ".join(comparison.differences(before, after, "llm")["llm"]),
    )
    for key, value in before.server.items():
        if key != "image" and not holds(after.server.get(key), value):
            assert key.replace("volumes", "the mount at") in named
            assert f"- {key}" in listed
    if "deploy" in server:  # a second request would add to the cards
        assert after.server["deploy"] == before.server["deploy"]
    if server.get("deploy") and "all" not in json.dumps(server["deploy"]):
        assert after.server.get("devices") == before.server.get("devices")
