"""`history --usage` against the clients' own counts."""

import pytest

from llamaops.agent.state import usage as stored
from tests.sim import clients
from tests.sim.models import Model
from tests.sim.process import Process
from tests.sim.world import STATE, URL

FIELDS = ("requests", "prompt_tokens", "completion_tokens", "errors", "cancelled")


def usage(inv, model="small"):
    rows = [it for it in inv.json("history", "--usage")["usage"] if it["model"] == model]
    return [sum(it[name] for it in rows) for name in FIELDS]


def as_counted_by(*users):
    counts = [answer["usage"] for user in users for answer in user.answers]
    tokens = (sum(it[name] for it in counts) for name in FIELDS[1:3])
    return [len(counts), *tokens, 0, 0]


def test_each_request_counts_once_and_none_of_ours_does(world, inv):
    world.deploy("PARALLEL=2", Model(speed=400))
    assert "No client has sent a request" in inv("history", "--usage").out
    users = []
    for words in ("health", "health --full", "bench --cases short --runs 1", "restart", "stop"):
        users.append(world.client(tokens=7, times=3).wait())
        inv(*words.split())
    inv("start")
    busy = [world.client(tokens=9 + it, times=300) for it in range(2)]  # far more than a pass reads
    users += [user.wait() for user in busy]
    world.wait(2000)  # in which the watchdog probes
    assert usage(inv) == as_counted_by(*users)
    assert "bread" not in str(world.disk.contents(f"{STATE}/usage"))


def test_errors_and_the_deepest_prompt(deployed, inv):
    deployed.chat(clients.prompt_of(1500), 10)
    with pytest.raises(ConnectionError):
        deployed.chat(clients.prompt_of(5000), 10)
    with pytest.raises(TimeoutError):
        deployed.chat(timeout=3)
    deployed.engine.log_error("the template has failed")
    deployed.wait(60)
    deployed.engine.log_error("the template has failed")
    deployed.wait(60)
    (row,) = inv.json("history", "--usage")["usage"]
    assert [row[name] for name in ("requests", "errors", "cancelled")] == [5, 3, 1]
    assert 1500 <= row["deepest"] <= 1520


def test_each_model_and_day_has_its_row(world, inv):
    world.deploy_a_router(llama_model_name="main")
    for _ in range(2):
        world.chat(tokens=5, model="main")
        clients.embed(URL, "some words", "embed")
        world.wait(120)
        world.jump_wall_clock(86400)
    rows = inv.json("history", "--usage")["usage"]
    assert [(it["model"], it["requests"]) for it in rows] == [("embed", 1), ("small", 1)] * 2
    assert len(inv.json("history", "--usage", "--days", "2")["usage"]) == 2


@pytest.mark.full
def test_a_year_takes_under_five_megabytes(deployed):
    speeds = {
        f"prompts of up to {it} new tokens, at a depth of up to 131072": (123.4,) * 30
        for it in range(45)
    }

    def a_year():
        for _ in range(365):
            deployed.jump_wall_clock(86400)
            for model in ("a", "b", "c"):
                stored.add(model, stored.Counts(requests=10**6, speeds=speeds))

    assert Process(deployed.node, ["a year"], a_year).wait() == 0
    sizes = [deployed.disk(it).stat().st_size for it in deployed.disk.glob(f"{STATE}/usage/*")]
    print(sum(sizes))
    assert (len(sizes), sum(max(it, 4096) for it in sizes) < 5 * 10**6) == (365, True)


def test_health_loses_no_text_and_counts_no_benchmark(world, inv):
    world.deploy_a_router()
    for _ in range(3):
        clients.embed(URL, "some words", "embed")
    inv("health")
    bench = inv.start("bench", "--cases", "short,sustained")
    world.wait(30)
    inv("health", code=None)
    bench.result()
    assert (usage(inv, "embed")[0], usage(inv)[0]) == (3, 0)


def test_a_log_that_nobody_has_followed_is_not_counted(deployed, inv):
    deployed.disk.remove("/run/llamaops/counted.json")  # as version 0.1 leaves it
    assert usage(inv)[0] == 0
    deployed.chat(tokens=5)
    assert usage(inv)[0] == 1
