"""Alerts, metrics, the log, and the operator's controls."""

import fcntl
import json
import sys

from tests.sim.scheduler import scheduler
from tests.sim.services import INBOX
from tests.sim.world import METRICS, WATCHDOG_LOG

HEALED = [("restart", "ok")]


def test_a_failed_delivery_is_retried_in_order_and_holds_up_no_cure(world, inv):
    world.deploy(watchdog_alert_command=["sleep", "600"])
    world.inbox.status = 503
    world.fault("cpu-fallback")
    assert world.wait_until(lambda: world.remedies) < 40
    world.wait(300)
    assert (world.remedies, world.alerts) == (HEALED, [])
    assert "undelivered: the webhook failed (HTTP 503)" in world.watchdog_log
    assert inv.json("watchdog.status")["undelivered"] == 4

    world.inbox.status = 204
    world.await_alert("ended")
    assert world.alerts == [("began", "cpu-fallback"), ("ended", "ok")]


def test_every_channel_is_tested_and_no_secret_is_shown(world, inv):
    told = []
    world.node.programs["notify"] = lambda _, args: told.append(
        (args, json.loads(sys.stdin.read())["title"], scheduler.process.env["LLAMAOPS_TITLE"])
    )
    inv.env["HOOK"] = INBOX.replace("//", "//:tk_s3cret@") + "/s3cret-topic?x=s3cret"
    deployed = world.deploy(
        watchdog_webhook_url_env="HOOK",
        watchdog_webhook_format="ntfy",
        watchdog_alert_command=["notify", "a $b; `c` %n"],
        watchdog_heartbeat_url=f"{INBOX}/s3cret-pulse",
    )
    tested = inv("watchdog.test-alert", "--json")
    assert list(tested.json["channels"]) == ["webhook", "command", "heartbeat"]
    (posted,) = [request for request in world.inbox.requests if request.body]
    assert (posted.path, posted.query) == ("/s3cret-topic", "x=s3cret")
    assert posted.request_headers["Authorization"] == "Basic OnRrX3MzY3JldA=="
    assert posted.request_headers["Title"] == "lxc1004: test"
    assert told == [(["a $b; `c` %n"], "lxc1004: test", "lxc1004: test")]

    beats = len(world.inbox.heartbeats)
    world.wait(300)
    assert len(world.inbox.heartbeats) - beats in (9, 10)

    world.inbox.status = 503
    failed = inv("watchdog.test-alert", code=1)
    assert "webhook: HTTP 503" in failed.out
    world.wait(120)
    assert world.watchdog_log.count("the heartbeat fails") == 1
    kept = world.watchdog_log + world.journals() + world.disk.read("/etc/llamaops/node.json")
    assert "s3cret" not in deployed.text + tested.text + failed.text + kept
    assert world.disk("/etc/llamaops/secrets.json").stat().st_mode & 0o777 == 0o600


def test_a_pause_holds_it_off_and_runs_out(deployed, inv):
    inv("watchdog.pause")
    deployed.fault("cpu-fallback")
    deployed.wait(600)
    assert (deployed.alerts, deployed.remedies) == ([], [])
    assert 2990 < inv.json("watchdog.status")["paused_for"] <= 3000

    inv("watchdog.pause", "--for", "2m")
    assert 120 < deployed.wait_until(lambda: deployed.remedies) < 160
    assert deployed.remedies == HEALED


def test_a_pause_lasts_through_a_reboot(deployed, inv):
    inv("watchdog.pause")
    deployed.wait(600)
    deployed.cut_power()
    assert 2900 < inv.json("watchdog.status")["paused_for"] <= 3000


def test_it_waits_for_whoever_holds_the_lock(deployed):
    with deployed.disk("/run/llamaops/server.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        deployed.fault("cpu-fallback")
        deployed.wait(300)
        assert (deployed.alerts, deployed.remedies) == ([], [])
    deployed.await_alert("ended")
    assert deployed.remedies == HEALED


def test_observing_records_what_it_would_do_in_metrics_and_a_rotated_log(world, inv):
    world.deploy(watchdog_observe_only=True)
    server = world.server
    world.disk.write(f"{WATCHDOG_LOG}.1", "old\n")
    world.disk.write(WATCHDOG_LOG, "x" * 2**21)
    world.fault("cpu-fallback")
    world.wait(300)
    assert world.remedies == [("would-restart", "observed")]
    assert (world.alerts, world.server) == ([("began", "cpu-fallback")], server)
    assert world.disk.read(f"{WATCHDOG_LOG}.2") == "old\n"
    assert len(world.watchdog_log) < 1000

    metrics = world.disk.read(METRICS)
    assert 'llamaops_watchdog_verdict{verdict="cpu-fallback"} 1\n' in metrics
    assert "llamaops_watchdog_incident_open 1\n" in metrics

    inv("restart")
    world.await_alert("ended")
    world.wait(1)
    assert "llamaops_watchdog_incident_open 0\n" in world.disk.read(METRICS)
