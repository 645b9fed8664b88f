"""A restart is the harm in each of these."""

import pytest

from tests.e2e.watchdog.conftest import ESSAY, LOG
from tests.support import eventually, start_inv

# ChatML, with the model's turn opened in a thought that it never closes.
THINKER = """\
{%- for m in messages %}<|im_start|>{{ m.role }}
{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
<think>{% endif %}"""
FAKETIME = "/usr/lib/x86_64-linux-gnu/faketime/libfaketime.so.1"


def words(count):
    return " ".join(f"w{number % 10}" for number in range(count // 2))


@pytest.fixture
def unharmed(watchdog):
    """The watchdog; at the end, it must have restarted nothing and told of no fault."""
    yield watchdog
    assert watchdog.remedies() == []
    assert {verdict for _, verdict in watchdog.told()} <= {"suspect", "ok"}


@pytest.mark.parametrize("batch", [32, 2048], ids=["many batches", "one batch"])
def test_a_prompt_that_takes_five_times_the_stall_time(unharmed, batch):
    stall = 3 if batch == 32 else 1
    unharmed.deploy(f"BATCH={batch}\nCTX=8192", llama_stall_seconds=stall)
    for tokens in (2000, 4000, 8000):  # machines differ in speed
        answer = unharmed.chat(words(tokens), 1, cache_prompt=False)
        if answer["timings"]["prompt_ms"] > 5000 * stall:
            break
    assert answer["timings"]["prompt_ms"] > 5000 * stall


def test_a_long_answer_and_all_slots_busy_with_a_queue(unharmed):
    unharmed.deploy("PARALLEL=2\nCTX=4096", llama_stall_seconds=4)
    assert unharmed.chat(ESSAY, 800, ignore_eos=True)["usage"]["completion_tokens"] == 800
    clients = [unharmed.pool.submit(unharmed.chat, ESSAY, 200, ignore_eos=True) for _ in range(6)]
    assert [client.result()["usage"]["completion_tokens"] for client in clients] == [200] * 6
    unharmed.passes(2)


def test_a_slow_download(unharmed):
    unharmed.deploy()
    model = unharmed.lab.publish("lab/Trickle-GGUF")
    unharmed.node("echo 400000 > /srv/hub/lab/Trickle-GGUF/.rate")
    unharmed.inv.profile("trickle", model)
    started = unharmed.lab.started()
    switch = start_inv("switch-profile", "trickle", "--inventory", unharmed.inv.save())
    eventually(lambda: unharmed.node("find /opt/llama/models -path '*Trickle*' -type f"))
    unharmed.passes(6)
    assert unharmed.lab.started() == started
    unharmed.inv("cancel")
    switch.communicate(timeout=60)


def test_a_silent_slow_load(unharmed):
    unharmed.deploy("BATCH=32")
    unharmed.lab.fault("slow-load")
    unharmed.lab.fault("crash")  # Docker starts it again, and so nobody holds the lock
    unharmed.await_line("loading: ")
    unharmed.await_line(" ok: ")


def test_a_jump_of_the_wall_clock(unharmed):
    """The lab shares the machine's clock, so only the watchdog is shown the jumps."""
    unharmed.deploy()
    drop_in = "/run/systemd/system/llama-gpu-watchdog.service.d/clock.conf"
    fake = "FAKETIME_TIMESTAMP_FILE=/run/clock FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1"
    unharmed.node.put(drop_in, f"[Service]\nEnvironment=LD_PRELOAD={FAKETIME} {fake}\n")
    unharmed.node("echo +0 > /run/clock; systemctl daemon-reload")
    client = unharmed.pool.submit(unharmed.chat, ESSAY, 500, ignore_eos=True)
    for jump in ("+400d", "-400d", "+2h"):
        unharmed.node(f"echo {jump} > /run/clock")
        unharmed.passes(1)
    assert client.result()["usage"]["completion_tokens"] == 500
    unharmed.node("echo +10y > /run/clock")
    unharmed.inv("watchdog.pause", "--for", "5s")
    unharmed.await_line("resumed")
    assert int(unharmed.node(f"grep resumed {LOG}")[:4]) > int(unharmed.node("date +%Y")) + 5
    unharmed.node(f"rm {drop_in}; systemctl daemon-reload")


def test_a_sleeping_server_is_let_fall_asleep_and_is_not_woken(unharmed):
    unharmed.deploy("EXTRA_ARGS=--sleep-idle-seconds 6", watchdog_probe_interval=1)
    unharmed.chat("Hello", 2)
    eventually(lambda: unharmed.lab.get("/props")["is_sleeping"])
    wakings = "docker logs llama-server 2>&1 | grep -c 'exiting sleeping state'"
    before = unharmed.node(wakings, check=False)
    unharmed.passes(3)
    assert unharmed.inv("health", "--json").json["verdict"] == "asleep"
    assert unharmed.node(wakings, check=False) == before


def test_a_thinking_model(unharmed):
    unharmed.node.put("/opt/llama/models/thinker.jinja", THINKER)
    unharmed.deploy("EXTRA_ARGS=--chat-template-file /models/thinker.jinja")
    message = unharmed.chat("What is the capital of Italy?", 20)["choices"][0]["message"]
    assert not message["content"]
    assert message["reasoning_content"]
    unharmed.passes(3)
    assert unharmed.inv("health", "--json").json["verdict"] == "ok"


def test_a_stopped_stack(unharmed):
    unharmed.deploy()
    for stop in ("docker stop llama-server", "cd /opt/llama && docker compose down"):
        unharmed.node(stop)
        unharmed.passes(2)
        assert unharmed.inv("health", "--json", code=1).json["verdict"] == "stopped"
    unharmed.inv("start")
    unharmed.inv("stop")
    unharmed.passes(2)
    assert not unharmed.lab.container()["State"]["Running"]
    unharmed.inv("start")


@pytest.mark.parametrize(("profile", "probed"), [("", True), ("CACHE_RAM=0", False)])
def test_a_users_next_turn_finds_its_prompt_cached(unharmed, profile, probed):
    unharmed.deploy(profile)
    unharmed.passes(1)
    turn = [{"role": "user", "content": f"{words(1000)}\nWhat comes next?"}]
    first = unharmed.chat("", 4, messages=turn)
    unharmed.passes(3)
    slot = unharmed.lab.get("/slots")[0]
    assert (slot["params"]["n_predict"] != 4) is probed
    task = slot["id_task"]
    unharmed.passes(2)
    assert unharmed.lab.get("/slots")[0]["id_task"] == task, "a probe is not traffic"

    turn += [first["choices"][0]["message"], {"role": "user", "content": "And then?"}]
    second = unharmed.chat("", 4, messages=turn)
    assert second["timings"]["cache_n"] >= 0.9 * second["usage"]["prompt_tokens"]


def test_a_wrong_api_key(watchdog):
    watchdog.deploy()
    watchdog.node(
        "cd /opt/llama; echo unknown-to-it > models/keys; "
        "echo 'EXTRA_ARGS=--api-key-file /models/keys' >> .env; docker compose up -d"
    )
    watchdog.await_line("unauthorized", "/srv/inbox.jsonl")
    watchdog.passes()
    assert (watchdog.told(), watchdog.remedies()) == ([("began", "unauthorized")], [])


def test_slowness_that_another_user_of_the_cpu_explains(watchdog):
    watchdog.deploy()
    hogs = "for core in $(seq $(nproc)); do timeout 140 sha1sum /dev/zero & done; wait"
    watchdog.node(f"systemd-run --collect --unit=hog sh -c '{hogs}'; lab-fault slow")
    watchdog.meanwhile("Hello", 1)
    watchdog.await_line("slow", "/srv/inbox.jsonl")
    watchdog.node("systemctl stop llama-gpu-watchdog.timer hog; docker restart -t 0 llama-server")
    assert (watchdog.told(), watchdog.remedies()) == ([("began", "slow")], [])
    assert "other processes use" in watchdog.alerts()[0]["reason"]


@pytest.mark.parametrize(
    ("fault", "reason", "fix"),
    [
        ("driver-mismatch", "580.95.05, and the libraries are 580.82.09", "module's version"),
        ("gpu-off-bus", "GPU is lost", "Reboot the host"),
        ("uvm-missing", "/dev/nvidia-uvm is an empty file", "Run deploy"),
    ],
)
def test_a_fault_below_docker_brings_one_alert_with_the_fix(watchdog, fault, reason, fix):
    watchdog.deploy()
    watchdog.lab.spoil()
    watchdog.lab.fault(fault)
    watchdog.await_line("gpu-lost", "/srv/inbox.jsonl")
    watchdog.passes(4)
    (alert,) = watchdog.alerts()
    assert reason in alert["message"]
    assert fix in alert["message"]
    assert watchdog.remedies() == []
