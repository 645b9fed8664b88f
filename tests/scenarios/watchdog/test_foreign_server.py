"""Watching a llama-server that llamaops did not deploy."""

import pytest

from tests.sim.clients import prompt_of
from tests.sim.llama_main import llama_server
from tests.sim.models import Model
from tests.sim.world import URL

UNIT = "/etc/systemd/system/llm.service"


def run_natively(world, flags="--metrics", model=None):
    world.disk.write("/srv/own.gguf", (model or Model()).file())
    world.node.programs["llama-server"] = lambda _, args: llama_server(args, 9222)
    command = f"llama-server -m /srv/own.gguf --port 8089 -c 65536 -np 1 {flags}"
    world.disk.write(
        UNIT, f"[Service]\nExecStart={command}\n[Install]\nWantedBy=multi-user.target\n"
    )
    world.node("systemctl", "enable", "--now", "llm")
    world.wait_until(lambda: world.engine)


def describe(inv, restart="systemctl restart llm"):
    inv.node |= {"watchdog_engine": "llama-server", "watchdog_engine_url": URL}
    inv.node["watchdog_restart_command"] = restart


@pytest.mark.parametrize("flags", ["--metrics", ""])
@pytest.mark.parametrize(
    ("fault", "verdict"), [("garbage",) * 2, ("wedge", "wedged"), ("slow",) * 2]
)
def test_a_fault_is_healed(world, inv, flags, fault, verdict):
    run_natively(world, flags)
    describe(inv)
    server = world.server
    assert (inv.json("deploy")["baseline"], world.server) == (25, server)
    world.fault(fault)
    world.client(tokens=100, timeout=60)
    assert world.await_alert("ended") < 600
    assert [it for it in world.alerts if it[1] != "suspect"] == [
        ("began", verdict),
        ("ended", "ok"),
    ]
    assert world.remedies == [("restart", "ok")]


@pytest.mark.parametrize("flags", ["--metrics", ""])
def test_a_long_prompt_and_a_stop_are_left_alone(world, inv, flags):
    run_natively(world, flags, Model(prompt_speed=60))
    describe(inv)
    inv("deploy")
    started = world.now
    assert world.chat(prompt_of(30000), 10)
    assert world.now - started > 1000
    world.node("systemctl", "stop", "llm")
    world.wait(300)
    assert (world.server, world.remedies, world.alerts) == (None, [], [])
    assert inv.json("health", code=1)["verdict"] == "stopped"


def test_other_arguments_get_a_baseline_of_their_own(world, inv):
    run_natively(world)
    describe(inv)
    inv("deploy")
    world.node("systemctl", "stop", "llm")
    run_natively(world, "--metrics -t 1", Model(speed=5))
    world.node("systemctl", "daemon-reload")
    world.node("systemctl", "restart", "llm")
    world.wait(300)
    assert (inv.json("health")["baseline"], world.remedies) == (pytest.approx(5), [])


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ({"watchdog_restart_command": "systemctl restart ssh"}, "systemctl restart llm"),
        ({"watchdog_engine_url": "http://127.0.0.1:9"}, "no llama-server runs at"),
    ],
)
def test_a_wrong_description_is_refused(world, inv, setting, said):
    run_natively(world)
    describe(inv)
    inv.node |= setting
    before = world.files()
    assert said in inv("deploy", code=2).err
    assert world.files() == before
