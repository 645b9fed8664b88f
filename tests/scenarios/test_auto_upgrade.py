"""Unattended upgrades."""

import pytest

from tests.sim.docker import Image

NAME, TIMER = "acme/server:cuda", "/etc/systemd/system/llama-auto-upgrade.timer"
UNIT = "llama-auto-upgrade.service"


@pytest.fixture
def node(world):
    publish(world)
    world.deploy(llama_image=NAME, llama_auto_upgrade="daily")
    return world


def publish(world, **faults):
    world.node.docker.registry[NAME] = image = Image(**faults)
    return image


def begin_an_upgrade(world):
    world.inbox.requests.clear()
    world.node("systemctl", "start", "--no-block", UNIT)


def upgrade(world, *, has_begun=False):
    """Returns the alerts that it sent."""
    if not has_begun:
        begin_an_upgrade(world)
    world.wait_until(lambda: world.node.systemd.unit(UNIT).active == "inactive", 5 * 3600)
    world.wait(40)
    return [(it["verdict"], it["message"]) for it in world.inbox.alerts]


@pytest.mark.full
def test_on_its_schedule_a_good_build_is_kept_and_a_rollback_is_respected(node, inv):
    old, new = node.server.container.image, publish(node)
    node.jump_wall_clock(86400 - node.wall_clock % 86400 - 60)
    node.node("systemctl", "restart", "llama-auto-upgrade.timer")
    node.await_alert("upgrade")
    (alert,) = node.inbox.alerts
    assert (alert["verdict"], node.server.container.image) == ("upgraded", new)
    assert f"generation {node.engine.model.speed:.1f} -> " in alert["message"]
    assert "was kept" in inv("status").out
    assert inv.json("deploy")["changed"] == 0

    inv("rollback")
    assert (upgrade(node), node.server.container.image) == ([], old)


@pytest.mark.full
@pytest.mark.parametrize(
    ("faults", "said"),
    [
        ({"slowness": 1.08}, "tok/s (-7%, slower)"),
        ({"answers_garbage": True}, "failed the gate as garbage"),
        ({"entrypoint": ("sh", "-c", "test -e /nothing")}, "does not run llama-server"),
    ],
    ids=["slower", "garbage", "no server"],
)
def test_a_worse_build_is_rejected_once_and_removed(node, faults, said):
    old, new = node.server.container.image, publish(node, **faults)
    ((verdict, message),) = upgrade(node)
    assert (verdict, node.server.container.image) == ("upgrade rejected", old)
    assert said in message

    server, history = node.server, node.history
    assert (upgrade(node), node.server, node.history) == ([], server, history)
    assert new not in node.node.docker.images
    newer = publish(node)
    assert (upgrade(node)[0][0], node.server.container.image) == ("upgraded", newer)


@pytest.mark.full
def test_a_node_that_builds_follows_the_newest_tag(world, inv):
    world.deploy(llama_image=None, llama_ref="b8646", llama_auto_upgrade="daily")
    assert upgrade(world)[0][0] == "upgraded"
    assert (inv.json("status")["image"][:5], len(world.node.docker.builds)) == ("b9222", 2)
    assert (upgrade(world), len(world.node.docker.builds)) == ([], 2)


@pytest.mark.full
def test_it_waits_for_idleness_and_holds_no_lock_meanwhile(node, inv):
    new, client = publish(node), node.client(tokens=200, times=8, pause=100)
    begin_an_upgrade(node)
    node.wait(400)
    assert inv.json("status", code=None)["locked_by"] is None
    client.wait()
    assert (len(client.answers), node.server.container.image is new) == (8, False)
    assert upgrade(node, has_begun=True)[0][0] == "upgraded"


@pytest.mark.full
def test_a_client_that_comes_while_the_old_build_is_timed_puts_the_upgrade_off(node):
    old, new, server = node.server.container.image, publish(node), node.server
    begin_an_upgrade(node)
    node.wait(60)
    node.wait_until(lambda: "Assignment" in node.engine.questions[-1])
    assert not node.node.rules, "nobody is held meanwhile"
    client = node.client(tokens=1500)
    assert [verdict for verdict, _ in upgrade(node, has_begun=True)] == ["upgrade put off"]
    assert (node.server, node.server.container.image, client.wait().failures) == (server, old, [])

    clients = []  # one that comes later waits for the new build
    node.at_each_start(lambda: clients or clients.append(node.client(tokens=1500, times=3)))
    assert (upgrade(node)[0][0], node.server.container.image) == ("upgraded", new)
    assert (len(clients[0].wait().answers), clients[0].failures) == (3, [])


@pytest.mark.parametrize("task", ["stop", "watchdog.pause"])
@pytest.mark.parametrize("after", [0, 120], ids=["before", "while it waits"])
def test_a_stop_and_a_pause_are_respected(node, inv, task, after):
    publish(node)
    if after:
        begin_an_upgrade(node)
        node.wait(after)
    inv(task)
    server = node.server
    assert (upgrade(node, has_begun=after), node.server) == ([], server)


@pytest.mark.full
def test_an_obstacle_is_told_once(node):
    new = publish(node)
    node.disk.free = 2**30
    ((verdict, message),) = upgrade(node)
    assert (verdict, "too little free space" in message, upgrade(node)) == (
        "upgrade put off",
        True,
        [],
    )
    node.disk.free = 2**36
    assert (upgrade(node)[0][0], node.server.container.image) == ("upgraded", new)


@pytest.mark.full
def test_a_profile_that_was_rolled_back_stays_so(node, inv):
    inv.profile("small", "CTX=1024")
    inv("deploy")
    inv("rollback")
    publish(node)
    assert upgrade(node)[0][0] == "upgraded"
    inv("deploy")
    assert node.context == 2048


def test_a_bad_schedule_changes_nothing_and_none_removes_the_timer(node, inv):
    before = node.files()
    inv.node["llama_auto_upgrade"] = "nightly"
    assert "nightly is not a calendar expression" in inv("deploy", code=2).err
    assert node.files() == before

    del inv.node["llama_auto_upgrade"]
    inv("deploy")
    assert not node.disk.glob("/etc/systemd/**/llama-auto-upgrade*")
    assert node.node.systemd.unit("llama-auto-upgrade.timer").active == "inactive"
    assert inv.json("deploy")["changed"] == 0


@pytest.mark.full
def test_a_build_is_held_to_the_baseline_when_the_old_server_has_lost_speed(node):
    node.engine.slowness = 1 / 0.55
    new = publish(node, slowness=1 / 0.6)
    assert [verdict for verdict, _ in upgrade(node)] == ["upgrade put off"]
    assert [verdict for verdict, _ in upgrade(node)] == ["upgrade rejected"]
    assert node.server.container.image is not new


def test_a_pull_that_fails_is_told(node):
    del node.node.docker.registry[NAME]
    ((verdict, message),) = upgrade(node)
    assert (verdict, "cannot be pulled" in message) == ("upgrade put off", True)


@pytest.mark.full
def test_a_build_that_lost_the_network_is_told_and_tried_again(world):
    world.deploy(llama_image=None, llama_ref="b8646", llama_auto_upgrade="daily")
    world.node.docker.build_error = "fatal: unable to access the repository: Could not resolve host"
    assert [verdict for verdict, _ in upgrade(world)] == ["upgrade put off"]
    world.node.docker.build_error = ""
    assert [verdict for verdict, _ in upgrade(world)] == ["upgraded"]


@pytest.mark.full
@pytest.mark.parametrize(("cuts", "last"), [(1, ["upgraded"]), (2, [])])
def test_a_power_cut_is_told_and_the_build_gets_one_more_try(node, cuts, last):
    new = publish(node)
    for told in ["upgrade put off", "upgrade rejected"][:cuts]:
        begin_an_upgrade(node)
        node.wait_until(lambda: node.engine and node.server.container.image is new)
        node.cut_power()
        node.await_alert("upgrade")
        assert node.alerts == [("upgrade", told)]
        node.wait(60)
    assert [verdict for verdict, _ in upgrade(node)] == last


def test_one_that_waits_for_quiet_is_shown_and_its_image_is_kept(node, inv):
    publish(node)
    node.client("Hello", 2, times=10**4, pause=20)
    begin_an_upgrade(node)
    node.wait(120)
    assert "waits for an idle server" in inv.json("status")["upgrades"]
    assert "image" not in inv("prune", "--check").out
