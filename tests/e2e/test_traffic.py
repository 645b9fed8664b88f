"""The real server with clients on it."""

import http.client
import json
import threading
from contextlib import contextmanager, suppress

import pytest

from lab import control

RESTARTED = ("watchdog", "restart", "ok")
HEALED = [("began", "garbage"), ("ended", "ok")]


@pytest.fixture(scope="module")
def guarded(lab):
    control.reset()
    lab.inv.node |= {
        "llama_stall_seconds": 5,
        "watchdog_restart_budget": 9,
        "watchdog_probe_after_traffic": False,
    }
    lab.inv.profile("small", "CTX=64K\nBATCH=64K")
    lab.deploy_a_watchdog_to_run()
    lab.run_the_watchdog()
    return lab


@contextmanager
def clients(count, request):
    def loop():
        for _ in range(10**4):
            with suppress(OSError, http.client.HTTPException):
                request()
            if done.wait(0.1):
                return

    done, threads = threading.Event(), [threading.Thread(target=loop) for _ in range(count)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()


def test_garbage_behind_short_answers_is_healed(guarded):
    control.fault("garbage")
    with clients(2, lambda: guarded.chat("Hello", 8).read()):
        guarded.node.wait_until(
            "systemctl start llama-gpu-watchdog; grep -qs garbage /srv/inbox.jsonl"
        )
    assert guarded.run_the_watchdog_until("ended") == HEALED
    assert guarded.last_remedy() == RESTARTED


def test_garbage_is_healed_when_a_person_hangs_up_and_retries(guarded):
    control.fault("garbage")
    for _ in range(2):
        with guarded.chat("Hello", -1, stream=True) as stream:
            assert any(b"?" in stream.readline() for _ in range(9))
        guarded.node.wait_until("curl -s 127.0.0.1:8089/slots | grep -q 'is_processing.:false'")
    assert guarded.run_the_watchdog_until("ended") == HEALED


def test_a_batch_that_outlasts_the_stall_time_is_left_alone(guarded):
    started = guarded.started()
    guarded.node("systemctl start llama-gpu-watchdog.timer")
    guarded.node("systemd-run --unit=stutter lab-fault throttle 0.03")
    for tokens in (4000, 8000, 16000, 32000):  # until one takes this machine long enough
        with guarded.chat(str(tokens) + "x" * tokens, 1) as reply:
            if json.load(reply)["timings"]["prompt_ms"] > 8000:
                break
    guarded.node("systemctl stop stutter llama-gpu-watchdog.timer; pkill -CONT llama-server")
    assert guarded.started() == started


def test_a_damaged_model_is_fetched_again_before_anything_stops(guarded):
    guarded.node("truncate --size=-4096 /opt/llama/models/*/blobs/*")
    assert "is cut short" in guarded.inv("doctor", "--before-reboot", code=1).out
    assert "fetching" in guarded.inv("restart").out


def test_a_deploy_that_fails_leaves_the_old_key(guarded):
    guarded.inv.node["llama_api_key_env"] = "KEY"
    guarded.inv("deploy", env={"KEY": "old"})
    guarded.inv.profile("small", "SPEC_TYPE=draft-mtp")
    guarded.inv("deploy", env={"KEY": "new"}, code=3)
    status = "curl -so /dev/null -w %{{http_code}} --oauth2-bearer {} 127.0.0.1:8089/props".format
    assert [guarded.node(status(key)) for key in ("old", "new")] == ["200", "401"]
