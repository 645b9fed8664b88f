"""Unattended upgrades against each way in which builds were reported to break."""

import random

import pytest

from tests.scenarios.test_auto_upgrade import NAME, publish, upgrade
from tests.scenarios.watchdog.test_random_traffic import Habit
from tests.sim import bugs, clients
from tests.sim.models import Model
from tests.support import seeds

PROBATION = "llama-auto-upgrade-probation.service"
DAY = 86400
# Nothing can tell the first from a model that thinks for long. The second is only reported.
KEPT = ("thinking never ends", "subtly worse")
REFUSED_BY = {
    "tools": (*bugs.BUGS[:5], "the second turn crashes"),
    "depth": (
        "out of VRAM at depth",
        "an assertion at depth",
        "slow at depth",
        "empty at depth",
        "a short prompt after a deep one crashes",
    ),
    "long-answer": ("word salad",),
    "cache": ("prompts are read again",),
    "image": ("images crash", "large images"),
    "json": ("schemas get 400", "schemas give prose", "empty until a restart"),
    "content": ("late system message", "tags in content", "all is reasoning"),
    "slots": ("answers cross",),
    "stream": ("a bad event",),
    "vectors": ("other vectors",),
}


def serve(world, profile="CTX=16384", model=None):
    publish(world)
    model = model or Model(essay_tokens=200)
    world.deploy(profile, model, llama_image=NAME, llama_auto_upgrade="daily")
    world.node("systemctl", "stop", "llama-auto-upgrade.timer")  # a test starts each run


def review(world):
    """Returns the alerts of upgrades that one review of the probation sends."""
    world.inbox.requests.clear()
    world.node("systemctl", "start", "--no-block", PROBATION)
    world.wait_until(lambda: world.node.systemd.unit(PROBATION).active == "inactive", 5 * 3600)
    world.wait(40)
    return [(it["verdict"], it["message"]) for it in world.inbox.alerts if it["event"] == "upgrade"]


def converse(world, word="", turns=16, pause=31):
    """One long conversation, with a pause after each turn."""
    text = f"{word} " + clients.prompt_of(1100)
    for _ in range(turns):
        text += " And then?"
        world.client(text).wait()
        world.wait(pause)
    world.wait(60)


@pytest.mark.parametrize(
    "bug",
    [it if it == bugs.BUGS[0] else pytest.param(it, marks=pytest.mark.full) for it in bugs.BUGS],
)
def test_a_bad_build_is_refused(world, bug):
    world.disk.write("/opt/llama/models/eyes.gguf", Model().file())
    if bug == "other vectors":
        serve(world, "KIND=embedding", Model(kind="embedding"))
    else:
        serve(world, "CTX=32768\nPARALLEL=2\nMMPROJ=/models/eyes.gguf", Model(can_think=True))
        world.chat(clients.prompt_of(bugs.DEEP + 1000), 8)
    old, new = world.server.container.image, publish(world, bug=bug)
    ((verdict, message),) = upgrade(world)
    if bug in KEPT:
        assert (verdict, world.server.container.image) == ("upgraded", new)
        return
    check = next((name for name, listed in REFUSED_BY.items() if bug in listed), None)
    assert (verdict, world.server.container.image) == ("upgrade rejected", old)
    assert (f"the check {check}" if check else "slower") in message
    assert world.remedies == []


@pytest.mark.full
def test_a_build_that_was_slow_once_is_compared_again(world):
    serve(world)
    new = publish(world, slowness=1.2)
    world.at_each_start(lambda: setattr(new, "slowness", 1))
    assert (upgrade(world)[0][0], world.server.container.image) == ("upgraded", new)
    assert [it["outcome"] for it in world.history[-2:]] == ["rolled back", "ok"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("bug", "said"),
    [
        ("rare crash", "crashes"),
        ("rare error", "errors in"),
        ("rare empty answer", "empty answers"),
        ("rare slowness", "tok/s for"),
        ("rare reading again", "read again"),
    ],
)
def test_probation_undoes_a_build_that_only_real_traffic_shows_to_be_worse(world, inv, bug, said):
    serve(world, model=Model(is_hybrid="reading" in bug, essay_tokens=40))
    converse(world, bugs.TRIGGER)
    old = world.server.container.image
    publish(world, bug=bug)
    assert upgrade(world)[0][0] == "upgraded"
    assert "is on probation for 7 days more" in inv.json("status")["upgrades"]
    inv("switch-profile", "large")
    inv("switch-profile", "small")
    world.node("systemctl", "stop", PROBATION.replace("service", "timer"))
    converse(world, bugs.TRIGGER, pause=100 if "crash" in bug else 31)

    ((verdict, message),) = review(world)
    assert (verdict, said in message, world.server.container.image) == ("upgrade undone", True, old)
    converse(world, bugs.TRIGGER)
    assert review(world) == upgrade(world) == []
    stored = world.disk.glob("/var/lib/llamaops/usage/*")
    assert stored
    assert bugs.TRIGGER not in message + "".join(map(world.disk.read, stored))


@pytest.mark.full
def test_a_build_is_not_blamed_for_what_the_old_one_does_too(world):
    serve(world)
    world.server.container.image.bug = world.engine.bug = "rare error"
    converse(world)
    new = publish(world, bug="rare error")
    upgrade(world)
    converse(world, bugs.TRIGGER)
    world.wait_until(lambda: ("upgrade", "upgrade undone") in world.alerts)  # by its timer

    world.node("systemctl", "stop", PROBATION.replace("service", "timer"))
    converse(world, bugs.TRIGGER)
    ((verdict, message),) = review(world)
    assert (verdict, "was not the cause" in message) == ("upgrade not at fault", True)
    assert (upgrade(world)[0][0], world.server.container.image) == ("upgraded", new)
    converse(world, bugs.TRIGGER)
    assert review(world) == []


@pytest.mark.full
def test_no_other_upgrade_starts_for_a_week(world, inv):
    serve(world)
    first = publish(world)
    upgrade(world)
    second = publish(world)
    world.jump_wall_clock(6 * DAY)
    assert (upgrade(world), world.server.container.image) == ([], first)
    world.jump_wall_clock(DAY - 1800)
    assert (upgrade(world)[0][0], world.server.container.image) == ("upgraded", second)

    inv("rollback", "--build")
    third = publish(world)
    assert (upgrade(world)[0][0], world.server.container.image) == ("upgraded", third)


@pytest.mark.parametrize("seed", seeds(0, 8))
def test_no_traffic_undoes_a_sound_build(world, seed):
    dice = random.Random(seed)
    slots, room = dice.choice([1, 2, 4]), dice.choice([2048, 8192])
    model = Model(
        essay_tokens=dice.choice([100, 400]), half_speed_depth=2048, is_hybrid=seed % 2 == 1
    )
    serve(world, f"PARALLEL={slots}\nCTX={slots * room}", model)
    converse(world, turns=12)
    new = publish(world)
    assert upgrade(world)[0][0] == "upgraded"
    odd = [{}, {}, {"cache_prompt": False}, {"messages": [{"content": "no role"}]}]
    for _ in range(8):
        habits = [Habit.random(dice, room) for _ in range(dice.choice([1, 2, 5]))]
        users = [
            it.start(world, f"{place:4}", **dice.choice(odd)) for place, it in enumerate(habits)
        ]
        world.wait(dice.uniform(30, 300))
        for user in users:
            user.stop()
        assert (review(world), world.server.container.image) == ([], new), habits
