"""No answer can hide a fault, and no sound answer is ended."""

import pytest

from tests.sim.models import Model
from tests.sim.world import STATE

HEALED = [("restart", "ok")]


@pytest.mark.full
@pytest.mark.parametrize(
    ("sound_for", "others", "can_end_sockets"), [(0.3, 0, True), (60, 2, True), (60, 0, False)]
)
def test_garbage_inside_a_streamed_answer_is_healed_within_five_minutes(
    shipped, sound_for, others, can_end_sockets
):
    shipped.node.can_end_sockets = can_end_sockets
    for _ in range(1 + others):
        shipped.client(stream=True, ignore_eos=True, times=100)
    shipped.wait(sound_for)
    shipped.fault("garbage")
    assert shipped.wait_until(lambda: shipped.remedies) < 300
    assert shipped.remedies == HEALED
    assert "word1" not in str(
        shipped.disk.contents(STATE, "/run/llamaops/lookout.json", "/var/log")
    )


@pytest.mark.full
def test_a_sound_streamed_answer_of_40000_tokens_is_left_alone(shipped):
    long = shipped.client(tokens=40_000, stream=True, ignore_eos=True)
    shipped.wait(1)
    waiting = shipped.client("Hello", 2)
    assert long.wait().answers[0]["usage"]["completion_tokens"] == 40_000
    assert (waiting.wait().failures, shipped.alerts, shipped.remedies) == ([], [], [])


def test_an_unstreamed_answer_is_ended_past_the_limit_and_meanwhile_each_command_shows_the_suspicion(
    world, inv
):
    world.like_the_shipped_profile("small")
    inv.node["watchdog_runaway_tokens"] = 4000
    inv("deploy")
    world.fault("garbage")
    world.client()
    world.await_alert("began")
    for command in ("status", "health", "doctor"):
        assert "a fault is suspected" in inv(command, code=1).text
    assert world.wait_until(lambda: world.remedies) < 4000 / 20
    assert world.remedies == HEALED


def test_an_answer_that_loops_on_a_healthy_server_is_ended_and_nothing_is_restarted(shipped):
    class Looping(Model):
        def answer(self, question, image=None, *, endless):
            return (
                iter(lambda: (" again", False), None)
                if endless
                else super().answer(question, endless=False)
            )

    shipped.engine.model = Looping(**vars(shipped.engine.model))
    assert shipped.client(stream=True, ignore_eos=True).wait().failures
    shipped.wait(120)
    assert (shipped.alerts, shipped.remedies) == ([("began", "suspect")], [])


@pytest.mark.parametrize(
    ("said", "seconds"), [("", 1800), pytest.param("Bread is good", 8400, marks=pytest.mark.full)]
)
def test_wrong_answers_that_end_normally_are_found(shipped, said, seconds):
    class Wrong(Model):
        def answer(self, *_, **__):
            words = [said, *(f" and{number}\n" for number in range(700 if said else 0))]
            return ((word, False) for word in words)

    shipped.wait(60)
    shipped.engine.model = Wrong(**vars(shipped.engine.model))
    for number in range(seconds // 600):
        shipped.client("Write about " + "bread " * number).wait()
        shipped.wait(570)
    assert shipped.remedies == HEALED
