"""The watchdog and a router: each model is judged and healed by itself."""

import random

import pytest

from tests.scenarios.watchdog.test_foreign_server import UNIT, describe
from tests.scenarios.watchdog.test_random_traffic import BOUND, Habit, held_up
from tests.sim import clients
from tests.sim.llama_main import llama_server
from tests.sim.models import Model
from tests.sim.world import METRICS, URL
from tests.support import seeds


def use(world, model):
    if model == "embed":
        return world.client("A cat", model=model, send=clients.embed, times=10**4, pause=5)
    return world.client(tokens=50, model=model, times=10**4, pause=5, timeout=60)


def named_alerts(world):
    return [(it["event"], it["verdict"], it["model"]) for it in world.inbox.alerts]


@pytest.mark.full
@pytest.mark.parametrize("delay", range(0, 30, 4))
def test_the_probes_of_one_model_do_not_hide_that_another_is_slow(world, delay):
    world.deploy_a_router()
    world.wait(delay)
    world.fault("slow", "small")
    for model in ("embed", "small"):
        use(world, model)
    assert world.await_alert("ended") < 900


@pytest.mark.parametrize(
    ("broken", "fault", "verdict"),
    [
        ("embed", "garbage", "garbage"),
        ("embed", "freeze", "wedged"),
        ("embed", "crash", "down"),
        ("small", "garbage", "garbage"),
        ("small", "freeze", "wedged"),
        ("small", "wedge", "wedged"),
        ("small", "slow", "slow"),
        ("small", "cpu-fallback", "cpu-fallback"),
    ],
)
def test_only_the_broken_model_is_reloaded(world, inv, broken, fault, verdict):
    world.deploy_a_router(watchdog_metrics_file=METRICS)
    other = "small" if broken == "embed" else "embed"
    engine, client = world.engine_of(other), use(world, other)
    world.fault(fault, broken)
    if fault != "crash":  # a request would load it again
        use(world, broken)
    assert world.await_alert("ended") < 900
    alerts = [it for it in named_alerts(world) if it[1] != "suspect"]
    assert alerts == [("began", verdict, broken), ("ended", "ok", broken)]
    assert world.remedies == [("reload", "ok")]
    assert (world.engine_of(other), client.failures) == (engine, [])
    assert client.answers
    world.wait(60)
    assert f'remedies_total{{model="{broken}"}} 1' in world.disk.read(METRICS)
    assert inv.json("history")["history"][-2]["profile"] == broken
    left = {name: it["restarts_left"] for name, it in inv.json("watchdog.status")["models"].items()}
    assert left[other] - left[broken] == 1


def test_the_router_is_restarted_if_a_reload_does_not_help(world):
    world.deploy_a_router()
    server = world.server
    world.router._unload = lambda _: None
    world.fault("garbage", "embed")
    use(world, "embed")
    world.await_alert("ended")
    assert world.remedies == [("reload", "failed"), ("restart", "ok")]
    assert world.server is not server
    assert world.engine_of("small")


@pytest.mark.full
def test_a_model_that_no_restart_cures_spends_its_own_budget(world, inv):
    world.deploy_a_router()
    world.server.container.image.answers_garbage = True  # from each next load on
    world.fault("garbage", "embed")
    use(world, "embed")
    world.wait_until(lambda: ("gave-up", "garbage", "embed") in named_alerts(world), 7200)
    of_embed = [it for it in world.history if it["who"] == "watchdog" and it["profile"] == "embed"]
    tried = [(it["action"], it["outcome"]) for it in of_embed if it["action"] != "incident"]
    assert tried == [("reload", "failed"), ("restart", "failed")] * 3
    assert inv.json("watchdog.status", code=1)["models"]["embed"]["restarts_left"] == 0
    assert inv.json("health", code=1)["verdict"] == "garbage"


@pytest.mark.parametrize("stop_delay", [0, 0.05, 5])
def test_a_crash_that_the_router_has_missed_is_cured_by_one_reload(world, inv, stop_delay):
    world.deploy_a_router()
    world.router.stop_delay = stop_delay
    world.fault("crash", "embed")
    world.router.models["embed"].is_stuck = True
    assert "it has no process" in inv("status", code=None).text
    world.await_alert("ended")
    assert world.remedies == [("reload", "ok")]
    assert world.engine_of("embed")


def test_a_reload_succeeds_when_a_client_loads_the_model_again_at_once(world):
    world.deploy_a_router()
    world.fault("freeze", "embed")
    world.router.models["embed"].child.on_exit.append(lambda: use(world, "embed"))
    world.await_alert("ended")
    assert world.remedies == [("reload", "ok")]


def test_a_dead_router_is_restarted_with_all_its_models(world):
    world.deploy_a_router()
    world.server.exit(0)
    world.await_alert("ended")
    assert world.remedies == [("restart", "ok")]
    assert len(world.router.loaded) == 2


@pytest.mark.full
@pytest.mark.parametrize("limit", [1, 2])
def test_looking_changes_neither_what_is_loaded_nor_what_is_evicted_next(world, inv, limit):
    world.deploy_a_router(
        f"MODELS=small,embed,rerank\nMODELS_MAX={limit}", watchdog_probe_interval=60
    )
    world.chat(tokens=5, model="small")
    clients.embed(URL, "A cat", "embed")
    before = [(it.name, it.child, it.used) for it in world.router.loaded]
    asked = len(world.engine_of("embed").requests)
    world.wait(10 * 35)
    inv("health")
    inv("status")
    assert [(it.name, it.child, it.used) for it in world.router.loaded] == before
    assert len(world.engine_of("embed").requests) > asked
    assert (world.remedies, world.alerts) == ([], [])


@pytest.mark.full
def test_clients_that_evict_each_other_cause_no_alert(world):
    world.deploy_a_router("MODELS=small,embed\nMODELS_MAX=1")
    use(world, "small")
    world.client("A cat", model="embed", send=clients.embed, times=10**4, pause=17)
    world.wait(3600)
    assert (world.remedies, world.alerts) == ([], [])


@pytest.mark.full
def test_a_sleeping_model_is_not_woken(world, inv):
    inv.profile("small", "SLEEP_IDLE_SECONDS=60")
    world.deploy_a_router()
    world.wait_until(lambda: world.engine_of("small").is_asleep)
    world.wait(3600)
    assert world.server.stdout.text.count("exiting sleeping state") == 0


def test_a_router_that_the_operator_runs_is_guarded_in_place(world, inv):
    world.disk.write("/srv/chat.gguf", Model().file())
    world.disk.write("/srv/embed.gguf", Model(kind="embedding", weights_mib=100).file())
    sections = "[small]\nm = /srv/chat.gguf\n[embed]\nm = /srv/embed.gguf\nembeddings = true\n"
    world.disk.write("/srv/models.ini", f"[*]\nload-on-startup = true\n{sections}")
    world.node.programs["llama-server"] = lambda _, args: llama_server(args, 9222)
    command = "llama-server --models-preset /srv/models.ini --port 8089 --metrics"
    world.disk.write(UNIT, f"[Service]\nExecStart={command}\n")
    world.node("systemctl", "start", "llm")
    world.wait(10)
    describe(inv)
    inv("deploy")
    engine = world.engine_of("small")
    world.fault("garbage", "embed")
    use(world, "embed")
    world.await_alert("ended")
    assert (world.remedies, world.engine_of("small")) == ([("reload", "ok")], engine)


@pytest.mark.parametrize("seed", seeds(0, 4))
def test_garbage_is_always_healed_and_a_healthy_model_is_never_reloaded(world, inv, seed):
    dice = random.Random(seed)
    names, slots, room = ("one", "two"), dice.choice([1, 2]), dice.choice([512, 2048])
    for name in names:
        model = Model(
            weights_mib=1000, essay_tokens=dice.choice([100, 400]), is_hybrid=seed % 2 == 1
        )
        lines = f"PARALLEL={slots}\nCTX={slots * room}\n{world.publish(f'acme/{name}', model)}"
        inv.profile(name, lines)
    world.deploy_a_router("MODELS=one,two,embed", watchdog_restart_budget=99)

    for _ in range(12):
        habits = [
            (Habit.random(dice, room), dice.choice(names)) for _ in range(dice.choice([1, 2, 4]))
        ]
        engines, remedies = (
            {it: world.engine_of(it) for it in (*names, "embed")},
            len(world.remedies),
        )
        users = [habit.start(world, f"{at:4}", model=it) for at, (habit, it) in enumerate(habits)]
        users.append(use(world, "embed"))
        world.wait(dice.uniform(1, 100))
        assert world.remedies[remedies:] == [], habits

        if dice.random() < 0.5:
            name = dice.choice([habits[0][1], "embed"])
            engine = engines.pop(name)
            world.fault("garbage", name)
            world.wait_until(lambda: engine.first_garbage)  # noqa: B023
            world.wait_until(lambda: not engine.process.is_alive, 4 * 3600)  # noqa: B023
            queued = held_up(engine, engine.first_garbage, world.now)
            assert world.now - engine.first_garbage <= BOUND + queued, habits
            world.wait_until(lambda: world.remedies[remedies:])  # noqa: B023
            assert world.remedies[remedies:] == [("reload", "ok")], habits
        assert {name: world.engine_of(name) for name in engines} == engines, habits
        for user in users:
            user.stop()
