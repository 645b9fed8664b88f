"""`stop`, `start`, `status` and `logs`."""

from signal import SIGINT


def test_stop_lasts_until_start(deployed, inv):
    inv("stop")
    deployed.cut_power()
    deployed.wait(300)
    assert (deployed.server, deployed.alerts) == (None, [])
    assert inv.json("status", code=1)["verdict"] == "stopped"
    assert inv.json("deploy")["changed"] == 0

    assert inv.json("start")["release"] == 1
    server, status = deployed.server, inv.json("status")
    assert (status["verdict"], status["profile"], status["release"]) == ("ok", "small", 1)
    assert all(status[it] for it in ("tokens_per_second", "vram_used_mib", "ram_bytes", "uptime"))
    assert inv.json("start")["release"] == 1
    assert deployed.server is server


def test_a_start_by_hand_ends_a_stop(deployed, inv):
    inv("stop")
    deployed.in_the_stack("docker", "compose", "up", "-d")
    deployed.wait(60)
    deployed.fault("cpu-fallback")
    deployed.await_alert("ended")
    assert deployed.remedies == [("restart", "ok")]


def test_following_the_log_ends_with_the_server_or_at_ctrl_c(deployed, inv):
    first, second = (inv.start("logs", "--follow", "--tail", "999") for _ in range(2))
    first.await_line("model loaded")
    first.signal(SIGINT)
    first.result()
    inv("stop")
    assert "cleaning up before exit" in second.result().out
    deployed.wait(30)
    assert not deployed.node.find("logs")


def test_a_stop_for_a_while_ends_by_itself_even_after_a_reboot(deployed, inv):
    inv("stop", "--for", "30m")
    deployed.wait(600)
    deployed.cut_power()
    deployed.wait(600)
    assert "for 30 min, until about" in inv.json("status", code=1)["reason"]
    assert 550 < deployed.wait_until(lambda: deployed.remedies) < 700
    assert (deployed.remedies, deployed.alerts) == ([("start", "ok")], [])
    assert inv.json("status")["verdict"] == "ok"


def test_a_later_stop_or_start_replaces_the_time(deployed, inv):
    inv("stop", "--for", "1m")
    inv("stop")
    deployed.wait(200)
    assert deployed.server is None
    inv("stop", "--for", "2m")
    inv("start")
    server = deployed.server
    deployed.wait(200)
    assert (deployed.server, deployed.remedies) == (server, [])


def test_a_card_that_is_not_given_back_gets_an_alert(deployed, inv):
    inv("stop", "--for", "1m")
    deployed.lose_uvm_nodes()
    deployed.wait_until(lambda: deployed.alerts, 600)
    assert deployed.alerts[0][1] == "gpu-lost"


def test_a_stop_for_a_while_needs_the_watchdog(deployed, inv):
    deployed.node("systemctl", "stop", "llama-gpu-watchdog.timer")
    assert "Run deploy" in inv("stop", "--for", "1h", code=2).err
    assert deployed.server
