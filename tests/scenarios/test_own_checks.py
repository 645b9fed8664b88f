"""The operator's own checks."""

import json

import pytest

from tests.scenarios.test_checks import results, upgrade
from tests.sim import clients, debian
from tests.sim.bugs import TRIGGER
from tests.sim.scheduler import scheduler
from tests.sim.world import STATE
from tests.support import write

KEY = "a-secret-key"


def replay(machine, _args):
    """Send the saved prompt, as a script with curl would."""
    env = scheduler.process.env
    prompt = machine.disk.read(f"{scheduler.process.cwd}/data/prompt.txt")
    url = env["LLAMAOPS_URL"].removesuffix("/v1")
    reply = clients.chat(url, prompt, 9, key=env["LLAMAOPS_API_KEY"], model=env["LLAMAOPS_MODEL"])
    is_broken = (
        machine.disk("/etc/broken").exists() or not reply["choices"][0]["message"]["content"]
    )
    return (
        is_broken
        and f"no answer to {prompt} with {env['LLAMAOPS_API_KEY']} from {env['LLAMAOPS_PROFILE']}"
    )


@pytest.fixture
def checks(world, inv, monkeypatch):
    monkeypatch.setitem(debian.SCRIPTS, "replay", replay)
    folder = inv.path.parent / "checks"
    write(folder / "agent", "#!simulated replay\n")
    write(folder / "data/prompt.txt", f"A private {TRIGGER}")
    inv.node["llama_api_key_env"], inv.env["KEY"] = "KEY", KEY
    return folder


def test_an_own_check_follows_the_same_rule_and_its_output_is_not_stored(world, inv, checks):
    assert results(inv.json("deploy"))["agent"] == "passed"
    refused = upgrade(world, "rare empty answer", code=3).err
    assert "no longer passes the check agent: it exited 1" in refused
    assert f"no answer to A private {TRIGGER} with *** from small" in refused
    upgrade(world, "rare empty answer", "--accept-loss", "agent")
    stored = "".join(map(world.disk.read, world.disk.glob(f"{STATE}/**/*.json*")))
    assert "no answer to" not in stored + world.journals()


@pytest.mark.full
def test_a_new_check_is_tried_on_the_old_server_and_belongs_to_the_release(world, inv, checks):
    checks.rename(aside := checks.with_name("aside"))
    world.deploy()
    aside.rename(checks)
    upgrade(world, "rare empty answer", code=3)

    server = world.server
    assert "your own checks" in inv("deploy", "--check").out
    assert (results(inv.json("deploy"))["agent"], world.server) == ("passed", server)
    assert inv.json("deploy")["changed"] == 0
    assert "agent" not in results(inv.json("rollback"))
    assert "was rolled back here" in inv("deploy").out
    inv("deploy", "--force")

    checks.rename(aside)
    upgrade(world, "rare empty answer", code=3)  # only a deploy takes it away
    assert "agent" not in results(inv.json("deploy"))


@pytest.mark.full
def test_it_has_a_time_limit(world, inv, checks):
    write(checks / "endless", "#!/bin/sh\nsleep 100000\n")
    assert "the check endless: it did not end within 300 s" in inv("deploy").out


@pytest.mark.full
def test_a_change_is_not_blamed_for_what_the_old_release_now_fails_too(world, inv, checks):
    world.deploy()
    world.disk.write("/etc/broken", "")
    assert "the old release now fails it too" in upgrade(world, code=3).err
    assert json.loads(inv("health", "--full", "--json", code=1).out)["ok"] is False


@pytest.mark.full
def test_a_lost_copy_is_sent_again(world, inv, checks):
    world.deploy()
    world.disk.remove(f"{STATE}/checks")
    assert "has lost your own checks" in inv("health", "--full", code=2).err
    inv("restart")
    inv("deploy")
    assert results(inv.json("health", "--full"))["agent"] == "passed"


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("tools", "#!/bin/sh\n", "has the name of a built-in check"),
        ("a,b", "#!/bin/sh\n", "--accept-loss could not take"),
        ("mine.sh", "curl\n", "mine.sh:1: does not say which program runs it"),
    ],
)
def test_a_mistake_in_the_folder_changes_nothing(world, inv, checks, name, text, said):
    write(checks / name, text)
    before = world.files()
    assert said in inv("deploy", code=2).err
    assert world.files() == before


@pytest.mark.full
def test_an_edit_of_the_folder_hides_no_loss_and_no_broken_check(world, inv, checks):
    world.deploy()
    write(checks / "README", "Mine.")
    inv("stop")
    upgrade(world, "rare empty answer", code=3)
    write(checks / "agent", "#!/bin/sh\ntest -e /nothing\n")
    assert "does not pass the check agent: it exited 1" in inv("deploy").out
