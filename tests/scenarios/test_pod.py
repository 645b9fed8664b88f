"""The probe in a Kubernetes pod, beside a server that the kubelet has started."""

import re
from dataclasses import replace

import pytest

from llamaops.agent.pod import guard
from llamaops.agent.pod.settings import PodSettings
from llamaops.agent.state import settings
from llamaops.agent.state.releases import Image, Release
from tests.sim.llama_main import llama_server
from tests.sim.models import Model
from tests.sim.process import Process
from tests.sim.world import URL

READY = "/run/llamaops/ready"
NODE = settings.NodeSettings(
    "", "/models", (), "question", 0.6, 120, 120, 0, False, 1800, 3, 3600, gpu="none",
    engine=settings.EngineSettings("llama-server", URL, (), (), False, 600),
)  # fmt: skip
PRESET = "[*]\nload-on-startup = true\n[chat]\nm = /chat.gguf\n[embed]\nm = /embed.gguf\nembeddings = true\n"


def start(world, chat, embed=None, build=9222):
    world.disk.write("/chat.gguf", chat.file())
    world.node.programs["llama-server"] = lambda _, args: llama_server(args, build)
    args, env = ["-m", "/chat.gguf", "-c", "2048"], {"PROFILE": "chat"}
    if embed:
        world.disk.write("/embed.gguf", replace(embed, kind="embedding", weights_mib=100).file())
        world.disk.write("/models.ini", PRESET)
        args, env = ["--models-preset", "/models.ini"], {"PROFILE": "both", "MODELS": "chat,embed"}
    env |= {"PORT": "8089"}
    return world.node.spawn("llama-server", *args, "--port", "8089", "--metrics", env=env)


def is_ready_after_a_pass(world, server, image="one", accept_loss=()):
    world.wait(10)
    release = Release("chat", "", "", "", Image(image))
    given = PodSettings(replace(NODE, observe_only=True), release, "", accept_loss)
    assert Process(world.node, ["guard"], lambda: guard.guard_once(given, server.pid)).wait() == 0
    return world.disk.read(READY) == f"{server.pid}\n"


@pytest.mark.parametrize(
    ("chat", "embed", "is_ready"),
    [
        (Model(), None, True),
        (Model(), Model(), True),
        (Model(longest_sound_prompt=300), None, False),
        (Model(longest_sound_prompt=300), Model(), False),
        (Model(), Model(has_nan=True), False),
    ],
)
def test_it_is_ready_only_if_every_model_passes_the_whole_gate(world, chat, embed, is_ready):
    assert is_ready_after_a_pass(world, start(world, chat, embed)) == is_ready


def test_it_is_no_longer_ready_when_one_model_turns_to_garbage(world):
    server = start(world, Model(), Model())
    assert is_ready_after_a_pass(world, server)
    world.fault("garbage", "chat")
    world.chat("Hello", 2, model="chat")
    assert not is_ready_after_a_pass(world, server)


def test_a_rollout_that_loses_a_check_is_not_ready_until_that_is_accepted(world):
    for model, image, accepted, is_ready in [
        (Model(), "one", (), True),
        (Model(calls_tools=False), "two", (), False),
        (Model(), "one", (), True),
        (Model(calls_tools=False), "two", ("tools",), True),
    ]:
        server = start(world, model)
        assert is_ready_after_a_pass(world, server, image, accepted) == is_ready
        server.exit(0)


def test_the_pod_asks_for_the_memory_that_fit_expects(world, inv, tmp_path):
    inv("render", "--target", "kubernetes", "--out", tmp_path / "out")
    asked = re.search(r"memory: (\d+)Mi", (tmp_path / "out/lxc1004/deployment.yaml").read_text())
    ram = sum(part["ram"] for part in inv.json("fit", "small")["parts"])
    assert int(asked[1]) == pytest.approx(ram / 2**20, abs=1)


def test_an_undo_is_ready_though_it_can_do_less_and_a_tag_that_moves_is_checked_again(world):
    for calls_tools, build, is_ready in [
        (False, 9000, True),
        (True, 9222, True),
        (False, 9300, False),
        (False, 9000, True),
    ]:
        server = start(world, Model(calls_tools=calls_tools), build=build)
        assert is_ready_after_a_pass(world, server) == is_ready
        server.exit(0)
