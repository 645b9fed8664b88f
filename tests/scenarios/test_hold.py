"""Clients that keep asking through a change wait, and meet only a verified server."""

from signal import SIGKILL

import pytest

from tests.scenarios.test_recovery import runner
from tests.sim.docker import Image
from tests.sim.models import Model


def busy_clients(world, **options):
    users = [world.client(tokens=300, stream=it, times=10**4, **options) for it in (False, True)]
    world.wait(5)
    return users


def assert_unharmed(world, users):
    """Each has had an answer since, and none was lost, cut or garbage."""
    before = [len(user.answers) for user in users]
    world.wait_until(lambda: all(len(it.answers) > n for it, n in zip(users, before, strict=True)))
    for user in users:
        user.stop()
    assert [user.failures for user in users] == [[]] * len(users)
    assert "??" not in str([user.answers for user in users])
    assert_nothing_is_held(world)


def assert_nothing_is_held(world):
    world.wait(5)
    assert world.node.rules == []
    assert [name for name in world.node.systemd.units if "hold" in name] == []


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("switch-profile other", 0),
        ("switch-profile bad", 3),
        ("upgrade --image llama:bad", 3),
        pytest.param("restart", 0, marks=pytest.mark.full),
        pytest.param("upgrade --image llama:b8646 --compare", 0, marks=pytest.mark.full),
    ],
)
def test_no_request_fails_and_none_is_answered_by_a_release_that_fails(shipped, inv, command, code):
    shipped.like_the_shipped_profile("other")
    shipped.like_the_shipped_profile("bad", has_nan=True)
    shipped.node.docker.tag(Image(answers_garbage=True), "llama:bad")
    users = busy_clients(shipped)
    began, said = shipped.now, inv(*command.split(), code=code).out
    assert "for 2 running requests; 5 min left" in said
    assert "2 requests waited, for up to" in said
    assert shipped.now - began < 900
    assert_unharmed(shipped, users)


@pytest.mark.full
def test_the_result_says_how_many_waited_and_for_how_long(shipped, inv):
    busy_clients(shipped)
    result = inv.json("restart")
    assert result["requests_waited"] == 2
    assert result["downtime"] < result["longest_wait"] < result["downtime"] + 60


def test_a_server_on_a_docker_network_and_a_router_are_held_too(world, inv):
    own = inv.path.parent / "compose/lxc1004.yaml"
    own.parent.mkdir()
    own.write_text(
        'services:\n  llama-server:\n    ports: ["8089:8089"]\n    networks: [default]\n'
    )
    world.deploy_a_router()
    users = busy_clients(world, model="small")
    inv("restart")
    assert_unharmed(world, users)


def test_the_watchdogs_restart_of_a_slow_server_loses_no_request(deployed):
    users = [deployed.client(tokens=40, stream=it, times=10**4, pause=1) for it in (False, True)]
    deployed.fault("slow")
    deployed.wait_until(lambda: deployed.remedies)
    assert deployed.remedies == [("restart", "ok")]
    assert_unharmed(deployed, users)


def test_after_a_boot_no_client_meets_the_server_before_it_is_verified(shipped):
    cure = shipped.at_each_start(
        lambda: shipped.fault("garbage") or shipped.node.init.start_thread(cure)
    )
    shipped.cut_power()
    users = busy_clients(shipped)
    assert_unharmed(shipped, users)
    assert shipped.history[-1]["who"] == "post-boot check"


@pytest.mark.parametrize("share", [0.45, 0.35])
def test_a_build_under_the_floor_is_rolled_back_though_a_client_shares_the_slots(world, inv, share):
    world.deploy("PARALLEL=4\nCTX=16K")
    world.node.docker.tag(Image(slowness=1 / share), "llama:slow")
    world.client(tokens=300, times=1000)
    assert "as slow" in inv("upgrade", "--image", "llama:slow", "--now", code=3).err


class TestWhereRequestsCannotBeHeld:
    @pytest.fixture(params=["turned off", "no iptables", "a firewall"])
    def unheld(self, world, request):
        world.deploy(llama_hold_seconds=0 if request.param == "turned off" else 900)
        if request.param == "no iptables":
            world.node.programs["iptables"] = None
        if request.param == "a firewall":
            world.node.rules.append(
                "INPUT -p tcp -m tcp --dport 8089 -m set --match-set bad src -j DROP"
            )
        world.must_say_so = request.param != "turned off"
        return world

    def test_the_change_says_so_and_an_endless_answer_does_not_hold_the_gate(self, unheld, inv):
        inv.profile("bad", "CTX=128K\n" + unheld.publish("acme/bad", Model(has_nan=True)))
        unheld.at_each_start(lambda: unheld.engine.answers_garbage and unheld.client())
        began, ran = unheld.now, inv("switch-profile", "bad", code=3)
        assert ("new requests are not held" in ran.out) == unheld.must_say_so
        assert unheld.now - began < 600
        assert unheld.context == 2048


def test_no_held_client_reaches_a_server_that_now_listens_only_on_loopback(shipped, inv):
    running = shipped.client(tokens=300)
    inv.profile("private", "HOST=127.0.0.1")
    switch = inv.start("switch-profile", "private")
    switch.await_line("running request")
    outsider = shipped.client("Hello", 2)
    switch.result()
    assert (running.wait().failures, outsider.wait().answers) == ([], [])
    assert_nothing_is_held(shipped)


def test_a_hold_ends_after_its_time(world, inv):
    world.deploy(llama_hold_seconds=20)
    inv.profile("big", world.publish("acme/big", Model(load_seconds=100)))
    switch = inv.start("switch-profile", "big")
    switch.await_line("starting")
    began, user = world.now, world.client("Hello", 2).wait()
    assert "Loading model" in str(user.failures)
    assert 10 < world.now - began < 25
    assert "llama_hold_seconds" in switch.result().out


def test_a_hold_ends_with_its_holder(shipped, inv):
    answer = shipped.client(tokens=600)
    shipped.wait(1)
    restart = inv.start("restart")
    restart.await_line("running request")
    waiting = shipped.client("Hello", 2)
    shipped.wait(1)
    runner(shipped).signal(SIGKILL)
    restart.result(2)
    assert (answer.wait().failures, waiting.wait().failures) == ([], [])
    assert_nothing_is_held(shipped)


def test_a_stop_ends_under_steady_traffic_and_clients_fail_at_once(shipped, inv):
    users = busy_clients(shipped)
    inv("stop")
    assert [len(user.answers) for user in users] == [1, 1]
    began = shipped.now
    assert shipped.client("Hello", 2).wait().failures
    assert shipped.now - began < 2
    assert_nothing_is_held(shipped)


def test_nothing_is_held_once_the_budget_is_spent(world):
    world.deploy(watchdog_restart_budget=1)
    world.at_each_start(lambda: world.fault("cpu-fallback"))
    world.fault("cpu-fallback")
    world.await_alert("gave-up")
    assert_nothing_is_held(world)


def test_uninstall_leaves_no_rule_and_no_unit(deployed, inv):
    restart = inv.start("restart")
    restart.await_line("starting")
    relayed = deployed.client(tokens=1000)
    restart.result()
    inv("uninstall", "--yes")
    assert [name for name in deployed.node.systemd.units if "hold" in name] == []
    assert (deployed.node.rules, relayed.wait().failures) == ([], [])
