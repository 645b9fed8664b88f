"""Docker hangs in the middle of a change. Most of this journey is waiting for its timeouts."""

from lab import control


def test_it_is_restarted_with_one_alert_and_the_old_release_serves(lab):
    control.reset()
    lab.deploy_a_watchdog_to_run()
    lab.node.put("/etc/systemd/system/docker.service.d/short.conf", "[Service]\nTimeoutStopSec=2\n")
    lab.node("systemctl daemon-reload")
    switch = lab.inv.start("switch-profile", "large")
    lab.node.wait_until("pgrep -f '[-]c 8192 .*no-mmproj$' && pkill -STOP -f 'agent.* [c]hange '")
    lab.node("pkill -STOP dockerd; pkill -KILL -f 'agent.* [c]hange '; pkill -KILL llama-server")
    assert switch.wait() == 4
    lab.node("systemctl start llama-gpu-watchdog.timer")
    lab.node.wait_until("test -s /srv/inbox.jsonl")
    assert lab.run_the_watchdog_until("ended") == [("began", "down"), ("ended", "ok")]
    assert lab.last_remedy() == ("watchdog", "restart-docker", "ok")
    assert [entry["outcome"] for entry in lab.history()].count("interrupted") == 1
    assert lab.context() == 2048
