"""A restart is the harm in each of these."""

import re
from dataclasses import replace

import pytest

from tests.sim import nvidia
from tests.sim.clients import prompt_of
from tests.sim.models import Model
from tests.sim.world import METRICS

STALL, INTERVAL = 120, 30


@pytest.fixture
def unharmed(world):
    """At the end, the watchdog must have restarted nothing and told of no fault."""
    yield world
    world.wait(4 * INTERVAL)
    assert world.remedies == []
    assert {verdict for _, verdict in world.alerts} <= {"suspect", "ok"}


def passes(world):
    return sum(name == "llama-gpu-watchdog.service" for name, *_ in world.node.systemd.journal)


@pytest.mark.parametrize(
    ("batch", "tokens"), [(128, 8000), (8192, 8000)], ids=["many batches", "one"]
)
def test_a_prompt_that_takes_five_times_the_stall_time(unharmed, batch, tokens):
    unharmed.deploy(f"BATCH={batch}\nCTX=16K", Model(prompt_speed=18))
    before = passes(unharmed)
    answer = unharmed.chat(prompt_of(tokens), 1)
    assert answer["timings"]["prompt_ms"] > 5000 * STALL
    assert passes(unharmed) > before


def test_a_long_answer(unharmed):
    unharmed.deploy("CTX=16K")
    before = passes(unharmed)
    assert unharmed.chat(tokens=15000, ignore_eos=True)["usage"]["completion_tokens"] == 15000
    assert passes(unharmed) > before
    assert (
        unharmed.wall_clock
        - float(re.search(r"(?m)^\w+last_pass\w+ (\d+)", unharmed.disk.read(METRICS))[1])
        < 2 * INTERVAL
    )


def test_all_slots_busy_with_a_queue(unharmed):
    unharmed.deploy("PARALLEL=2\nCTX=4096")
    before = passes(unharmed)
    clients = [unharmed.client(tokens=1000, times=3) for _ in range(6)]
    assert [len(client.wait().answers) for client in clients] == [3] * 6
    assert passes(unharmed) > before + 3


@pytest.mark.full
def test_a_silent_slow_load(unharmed):
    unharmed.deploy(model=Model(load_seconds=200))
    unharmed.fault("crash")  # Docker starts it again, and so nobody holds the lock
    unharmed.wait(300)
    verdicts = [line.split()[1] for line in unharmed.watchdog_log.splitlines()]
    assert (verdicts[0], verdicts[-1]) == ("loading:", "ok:")


def test_a_jump_of_the_wall_clock(unharmed, inv):
    unharmed.deploy("CTX=16K")
    client = unharmed.client(tokens=5000, ignore_eos=True)
    for days in (400, -800, 400.1):
        unharmed.jump_wall_clock(days * 86400)
        unharmed.wait(2 * INTERVAL)
    assert client.wait().answers

    inv("watchdog.pause", "--for", "10m")
    unharmed.jump_wall_clock(3650 * 86400)
    assert 590 < unharmed.wait_until(lambda: "resumed" in unharmed.watchdog_log) < 640


def test_a_sleeping_server_is_let_fall_asleep_and_is_not_woken(unharmed, inv):
    unharmed.deploy("EXTRA_ARGS=--sleep-idle-seconds 300", watchdog_probe_interval=60)
    unharmed.chat("Hello", 2)
    assert unharmed.wait_until(lambda: unharmed.engine.is_asleep) < 400
    unharmed.wait(1000)
    assert inv.json("health")["verdict"] == "asleep"
    assert "exiting sleeping state" not in unharmed.server.stdout.text


def test_a_thinking_model(unharmed, inv):
    unharmed.deploy(model=Model(thinks=True))
    message = unharmed.chat("What is the capital of Italy?", 20)["choices"][0]["message"]
    assert (bool(message["content"]), bool(message["reasoning_content"])) == (False, True)
    unharmed.wait(2 * INTERVAL)
    assert inv.json("health")["verdict"] == "ok"


@pytest.mark.parametrize("stop", ["stop llama-server", "compose down"])
def test_a_stack_that_was_stopped_by_hand(unharmed, inv, stop):
    unharmed.deploy()
    unharmed.in_the_stack("docker", *stop.split())
    unharmed.wait(4 * INTERVAL)
    assert inv.json("health", code=1)["verdict"] == "stopped"
    inv("start")


@pytest.mark.parametrize(
    ("profile", "model", "setting", "is_probed"),
    [
        ("", Model(), None, True),
        ("CACHE_RAM=0", Model(), None, False),
        ("", Model(is_hybrid=True), None, False),
        ("", Model(), False, False),
    ],
)
def test_a_probe_follows_traffic_only_where_the_next_turn_finds_its_prompt_cached(
    unharmed, profile, model, setting, is_probed
):
    unharmed.deploy(profile, model, watchdog_probe_after_traffic=setting)
    unharmed.engine.model = replace(model, essay_tokens=50)
    turns, questions = [{"role": "user", "content": prompt_of(1000)}], unharmed.engine.requests
    first = unharmed.chat(messages=turns)
    asked = len(questions)
    unharmed.wait(2 * INTERVAL)
    assert (len(questions) > asked) is is_probed
    asked = len(questions)
    unharmed.wait(4 * INTERVAL)
    assert len(questions) == asked, "a probe is not traffic"

    turns += [
        {"role": "assistant"} | first["choices"][0]["message"],
        {"role": "user", "content": "And?"},
    ]
    second = unharmed.chat(tokens=4, messages=turns)
    assert second["timings"]["cache_n"] >= 0.9 * second["usage"]["prompt_tokens"]


def test_a_probe_after_traffic_can_be_demanded(unharmed):
    unharmed.deploy(model=Model(is_hybrid=True), watchdog_probe_after_traffic=True)
    unharmed.chat("Hello", 2)
    unharmed.wait(2 * INTERVAL)
    assert unharmed.engine.questions[-1] != "Hello"


def test_a_wrong_api_key(deployed):
    deployed.disk.write("/opt/llama/models/keys", "unknown-to-it\n")
    deployed.disk.append("/opt/llama/.env", "EXTRA_ARGS=--api-key-file /models/keys\n")
    deployed.in_the_stack("docker", "compose", "up", "-d")
    deployed.wait(300)
    assert (deployed.alerts, deployed.remedies) == ([("began", "unauthorized")], [])


@pytest.mark.parametrize("rival", ["other processes use", "something else keeps the card"])
def test_slowness_that_another_user_explains(deployed, rival):
    if "card" in rival:
        deployed.card.others_load = 90
    else:
        deployed.use_the_cpu()
    deployed.chat("Hello", 1)
    deployed.wait(600)
    assert (deployed.alerts, deployed.remedies) == ([("began", "slow")], [])
    assert rival in deployed.inbox.alerts[0]["reason"]


def test_an_nvidia_smi_that_hangs(deployed):
    deployed.card.hangs_nvidia_smi = True
    deployed.chat("Hello", 1)
    deployed.wait(600)
    assert (deployed.alerts, deployed.remedies) == ([("began", "unknown")], [])


@pytest.mark.parametrize(
    ("fault", "reason", "fix"),
    [
        (
            lambda world: nvidia.install_libraries(world.node, "580.82.09"),
            "580.95.05, and the libraries are 580.82.09",
            "match the host's driver",
        ),
        (lambda world: world.card.fall_off_the_bus(), "GPU is lost", "Reboot the host"),
        (lambda world: world.lose_uvm_nodes(), "/dev/nvidia-uvm is an empty file", "Run deploy"),
    ],
)
def test_a_fault_below_docker_brings_one_alert_with_the_fix(deployed, fault, reason, fix):
    fault(deployed)
    deployed.wait(600)
    (alert,) = deployed.inbox.alerts
    assert (alert["verdict"], deployed.remedies) == ("gpu-lost", [])
    assert reason in alert["message"]
    assert fix in alert["message"]
