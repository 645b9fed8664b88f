"""The watchdog and the gate, on a server that people are using."""

import pytest

from tests.sim.clients import prompt_of
from tests.sim.models import Model

HEALED = [("restart", "ok")]
HYBRID = Model(is_hybrid=True, essay_tokens=300)


@pytest.mark.parametrize("model", [None, HYBRID], ids=["plain", "hybrid"])
def test_garbage_behind_a_stream_of_short_answers_is_healed(world, inv, model):
    world.deploy(model=model)
    for _ in range(2):
        world.client("Hello", 8, times=2000)
    world.wait(40)
    world.fault("garbage")
    assert world.wait_until(lambda: world.remedies) < 120
    assert world.remedies == HEALED


@pytest.mark.parametrize("pause", [5, 20, 300])
def test_garbage_is_healed_when_a_person_hangs_up_and_retries(world, pause):
    world.deploy("CTX=32K", watchdog_probe_after_traffic=False)
    world.fault("garbage")
    world.client(stream=True, timeout=3, times=100, pause=pause)
    assert world.wait_until(lambda: world.remedies) < 120
    assert world.remedies == HEALED


def test_a_probe_keeps_its_place_in_a_queue_that_outlasts_the_stall_time(world):
    world.deploy("CTX=512", Model(speed=15))
    world.fault("garbage")
    for _ in range(6):
        world.client(times=100)
    one_round = 6 * 512 / 15
    assert world.wait_until(lambda: ("began", "garbage") in world.alerts) < 120 + one_round
    world.wait_until(lambda: world.remedies)
    assert world.remedies == HEALED


@pytest.mark.full
@pytest.mark.parametrize("shares_the_cpu", [False, True])
def test_a_deep_prompt_in_large_batches_is_left_alone(world, shares_the_cpu):
    world.deploy("CTX=32K\nBATCH=8192", Model(prompt_speed=60, half_speed_depth=2048))
    hog = shares_the_cpu and world.use_the_cpu()
    assert world.chat(prompt_of(24000), 1)["timings"]["prompt_ms"] > 2_000_000
    if hog:
        hog.exit(0)
    world.wait(300)
    assert (world.remedies, world.alerts) == ([], [])


def test_a_hang_that_keeps_computing_still_ends(deployed):
    deployed.client(tokens=1000)
    deployed.wait(5)
    deployed.engine.cores_while_wedged = 1
    deployed.fault("wedge")
    assert 600 < deployed.wait_until(lambda: deployed.remedies) < 900
    assert deployed.remedies == HEALED


@pytest.mark.parametrize("slots", [1, 2])
def test_the_gate_ends_within_two_rounds_of_the_queue(deployed, inv, slots):
    inv.profile("large", f"CTX=8192\nPARALLEL={slots}")
    for _ in range(4):
        deployed.client(tokens=500, times=1000)
    started = deployed.now
    assert inv.json("switch-profile", "large", "--now")["verdict"] == "ok"
    assert deployed.now - started < 2 * (4 * 500 / 25)


def test_a_server_too_busy_to_show_its_props_is_drained(deployed, inv):
    deployed.server.api.is_overrun = True
    client = deployed.client(tokens=1400)
    deployed.wait(1)
    inv("restart")
    assert (len(client.answers), client.failures) == (1, [])


@pytest.mark.parametrize(("ubatch", "sound_up_to"), [(512, 300), (512, 512), (2048, 2048)])
def test_the_gate_asks_with_more_than_one_physical_batch(deployed, inv, ubatch, sound_up_to):
    model = deployed.publish("acme/new", Model(longest_sound_prompt=sound_up_to))
    inv.profile("new", f"{model}\nCTX=8192\nUBATCH={ubatch}")
    assert "garbage" in inv("switch-profile", "new", code=3).err


def test_status_never_shows_an_old_ok_as_current(deployed, inv):
    inv("watchdog.pause")
    deployed.fault("garbage")
    deployed.client("Hello", 8, times=30, pause=5).wait()
    assert inv.json("status", code=1)["verdict"] == "unknown"


@pytest.mark.full
def test_a_conversation_on_one_slot_of_a_hybrid_model_keeps_its_cached_prompt(world, inv):
    world.deploy("CTX=64K", HYBRID)
    turns, asked = [{"role": "user", "content": prompt_of(4000)}], len(world.engine.questions)
    pauses = [0, 3, 20, 45, 100, 400, 1500] * 2 + [0, 3, 20, 45, 100] * 2  # under two hours
    for number, pause in enumerate(pauses):
        if number % 9 == 4:  # the person stops an answer, and asks something else
            with pytest.raises(TimeoutError):
                world.chat(messages=turns, stream=True, timeout=4)
            turns[-1] = {"role": "user", "content": "Go on, but more briefly."}
            world.wait(10)
        reply = world.chat(messages=turns, tokens=2048 if number % 2 else -1)
        assert number == 0 or reply["timings"]["cache_n"] > 3990
        turns += [
            {"role": "assistant"} | reply["choices"][0]["message"],
            {"role": "user", "content": "Go on."},
        ]
        world.wait(pause)
    assert not [it for it in world.engine.questions[asked:] if "capital" in it]
    assert inv.json("status")["verdict"] == "busy"
    assert world.alerts == []
