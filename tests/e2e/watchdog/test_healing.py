"""Faults that /health does not see."""

import pytest

from lab import machine
from tests.e2e.watchdog.conftest import ESSAY

HEALED = [("restart", "ok")]
REAPER = """
for turn in $(seq 20); do
    lab-fault slow-load; lab-fault crash; sleep 4
done
"""


def on_every_start(watchdog, fault, condition="true"):
    """Returns what ends it."""
    loop = f"while {condition}; do lab-fault {fault}; sleep 0.2; done"
    watchdog.node(f"systemd-run --collect --unit=again sh -c '{loop}'")
    return lambda: watchdog.node("systemctl stop again", check=False)


@pytest.mark.parametrize(
    ("fault", "verdict", "paper"),
    [
        ("garbage", "garbage", "answers.json"),
        ("wedge", "wedged", "server.log"),
        ("slow", "slow", "slots.json"),
        ("cpu-fallback", "cpu-fallback", "nvidia-smi.txt"),
    ],
)
def test_a_fault_is_named_and_healed_with_one_restart(watchdog, fault, verdict, paper):
    watchdog.deploy()
    watchdog.lab.fault(fault)
    assert watchdog.lab.get("/health") == {"status": "ok"}
    watchdog.meanwhile("Hello", 2, times=8 if fault == "slow" else 1)
    watchdog.await_end()

    assert watchdog.told() == [("began", verdict), ("ended", "ok")]
    assert watchdog.remedies() == HEALED
    assert len(watchdog.node(f"cat {watchdog.alerts()[0]['evidence']}/{paper}")) > 20
    incidents = [e["outcome"] for e in watchdog.lab.history() if e["action"] == "incident"]
    assert incidents == [verdict, "ended"]
    assert f"{verdict}: " in watchdog.node("journalctl -u llama-gpu-watchdog")
    assert watchdog.inv("health", "--json").json["verdict"] == "ok"


def test_after_a_crash_the_history_has_dockers_restart_alone(watchdog):
    watchdog.deploy()
    watchdog.lab.fault("crash")
    watchdog.await_line("a restart by Docker")
    watchdog.passes()
    (entry,) = watchdog.lab.history()
    assert (entry["who"], entry["action"]) == ("docker", "restart")
    assert "status 137" in entry["reason"]


def test_a_server_that_has_exited_is_started_and_another_guard_is_named(watchdog):
    watchdog.deploy()
    watchdog.node(f"kill {watchdog.lab.container()['State']['Pid']}")  # exits 0: Docker leaves it
    watchdog.await_end()
    assert (watchdog.told()[0], watchdog.remedies()) == (("began", "down"), HEALED)

    watchdog.node.put("/etc/cron.d/old", "*/2 * * * * root /root/old-guard.sh\n")
    watchdog.node.put("/root/old-guard.sh", "#!/bin/sh\ndocker restart llama-server\n")
    watchdog.node("sh /root/old-guard.sh")
    watchdog.await_line("a restart by someone else.*/etc/cron.d/old")
    assert watchdog.inv("watchdog.status", "--json", code=None).json["other_guards"] == [
        "/etc/cron.d/old"
    ]
    watchdog.node("rm /etc/cron.d/old /root/old-guard.sh")


def test_a_restart_runs_the_verified_release_and_loses_no_edit(watchdog):
    watchdog.deploy()
    watchdog.node("echo CTX=512 >> /opt/llama/.env; lab-fault cpu-fallback")
    watchdog.await_end()
    assert watchdog.lab.context() == 2048
    assert "CTX=512" in watchdog.node("cat /opt/llama/.env")

    watchdog.node(
        "rm /srv/inbox.jsonl; cd /opt/llama; docker compose up -d; "
        "timeout 30 sh -c 'until lab-fault cpu-fallback; do sleep 0.2; done'"  # once it has the card
    )
    watchdog.await_end()
    assert watchdog.lab.context() == 2048
    assert watchdog.node("grep -rl CTX=512 /var/lib/llamaops/backups/opt/llama")


def test_docker_is_restarted_only_when_a_restart_leaves_the_server_off_the_card(watchdog):
    watchdog.deploy()
    dockerd = watchdog.node("pidof dockerd").strip()
    on_every_start(watchdog, "cpu-fallback", f"kill -0 {dockerd}")
    watchdog.await_end()
    assert watchdog.remedies() == [("restart", "failed"), ("restart-docker", "ok")]
    assert watchdog.told() == [("began", "cpu-fallback"), ("ended", "ok")]


def test_a_fault_that_always_returns_spends_the_budget_and_alerts_once(watchdog):
    watchdog.deploy(watchdog_restart_budget=2)
    end = on_every_start(watchdog, "garbage")
    watchdog.meanwhile("Hello", 20, times=3)
    watchdog.inv("health", code=None)
    watchdog.await_line("giving up")
    end()
    started = watchdog.lab.started()
    watchdog.meanwhile("Hello", 2)
    watchdog.passes(4)
    assert [action for action, _ in watchdog.remedies()] == ["restart"] * 2
    assert watchdog.told() == [("began", "garbage"), ("gave-up", "garbage")]
    assert watchdog.lab.started() == started
    assert watchdog.inv("watchdog.status", "--json", code=1).json["restarts_left"] == 0

    watchdog.inv("watchdog.resume")
    watchdog.await_end()
    assert watchdog.inv("watchdog.status", "--json").json["restarts_left"] == 1

    watchdog.lab.pve("pct reboot 1004")
    machine.wait_for("lxc1004")
    assert watchdog.inv("watchdog.status", "--json").json["restarts_left"] == 1


def test_a_server_that_dies_in_every_load_is_down(watchdog):
    watchdog.deploy(watchdog_restart_budget=0)
    watchdog.node.put("/run/reaper", REAPER)
    watchdog.node("systemd-run --collect --unit=reaper sh /run/reaper")
    watchdog.await_line("gave-up", "/srv/inbox.jsonl")
    watchdog.node("systemctl stop reaper; docker restart -t 0 llama-server")
    assert watchdog.told() == [("gave-up", "down")]


def test_it_heals_on_a_full_disk(watchdog):
    watchdog.deploy()
    watchdog.lab.spoil()
    watchdog.node(
        "cd /var/lib; cp -a llamaops /tmp/state; rm /tmp/state/reserve; "
        "mount -t tmpfs -o size=2m tmpfs llamaops; cp -a /tmp/state/. llamaops; "
        "cat /dev/zero > llamaops/filler; lab-fault cpu-fallback"
    )
    watchdog.await_end()
    assert watchdog.told() == [("began", "cpu-fallback"), ("ended", "ok")]
    assert watchdog.inv("watchdog.status", "--json").json["restarts_left"] == 2


class TestWhereAProbeCanCostACachedPrompt:
    def deploy(self, watchdog, **settings):
        watchdog.deploy("CACHE_RAM=0", watchdog_probe_interval=1800, **settings)
        watchdog.passes(1)

    def test_answers_that_keep_ending_at_their_limit_bring_a_probe(self, watchdog):
        self.deploy(watchdog)
        watchdog.lab.fault("garbage")
        watchdog.meanwhile("Hello", 40, times=200)
        watchdog.await_line("restarting: .* garbage")
        watchdog.ended = True
        watchdog.await_end()
        assert watchdog.remedies() == HEALED

    def test_a_runaway_answer_brings_an_alert_and_then_a_probe(self, watchdog):
        self.deploy(watchdog, watchdog_runaway_tokens=100)
        watchdog.lab.fault("garbage")
        with watchdog.lab.chat("Hello", -1, stream=True):
            watchdog.await_line("suspect", "/srv/inbox.jsonl")
            assert watchdog.remedies() == []
        watchdog.await_end()
        assert watchdog.told() == [("began", "suspect"), ("began", "garbage"), ("ended", "ok")]
        assert watchdog.remedies() == HEALED

    def test_sustained_low_speed_does_too(self, watchdog):
        self.deploy(watchdog)
        watchdog.lab.fault("slow")
        with watchdog.lab.chat(ESSAY, 1000, stream=True, ignore_eos=True):
            watchdog.await_line("suspect.*tok/s", "/srv/inbox.jsonl")
        watchdog.await_end()
        assert watchdog.told() == [("began", "suspect"), ("began", "slow"), ("ended", "ok")]
        assert watchdog.remedies() == HEALED
