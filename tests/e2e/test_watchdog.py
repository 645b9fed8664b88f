"""Real faults of the real server. Each pass of the watchdog is started by the test."""

import pytest

from lab import control

RESTARTED = ("watchdog", "restart", "ok")


@pytest.fixture(scope="module")
def guarded(lab):
    control.reset()
    lab.inv.node |= {"llama_stall_seconds": 5, "watchdog_restart_budget": 9}
    lab.inv.profile("small", "BATCH=256")  # the stall time grows with it
    lab.deploy_a_watchdog_to_run()
    lab.run_the_watchdog()
    return lab


def test_a_hang_behind_a_healthy_health_is_ended(guarded):
    control.fault("wedge")
    assert guarded.get("/health") == {"status": "ok"}
    assert guarded.run_the_watchdog_until("ended") == [("began", "wedged"), ("ended", "ok")]
    assert guarded.last_remedy() == RESTARTED
    assert "wedged: " in guarded.node("journalctl -u llama-gpu-watchdog")
    assert "model loaded" in guarded.node("cat /var/lib/llamaops/incidents/*/server.log")


def test_after_a_crash_the_history_has_dockers_restart_alone(guarded):
    before, started = guarded.history(), guarded.started()
    control.fault("crash")
    guarded.node.wait_until(f"! docker inspect llama-server | grep -q {started}")
    guarded.await_the_server()
    guarded.run_the_watchdog()
    (entry,) = guarded.history()[len(before) :]
    assert (entry["who"], entry["action"]) == ("docker", "restart")
    assert "status 137" in entry["reason"]


def test_a_stack_that_was_stopped_by_hand_is_left_alone(guarded):
    for stop in ("docker stop llama-server", "cd /opt/llama && docker compose down"):
        guarded.node(stop)
        guarded.run_the_watchdog()
        guarded.run_the_watchdog()
        assert guarded.inv.json("health", code=1)["verdict"] == "stopped"
    guarded.inv("start")


def test_a_server_that_has_exited_by_itself_is_started(guarded):
    guarded.node(f"kill {guarded.container()['State']['Pid']}; docker wait llama-server")
    assert guarded.run_the_watchdog_until("ended") == [("began", "down"), ("ended", "ok")]
    assert guarded.last_remedy() == RESTARTED


def test_it_heals_on_a_full_disk(guarded):
    guarded.node(
        "cd /var/lib; cp -a llamaops /tmp/state; rm /tmp/state/reserve; "
        "mount -t tmpfs -o size=2m tmpfs llamaops; cp -a /tmp/state/. llamaops; "
        "cat /dev/zero > llamaops/filler; lab-fault cpu-fallback"
    )
    assert guarded.run_the_watchdog_until("ended") == [("began", "cpu-fallback"), ("ended", "ok")]
