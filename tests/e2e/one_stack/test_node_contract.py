"""The same cases against the simulated node's Docker and systemd, and against the real ones."""

import json
import shlex

import pytest

from tests.support import eventually


class RealNode:
    wait_until = staticmethod(eventually)

    def __init__(self, lab):
        self.lab, self.put, self.await_the_server = lab, lab.node.put, lab.await_the_server

    def __call__(self, *argv):
        return self.lab.node(shlex.join(argv), check=False)

    def crash_the_server(self):
        self.lab.node("lab-fault crash")


class SimulatedNode:
    def __init__(self, world):
        self.world, self.put, self.wait_until = world, world.disk.write, world.wait_until

    def __call__(self, *argv):
        return self.world.node.run(*argv).out

    def crash_the_server(self):
        self.world.fault("crash")

    def await_the_server(self):
        self.wait_until(lambda: self.world.engine)


@pytest.fixture(params=["simulated", "real"])
def node(request):
    if request.param == "real":
        return RealNode(request.getfixturevalue("serving"))
    return SimulatedNode(request.getfixturevalue("deployed"))


def container(node):
    return json.loads(node("docker", "inspect", "llama-server"))[0]


def test_docker_restarts_a_server_that_crashed_and_not_one_that_was_stopped(node):
    first = container(node)
    node.crash_the_server()
    node.wait_until(lambda: container(node)["State"]["StartedAt"] != first["State"]["StartedAt"])
    node.await_the_server()
    assert (container(node)["Id"], container(node)["RestartCount"]) == (
        first["Id"],
        first["RestartCount"] + 1,
    )

    node("docker", "stop", "llama-server")
    state = container(node)["State"]
    assert (state["Running"], state["Status"], state["ExitCode"]) == (False, "exited", 0)
    node("docker", "start", "llama-server")
    node.await_the_server()
    assert container(node)["RestartCount"] == 0


def test_a_units_state(node):
    def state():
        shown = node("systemctl", "show", "--property=UnitFileState,ActiveState", "own.service")
        values = dict(line.split("=") for line in shown.split())
        return [values["UnitFileState"], values["ActiveState"]]

    service = "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart={}\n"
    install = "[Install]\nWantedBy=multi-user.target\n"
    node.put("/etc/systemd/system/own.service", service.format("test -e /root/go") + install)
    node("systemctl", "daemon-reload")
    assert state() == ["disabled", "inactive"]
    node("systemctl", "enable", "--now", "own.service")
    assert state() == ["enabled", "failed"]
    node.put("/root/go", "")
    node("systemctl", "start", "own.service")
    assert state() == ["enabled", "active"]
    node("systemctl", "disable", "--now", "own.service")
    assert state() == ["disabled", "inactive"]
