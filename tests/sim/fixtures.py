import random

import pytest

from tests.sim import doors, nvidia
from tests.sim.scheduler import scheduler
from tests.sim.world import World


@pytest.fixture
def card():
    """A test chooses another with `parametrize`."""
    return nvidia.Card


@pytest.fixture
def bare_world(tmp_path, monkeypatch, card):
    """A host with a card and nothing else. It is off."""
    random.seed(0)
    scheduler.start()
    for module, name, simulated in doors.replacements():
        monkeypatch.setattr(module, name, simulated)
    world = World(tmp_path, card())
    monkeypatch.chdir(world.inv.folder)
    yield world
    journals = world.journals()
    scheduler.end()
    print(journals)
    assert "a bug in llamaops" not in journals


@pytest.fixture
def world(bare_world):
    """A host with its driver, and a guest with Docker. Nothing is deployed."""
    return bare_world.with_a_guest()


@pytest.fixture
def deployed(world, request):
    """The guest serves the profile `small`: alone, or with the parameter "a router" beside `embed`."""
    if getattr(request, "param", "") == "a router":
        world.deploy_a_router()
    else:
        world.deploy()
    return world


@pytest.fixture
def inv(bare_world):
    """Runs a command as the operator, and requires its exit code."""
    return bare_world.inv


@pytest.fixture
def shipped(world):
    """The guest serves the shipped profile as `small`, with default settings."""
    world.like_the_shipped_profile("small")
    world.inv("deploy")
    return world
