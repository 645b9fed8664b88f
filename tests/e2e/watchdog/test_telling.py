"""Alerts, metrics, the log, and the operator's controls."""

import json

from tests.e2e.watchdog.conftest import LOG, METRICS
from tests.support import CHECKOUT

RULES = CHECKOUT / "templates/prometheus/alerts.yml"


def test_a_failed_delivery_is_retried_in_order_and_holds_up_no_cure(watchdog):
    watchdog.deploy(watchdog_alert_command=["sleep", "600"])
    watchdog.node("touch /srv/inbox.down; lab-fault cpu-fallback")
    watchdog.await_line(" ok: ")
    assert (watchdog.remedies(), watchdog.told()) == ([("restart", "ok")], [])
    watchdog.await_line("ended: ")
    assert "undelivered: the webhook failed (HTTP 503)" in watchdog.log()
    watchdog.node("rm /srv/inbox.down")
    watchdog.await_end()
    assert watchdog.told() == [("began", "cpu-fallback"), ("ended", "ok")]


def test_every_channel_is_tested_and_no_secret_is_shown(watchdog, monkeypatch):
    monkeypatch.setenv("HOOK", "http://:tk_s3cret@127.0.0.1:8001/s3cret-topic?x=s3cret")
    script = 'cat > "$0"; echo "$LLAMAOPS_TITLE" >> "$0"'
    deployed = watchdog.deploy(
        watchdog_webhook_url_env="HOOK",
        watchdog_webhook_format="ntfy",
        watchdog_alert_command=["sh", "-c", script, "/tmp/a $b; `c` %n"],
        watchdog_heartbeat_url="http://127.0.0.1:8001/s3cret-pulse",
    )
    tested = watchdog.inv("watchdog.test-alert", "--json")
    assert list(tested.json["channels"]) == ["webhook", "command", "heartbeat"]
    (posted,) = [request for request in watchdog.inbox() if request["body"]]
    assert posted["path"] == "/s3cret-topic?x=s3cret"
    assert posted["headers"]["Authorization"] == "Basic OnRrX3MzY3JldA=="
    document, title = watchdog.node("cat /tmp/a\\ *").splitlines()
    assert json.loads(document)["title"] == title == posted["headers"]["Title"] == "lxc1004: test"

    beats = len(watchdog.inbox())
    watchdog.passes(2)
    assert len(watchdog.inbox()) > beats
    watchdog.node("touch /srv/inbox.down")
    failed = watchdog.inv("watchdog.test-alert", code=1)
    assert "webhook: HTTP 503" in failed.out
    watchdog.await_line("the heartbeat fails")
    journal = watchdog.node("journalctl -u llama-gpu-watchdog; cat /etc/llamaops/node.json")
    assert "s3cret" not in deployed.text + tested.text + failed.text + watchdog.log() + journal
    assert watchdog.node("stat -c %a /etc/llamaops/secrets.json") == "600\n"


def test_a_pause_holds_it_off_and_runs_out(watchdog):
    watchdog.deploy()
    watchdog.inv("watchdog.pause")
    watchdog.lab.fault("cpu-fallback")
    watchdog.passes(3)
    assert (watchdog.told(), watchdog.remedies()) == ([], [])
    assert 3500 < watchdog.inv("watchdog.status", "--json").json["paused_for"] <= 3600
    watchdog.inv("watchdog.pause", "--for", "2s")
    watchdog.await_end()
    assert watchdog.remedies() == [("restart", "ok")]


def test_it_waits_for_whoever_holds_the_lock(watchdog):
    watchdog.deploy()
    watchdog.node("systemd-run --collect --unit=holder flock /run/llamaops/server.lock sleep 100")
    watchdog.lab.fault("cpu-fallback")
    watchdog.passes(3)
    assert watchdog.remedies() == []
    watchdog.node("systemctl stop holder")
    watchdog.await_end()


def test_observing_records_what_it_would_do_in_metrics_and_a_rotated_log(watchdog):
    watchdog.deploy(watchdog_observe_only=True)
    started = watchdog.lab.started()
    watchdog.node(f"echo old > {LOG}.1; truncate -s 2M {LOG}; lab-fault cpu-fallback")
    watchdog.await_line("observed: it would restart")
    watchdog.passes(3)
    assert watchdog.remedies() == [("would-restart", "observed")]
    assert (watchdog.told(), watchdog.lab.started()) == ([("began", "cpu-fallback")], started)
    assert watchdog.node(f"cat {LOG}.2") == "old\n"
    assert len(watchdog.log()) < 1000

    metrics = watchdog.node(f"cat {METRICS}")
    watchdog.node("promtool check metrics", metrics)
    assert 'llamaops_watchdog_verdict{verdict="cpu-fallback"} 1\n' in metrics
    assert "llamaops_watchdog_incident_open 1\n" in metrics
    used = {
        word.partition("{")[0].partition("[")[0]
        for word in RULES.read_text().replace("(", " ").split()
    }
    assert all(f"TYPE {name} " in metrics for name in used if name.startswith("llamaops_"))
    watchdog.inv("restart")
    watchdog.await_end()


def test_the_alert_rules_pass_promtool(watchdog):
    assert "6 rules found" in watchdog.node("promtool check rules", RULES.read_text())
