"""Guarding Ollama, Docker Model Runner and LocalAI."""

from signal import SIGKILL, SIGSTOP

import pytest

from tests.sim import clients
from tests.sim.engines import ENGINES
from tests.sim.models import Model

every_engine = pytest.mark.parametrize("engine", ENGINES, indirect=True)
ollama = pytest.mark.parametrize("engine", ["ollama"], indirect=True)


@pytest.fixture
def engine(world, inv, request):
    """It has both its models loaded, and the inventory describes it."""
    engine = ENGINES[request.param](world.node)
    engine.chat = lambda *args, **more: clients.chat(
        engine.url, *args, model=engine.chat_model, **more
    )
    for model in (engine.chat_model, engine.chat_model.replace("chat", "embed")):
        clients.chat(engine.url, "Hello", 1, model=model)
    inv.node |= {"watchdog_engine": request.param, "watchdog_models": [engine.chat_model]}
    return engine


@every_engine
def test_garbage_is_cured_by_unloading_that_model_alone(world, inv, engine):
    assert "llama-compose" not in inv("deploy").text
    assert not world.disk("/opt/llama").exists()
    assert inv.json("deploy")["changed"] == 0
    assert inv.json("probe", "--url", engine.url)["verdict"] == "ok"
    assert (
        "has no model"
        in inv.json("probe", "--url", engine.url, "--model", "tpyo", code=1)["reason"]
    )

    engine.runners["chat"].engine.answers_garbage = True
    assert inv.json("probe", "--url", engine.url, code=1)["verdict"] == "garbage"
    world.await_alert("ended")
    assert world.alerts == [("began", "garbage"), ("ended", "ok")]
    assert world.remedies == [("unload", "ok")]
    assert inv.json("health")["verdict"] == "ok"
    assert engine.loads == {"chat": 2, "embed": 1}


@pytest.mark.parametrize(
    ("engine", "reason"),
    [("model-runner", "computed nothing"), ("localai", "longer than any request")],
    indirect=["engine"],
)
def test_a_hang_that_unloading_cannot_end_is_restarted(world, inv, engine, reason):
    own = ["sh", "-c", f"touch /run/own-command && docker restart {engine.container}"]
    inv.node |= {"watchdog_restart_command": own, "watchdog_longest_request": 300}
    inv("deploy")
    engine.runners["chat"].engine.is_wedged = True
    if "longer" in reason:  # as in a hang with the GPU at full load
        engine.process.compute(1)
    with pytest.raises(TimeoutError):
        engine.chat(timeout=5)
    world.await_alert("ended")
    assert world.alerts == [("began", "wedged"), ("ended", "ok")]
    assert world.remedies == [("unload", "failed"), ("restart", "ok")]
    assert reason in world.inbox.alerts[0]["reason"]
    assert world.disk("/run/own-command").exists()


@ollama
def test_an_engine_that_is_not_as_described_is_refused(world, inv, engine):
    engine.runners["chat"].engine.leave_the_card()
    before = world.files()
    assert "cpu-fallback" in inv("deploy", code=2).err
    assert world.files() == before
    inv.node["watchdog_check_gpu"] = False
    inv("deploy")
    assert "only watches" in inv("restart", code=2).err


@pytest.mark.full
@every_engine
def test_a_long_request_and_hours_of_probes_do_no_harm(world, inv, engine):
    inv("deploy")
    assert engine.chat(tokens=4000, ignore_eos=True)["usage"]["completion_tokens"] == 4000
    world.wait(2000)
    assert (world.alerts, world.remedies, engine.loads["chat"]) == ([], [], 1)


@ollama
def test_an_unloaded_model_and_a_stopped_engine_are_left_so(world, inv, engine):
    inv("deploy")
    engine.unload("chat")
    world.wait(300)
    assert inv.json("health")["verdict"] == "asleep"
    world.node("systemctl", "stop", "ollama")
    world.wait(300)
    assert inv.json("health", code=1)["verdict"] == "stopped"
    assert (world.alerts, world.remedies, engine.loads["chat"]) == ([], [], 1)


@ollama
@pytest.mark.parametrize(("signal", "verdict"), [(SIGKILL, "down"), (SIGSTOP, "wedged")])
def test_an_engine_that_dies_or_freezes_is_restarted(world, inv, engine, signal, verdict):
    inv("deploy")
    engine.process.signal(signal)
    world.await_alert("ended")
    assert world.alerts == [("began", verdict), ("ended", "asleep")]
    assert world.remedies == [("restart", "ok")]
    engine.chat("Hello", 1)
    assert inv.json("health")["verdict"] == "ok"


@ollama
def test_a_model_that_is_mostly_on_the_cpu_brings_its_share_and_no_restart(world, inv, engine):
    inv("deploy")
    engine.gpu_share = 0.8
    assert "80% of the model on the GPU" in inv.json("health")["reason"]
    engine.gpu_share = 0.12
    world.wait(300)
    assert (world.alerts, world.remedies) == ([("began", "cpu-fallback")], [])
    assert "12% of chat is on the GPU" in world.inbox.alerts[0]["reason"]


@every_engine
def test_an_engine_that_can_load_nothing_is_not_healthy(world, inv, engine):
    inv("deploy")
    for model in list(engine.runners):
        engine.unload(model)
    engine.can_load = False
    world.node("systemctl", "stop", "llama-gpu-watchdog.timer")
    world.wait(6 * 3600)
    world.node("systemctl", "start", "llama-gpu-watchdog.timer")
    world.wait(600)
    assert world.alerts == [("began", "down"), ("gave-up", "down")]


@ollama
def test_an_ollama_whose_list_waits_for_a_load_is_loading(world, inv, engine):
    inv("deploy")
    engine.unload("chat")
    engine.load_seconds = 900
    client = clients.Client(engine.url, "Hello", 1, model="chat")
    world.wait(5)
    assert inv.json("health", code=1)["verdict"] == "loading"
    assert client.wait().answers
    world.wait(120)
    assert (world.alerts, world.remedies) == ([], [])


@pytest.mark.parametrize("engine", ["localai"], indirect=True)
def test_a_thinking_model_behind_localai_is_healthy(world, inv, engine):
    engine.runners["chat"].engine.model = Model(thinks=True)
    inv("deploy")
    world.wait(900)
    assert (world.alerts, world.remedies) == ([], [])


@pytest.mark.parametrize("engine", ["model-runner"], indirect=True)
@pytest.mark.parametrize(("client", "inventory"), [("chat", "ai/chat"), ("ai/chat:latest", "chat")])
def test_model_runner_is_guarded_however_a_name_is_spelled(world, inv, engine, client, inventory):
    engine.unload("chat")
    clients.chat(engine.url, "Hello", 1, model=client)
    inv.node["watchdog_models"] = [inventory]
    assert inv.json("deploy")["verdict"] == "ok"


@pytest.mark.parametrize("engine", ["model-runner"], indirect=True)
def test_garbage_is_found_though_the_model_is_always_in_use(world, inv, engine):
    inv("deploy")
    for _ in range(2):
        clients.Client(engine.url, tokens=200, model=engine.chat_model, times=1000)
    world.wait(100)
    engine.runners["chat"].engine.answers_garbage = True
    assert world.await_alert("began") < 180
    assert world.alerts == [("began", "garbage")]


@every_engine
def test_a_probe_from_outside_loads_unloads_and_configures_nothing(inv, engine):
    probe, runners = ("probe", "--url", engine.url), dict(engine.runners)
    for more in ((), ("--model", engine.chat_model)):
        assert inv.json(*probe, *more)["verdict"] == "ok"
    assert (engine.runners, vars(engine).get("settings")) == (runners, None)
    for model in runners:
        engine.unload(model)
    assert inv.json(*probe, "--model", engine.chat_model)["verdict"] == "asleep"
    assert engine.loads == {"chat": 1, "embed": 1}


@pytest.mark.parametrize("engine", ["model-runner"], indirect=True)
def test_a_model_that_hangs_on_its_first_request_is_found(world, inv, engine):
    inv("deploy")
    engine.unload("chat")
    world.wait(100)
    clients.Client(engine.url, tokens=4000, model=engine.chat_model)
    world.wait(10)
    engine.runners["chat"].engine.is_wedged = True
    assert world.await_alert("began") < 400


@ollama
def test_each_of_several_models_is_judged_and_healed_by_itself(world, inv, engine):
    inv.node["watchdog_models"] = ["embed", "chat"]
    assert [it["profile"] for it in inv.json("deploy")["models"]] == ["embed", "chat"]
    engine.runners["chat"].engine.answers_garbage = True
    engine.chat("Hello", 1)
    world.await_alert("ended")
    told = [(it["verdict"], it["model"]) for it in world.inbox.alerts]
    assert told == [("garbage", "chat"), ("ok", "chat")]
    assert (world.remedies, engine.loads) == ([("unload", "ok")], {"chat": 2, "embed": 1})
