"""Seeded mixes of traffic, with garbage or with no fault, on the default settings."""

import random
from dataclasses import dataclass

import pytest

from tests.sim.clients import prompt_of
from tests.sim.models import Model
from tests.support import seeds

SERVERS, CASES_EACH = 20, 25
BOUND = 120  # seconds, beside the time of the requests that are ahead of the probe


@dataclass
class Habit:
    """What one client does, again and again."""

    prompt: int
    cap: int
    timeout: float | None
    stream: bool
    pause: float

    @staticmethod
    def random(dice, room):
        timeout = dice.choice([None, None, None, 3, 15])
        return Habit(
            prompt=dice.choice([10, 200, room // 2]),
            cap=dice.choice([-1, -1, 1, 8, 64, 400]),
            timeout=timeout,
            stream=bool(timeout) and dice.random() < 0.7,
            pause=dice.choice([0, 2, 20, 45, 200]),
        )

    def start(self, world, name, **options):
        options |= {"timeout": self.timeout, "stream": self.stream, "pause": self.pause}
        return world.client(name + prompt_of(self.prompt), self.cap, times=10**4, **options)


def held_up(engine, since, until):
    """The time that other requests have cost the watchdog's questions."""
    asked = [it for it in engine.requests if "wordword" not in it.question and it.ended > since]
    waited, counted_to = 0, since
    for request in asked:  # a question and the essay after it can wait side by side
        start, end = max(request.submitted, counted_to), min(request.ended, until)
        waited += max(end - start - 32 / engine.model.speed, 0)
        counted_to = max(counted_to, end)
    # One answer that fills the only slot is ahead of a probe, whenever that joins the queue.
    joined, due = min((it.submitted for it in asked), default=until), since + BOUND / 2
    holders = [it for it in engine.requests if it.launched < due < it.ended]
    is_blocked = len(engine.slots) == 1 and holders and joined > due
    return waited + (min(holders[0].ended, joined) - due if is_blocked else 0)


@pytest.mark.parametrize("seed", seeds(1, SERVERS))
def test_garbage_is_always_healed_and_a_healthy_server_is_never_restarted(world, seed):
    dice = random.Random(seed)
    slots, room = dice.choice([1, 1, 2, 4]), dice.choice([512, 2048, 8192])
    model = Model(
        speed=dice.choice([8, 25]),
        prompt_speed=dice.choice([60, 400]),
        half_speed_depth=dice.choice([2048, 8192]),
        essay_tokens=dice.choice([100, 400]),
        is_hybrid=seed % 2 == 1,
    )
    world.deploy(f"PARALLEL={slots}\nCTX={slots * room}", model, watchdog_restart_budget=99)

    for _ in range(CASES_EACH):
        habits = [Habit.random(dice, room) for _ in range(dice.choice([1, 1, 2, 3, 5]))]
        case = f"{slots} slots of {room}, {model}, {habits}"
        engine, remedies, alerts = world.engine, len(world.remedies), len(world.alerts)
        clients = [habit.start(world, f"{number:4}") for number, habit in enumerate(habits)]
        world.wait(dice.uniform(1, 100))
        assert (world.engine, world.remedies[remedies:]) == (engine, []), case
        assert {it for event, it in world.alerts[alerts:] if event == "began"} <= {"suspect"}, case

        if dice.random() < 0.5:
            world.fault("garbage")
            while not engine.first_garbage:
                world.wait(2)
            while world.engine is engine and world.now - engine.first_garbage < 4 * 3600:
                world.wait(2)
            queued = held_up(engine, engine.first_garbage, world.now)
            assert world.now - engine.first_garbage <= BOUND + queued, case
        for client in clients:
            client.stop()
        if world.engine is not engine:
            world.wait_until(lambda: world.remedies[remedies:])  # noqa: B023
            assert world.remedies[remedies:] == [("restart", "ok")], case
