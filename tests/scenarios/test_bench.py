"""`bench` and `upgrade --compare`."""

import json

import pytest

from tests.sim.world import URL

BRIEF = ("--cases", "short", "--runs", "1")


@pytest.mark.full
def test_a_run_is_kept_compared_and_drawn(deployed, inv, tmp_path):
    first = inv.json("bench", "--depth", "200", "--tokens", "64", "--plot", tmp_path / "a.png")
    assert [it["level"]["case"] for it in first["levels"]] == ["short", "long", "sustained"]
    assert 150 < first["levels"][1]["prompt_tokens"] < 300
    for level in first["levels"]:
        assert level["generation"]["median"] == pytest.approx(25)
        assert level["prompt"]["median"] == pytest.approx(400, rel=0.05)
        assert (level["peak_vram_mib"], level["shared"]) == (
            deployed.card.used_mib("0000:01:00.0"),
            False,
        )
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")

    words = ("--concurrency", "1,2", "--compare", "--min-tps", "30", "--markdown")
    second = inv("bench", *BRIEF, *words, code=1)
    assert all(line.startswith("|") for line in second.out.splitlines() if line)
    assert "| 0 of 2 |" in second.out
    assert "too few runs to tell" in second.out
    assert "is under 30" in second.err

    assert inv.json("bench", "--show", first["number"])["levels"] == first["levels"]
    assert inv.json("bench", "--list")["runs"][-1]["number"] == first["number"] + 1
    assert "Give 1787 or less" in inv("bench", "--depth", "2K", code=2).err

    (tmp_path / "first.json").write_text(json.dumps(first))
    bare = inv.json("bench", "--url", URL, *BRIEF, "--compare", tmp_path / "first.json")
    assert [shift["measure"] for shift in bare["shifts"]] == ["generation"]


def test_a_busy_server_is_refused(deployed, inv):
    deployed.client(tokens=1500)
    deployed.wait_until(lambda: deployed.engine.is_busy)
    assert "the server is busy" in inv("bench", code=2).err


def test_another_client_during_the_run_is_noted(deployed, inv):
    bench = inv.start("bench", "--cases", "short")
    bench.await_line("timing")
    deployed.wait(1)
    deployed.client(tokens=50)
    assert "other clients used the server" in bench.result().out


@pytest.mark.parametrize(("fault", "verdict"), [("garbage", "garbage"), ("wedge", "wedged")])
def test_a_fault_in_mid_run_spoils_the_level_and_is_healed(deployed, inv, fault, verdict):
    server, bench = deployed.server, inv.start("bench", "--depth", "600", "--cases", "short,long")
    bench.await_line("timing   long")
    assert "locked by bench" in inv("restart", code=2).err
    deployed.fault(fault)
    assert f"long 600 has no results: the server is {verdict}" in bench.result(1).out

    short, long = inv.json("bench", "--show", "small", code=1)["levels"]
    assert short["generation"]
    assert (long["generation"], long["prompt"], long["first_token"]) == (None, None, None)
    assert deployed.server is not server
    assert inv.json("health")["verdict"] == "ok"


def test_cpu_fallback_stops_it_before_it_measures(deployed, inv):
    deployed.fault("cpu-fallback")
    ran = inv("bench", code=1)
    assert "nothing was measured: the server is cpu-fallback" in ran.err
    assert "timing" not in ran.out


@pytest.mark.full
@pytest.mark.parametrize(("slowness", "image"), [(1.05, "llama:b8646"), (1.2, "llama:b9222")])
def test_an_upgrade_that_loses_over_a_tenth_is_rolled_back(deployed, inv, slowness, image):
    def slow_down_the_older_build():
        deployed.engine.slowness = slowness if deployed.server.api.build == 8646 else 1

    deployed.at_each_start(slow_down_the_older_build)
    is_lost = image == "llama:b9222"
    ran = inv("upgrade", "--image", "llama:b8646", "--compare", code=3 if is_lost else 0)
    assert ("is more than 10% slower than llama:b9222" in ran.err) is is_lost
    assert inv.json("status")["image"] == image
    assert [run["build"] for run in inv.json("bench", "--list")["runs"]] == [
        "llama:b9222",
        "llama:b8646",
    ]
