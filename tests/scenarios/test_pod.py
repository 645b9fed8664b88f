"""The probe in a Kubernetes pod, beside a server that the kubelet has started."""

from dataclasses import replace

import pytest

from llamaops.agent.pod import guard
from llamaops.agent.state import settings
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


def start(world, chat, embed=None):
    world.disk.write("/chat.gguf", chat.file())
    world.node.programs["llama-server"] = lambda _, args: llama_server(args, 9222)
    args, env = ["-m", "/chat.gguf", "-c", "2048"], {"PROFILE": "chat"}
    if embed:
        world.disk.write("/embed.gguf", replace(embed, kind="embedding", weights_mib=100).file())
        world.disk.write("/models.ini", PRESET)
        args, env = ["--models-preset", "/models.ini"], {"PROFILE": "both", "MODELS": "chat,embed"}
    env |= {"PORT": "8089"}
    return world.node.spawn("llama-server", *args, "--port", "8089", "--metrics", env=env)


def is_ready_after_a_pass(world, server):
    world.wait(10)
    node = replace(NODE, observe_only=True)
    assert Process(world.node, ["guard"], lambda: guard.guard_once(node, server.pid)).wait() == 0
    return world.disk(READY).exists()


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
