"""`probe --url`, where the verdict depends on time."""

from signal import SIGKILL

from tests.sim.models import Model
from tests.sim.world import URL


def test_a_slow_model_gets_the_time_for_its_long_answer(world, inv):
    world.deploy(model=Model(speed=3, thinks=True))
    assert inv.json("probe", "--url", URL, "--timeout", "15")["verdict"] == "ok"


def test_a_server_that_the_question_kills_is_down(world, inv):
    world.deploy(model=Model(load_seconds=30))
    submit = world.engine.submit
    world.engine.submit = lambda request: submit(request) or world.server.signal(SIGKILL)
    assert inv.json("probe", "--url", URL, code=1)["verdict"] == "down"
