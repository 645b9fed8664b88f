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
