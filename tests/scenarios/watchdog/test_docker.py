"""When Docker itself is at fault, and when it is only silent."""

from signal import SIGKILL, SIGSTOP


def take_the_card_from_new_containers(world):
    world.node.docker.loses_the_card = True
    world.fault("cpu-fallback")


def test_docker_is_restarted_only_when_a_restart_leaves_the_server_off_the_card(deployed):
    take_the_card_from_new_containers(deployed)
    deployed.await_alert("ended")
    assert deployed.remedies == [("restart", "failed"), ("restart-docker", "ok")]
    assert deployed.alerts == [("began", "cpu-fallback"), ("ended", "ok")]


def test_docker_is_never_restarted_where_that_is_turned_off(world):
    world.deploy(watchdog_restart_docker=False)
    daemon = world.node.docker.daemon
    take_the_card_from_new_containers(world)
    world.await_alert("gave-up")
    assert world.remedies == [("restart", "failed")] * 3
    assert world.node.docker.daemon is daemon


def test_a_server_that_outlives_a_hung_docker_is_left_running(deployed):
    server = deployed.server
    deployed.node.docker.daemon.signal(SIGSTOP)
    deployed.wait(600)
    assert (deployed.alerts, deployed.remedies) == ([("began", "unknown")], [])
    assert "Docker does not answer" in deployed.inbox.alerts[0]["reason"]
    assert deployed.server is server


def test_a_hung_docker_with_no_server_is_restarted(deployed):
    deployed.node.docker.daemon.signal(SIGSTOP)
    deployed.server.signal(SIGKILL)
    deployed.await_alert("ended")
    assert deployed.remedies == [("restart-docker", "ok")]
    assert deployed.alerts == [("began", "down"), ("ended", "ok")]


def test_a_docker_that_the_operator_stopped_stays_stopped(deployed, inv):
    deployed.node("systemctl", "stop", "docker")
    deployed.wait(300)
    assert (deployed.alerts, deployed.remedies, deployed.server) == ([], [], None)
    assert inv.json("health", code=1)["verdict"] == "stopped"
