"""Troubles that last although the model answers. Each is one alert, with the cause and a next step."""

from signal import SIGKILL

import pytest

from tests.sim import network
from tests.sim.clients import prompt_of
from tests.sim.scheduler import scheduler
from tests.sim.world import URL

GIB = 2**30


def die_in_long_prompts(world):
    def arm():
        engine, submit = world.engine, world.engine.submit

        def deadly(request):
            submit(request)
            if len(request.prompt) > 5000:
                scheduler.later(12, lambda: engine.process.signal(SIGKILL))

        engine.submit = deadly

    world.at_each_start(arm)
    arm()


@pytest.mark.full
def test_repeated_crashes_bring_one_alert_and_spend_no_restart(shipped, inv):
    die_in_long_prompts(shipped)
    shipped.client(prompt_of(9000), times=350, pause=1).wait()
    shipped.wait(100)
    (alert,) = shipped.inbox.alerts
    assert (alert["verdict"], shipped.remedies) == ("crashes", [])
    assert "status 137" in alert["reason"]
    assert "tokens into a prompt" in alert["reason"]
    assert "prompt processing" in alert["message"]
    assert "status 137" in inv("status").out + inv("doctor", code=1).out
    assert inv.json("watchdog.status")["restarts_left"] == 3


def test_the_alert_ends_after_an_hour_with_no_crash(world):
    world.deploy(watchdog_interval=300)
    world.wait(310)
    for _ in range(5):
        world.fault("crash")
        world.wait(200)
    assert world.await_alert("ended") > 3000
    assert world.alerts == [("began", "crashes"), ("ended", "ok")]


def test_errors_in_a_row_bring_one_alert_that_holds_no_clients_text(deployed, inv):
    for _ in range(40):
        body = {"messages": [{"content": "my diary"}]}
        assert network.send(f"{URL}/v1/chat/completions", body).getresponse().status == 500
        deployed.wait(5)
    assert (deployed.alerts, deployed.remedies) == ([("began", "errors")], [])
    assert "diary" not in str(deployed.inbox.alerts)
    assert "status 500" in inv.json("status")["warnings"][0]["text"]


@pytest.mark.parametrize("into_swap", [False, True])
def test_a_server_whose_memory_grows_is_restarted_before_the_limit(deployed, into_swap):
    server, user = deployed.server, deployed.client(tokens=200, times=10**4, pause=20)
    server.memory = 17 * GIB
    while server.is_alive:
        assert server.memory + server.swapped < deployed.node.memory
        server.swapped += GIB // 4 * into_swap
        server.memory += GIB // 4 * (not into_swap)
        deployed.wait(30)
    deployed.wait(60)
    assert (deployed.alerts, deployed.remedies) == ([("began", "memory")], [("restart", "ok")])
    assert user.failures == []


def test_a_model_that_a_router_loads_is_no_growth(world):
    world.deploy_a_router("MODELS=embed,small\nMODELS_MAX=1")
    world.wait(400)
    world.chat("Hello", 1, model="small")
    world.router.models["small"].child.memory = 23 * GIB
    world.wait(400)
    assert (world.alerts, world.remedies) == ([], [])


def test_crashes_of_unknown_age_bring_no_alert(deployed):
    deployed.server.container.restarts = 7
    deployed.disk.remove("/run/llamaops/crashes.json")
    deployed.wait(100)
    assert deployed.alerts == []


def test_a_server_that_fills_the_memory_and_then_grows_no_more_is_left_alone(deployed):
    deployed.at_each_start(lambda: setattr(deployed.server, "memory", 23 * GIB))
    deployed.inv("restart")
    deployed.wait(600)
    assert (deployed.alerts, deployed.remedies) == ([], [])


@pytest.mark.full
@pytest.mark.parametrize("is_cured", [True, False])
def test_a_lasting_loss_of_speed_gets_one_restart_and_an_alert_if_it_stays(world, inv, is_cured):
    world.deploy(watchdog_interval=300)
    world.engine.slowness = 1 / 0.55
    world.server.container.image.slowness = 1 if is_cured else 1 / 0.55
    assert "at 55% of its usual speed" in inv.json("health")["reason"]
    assert world.wait_until(lambda: world.remedies, 7200)
    world.wait(3 * 3600)
    assert world.remedies == [("restart", "ok")]
    assert world.alerts == ([] if is_cured else [("began", "speed")])


@pytest.mark.full
def test_a_release_that_was_verified_at_a_lower_speed_is_no_loss(world, inv):
    world.deploy(watchdog_interval=300)
    world.server.container.image.slowness = 1 / 0.6
    inv.profile("small", "CTX=4096")
    inv("deploy")
    world.wait(3 * 3600)
    assert (world.alerts, world.remedies) == ([], [])


@pytest.mark.full
def test_a_sign_that_returns_after_each_probe_is_one_incident(world):
    world.deploy("CTX=32K", watchdog_runaway_tokens=30_000, watchdog_probe_interval=600)
    user = world.client(tokens=2500, ignore_eos=True, times=10**4, pause=240)
    world.engine.model = type("OneLine", (type(world.engine.model),), {"answer": on_one_line})()
    world.wait(3600)
    assert world.alerts == [("began", "suspect")]
    user.stop()
    world.await_alert("ended")
    assert (world.alerts, world.remedies) == ([("began", "suspect"), ("ended", "ok")], [])


def on_one_line(model, question, image=None, *, endless):
    tokens = super(type(model), model).answer(question, endless=endless)
    return ((token.strip("\n"), is_reasoning) for token, is_reasoning in tokens)


def test_an_alert_says_since_when_answers_may_have_been_bad(deployed):
    deployed.wait(580)
    deployed.fault("garbage")
    deployed.chat("Hello", 2)
    deployed.await_alert("ended")
    began, ended = deployed.inbox.alerts
    assert "UTC, 10 min" in began["message"]
    assert "may have been bad for 10 min" in ended["message"]
