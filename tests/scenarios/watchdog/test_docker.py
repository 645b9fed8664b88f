"""When Docker itself is at fault, and when it is only silent. Each holds for a router too."""

from signal import SIGKILL, SIGSTOP

import pytest


@pytest.fixture(params=["", "small"], ids=["one model", "a router"])
def model(request):
    return request.param


@pytest.fixture
def deploy(world, model):
    return world.deploy_a_router if model else world.deploy


@pytest.fixture
def deployed(world, deploy):
    deploy()
    return world


def take_the_card_from_new_containers(world, model):
    world.node.docker.loses_the_card = world.server.container.has_lost_the_card = True
    world.fault("cpu-fallback", model)


def restarts(world):
    """A router's model is reloaded first, which cannot help here."""
    assert ("reload", "ok") not in world.remedies
    return [it for it in world.remedies if it[0] != "reload"]


def test_docker_is_restarted_only_when_a_restart_leaves_the_server_off_the_card(
    deployed, inv, model
):
    take_the_card_from_new_containers(deployed, model)
    deployed.await_alert("ended")
    assert restarts(deployed) == [("restart", "failed"), ("restart-docker", "ok")]
    assert deployed.alerts == [("began", "cpu-fallback"), ("ended", "ok")]
    assert inv.json("health")["verdict"] == "ok"


def test_docker_is_never_restarted_where_that_is_turned_off(world, deploy, model):
    deploy(watchdog_restart_docker=False)
    daemon = world.node.docker.daemon
    take_the_card_from_new_containers(world, model)
    world.await_alert("gave-up")
    assert len(restarts(world)) >= 3
    assert set(restarts(world)) == {("restart", "failed")}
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
