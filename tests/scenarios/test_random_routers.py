"""Whatever router an operator has built, it is the same one after a takeover."""

import pytest

from tests import routers
from tests.sim.models import Model

SEEDS = [pytest.param(it, marks=[pytest.mark.full] * (it >= 4)) for it in range(30)]


def look(world):
    listing = [entry.describe() for entry in world.router.models.values()]
    names = {name: entry["id"] for entry in listing for name in (entry["id"], *entry["aliases"])}
    return routers.observed(listing, world.server.argv[1:], world.server.env), names


@pytest.mark.parametrize("seed", SEEDS)
def test_a_router_is_kept_whole(world, inv, seed):
    router = routers.generate(seed, "llama:b9222")
    world.disk.write("/opt/llama/docker-compose.yml", router.compose)
    world.disk.write("/opt/llama/models.ini", router.preset)
    for file in router.files:
        world.disk.write(f"/opt/llama/models/{file}", Model(weights_mib=500, speed=200).file())
    world.in_the_stack("docker", "compose", "up", "-d")
    world.wait(10)
    (before, names), old = look(world), world.server

    inv("adopt")
    inv("deploy", "--yes")
    assert world.server is not old
    after, new_names = look(world)
    assert after == before
    assert names.items() <= new_names.items()

    world.cut_power()
    world.wait(120)
    assert look(world)[0] == before
