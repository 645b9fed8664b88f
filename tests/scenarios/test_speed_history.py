"""The speed over time."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llamaops.agent.state import speeds
from llamaops.agent.state.speeds import DAY, Sample


@pytest.mark.full
def test_probes_traffic_and_events_are_shown_and_drawn(deployed, inv, tmp_path):
    usual = deployed.engine.model.speed
    deployed.client(tokens=200, times=5, pause=200).wait()
    deployed.fault("slow")
    deployed.await_alert("ended")
    deployed.cut_power()
    deployed.wait(120)
    inv("switch-profile", "large")

    found = inv.json("history", "--speed", "--plot", tmp_path / "speed.png")
    series = {(it["profile"], it["source"]): it["speeds"] for it in found["series"]}
    assert set(series) == {("small", "probe"), ("small", "traffic"), ("large", "probe")}
    assert [round(it) for it in series["small", "traffic"]] == [usual]
    assert round(min(series["small", "probe"])) == round(usual / 10)
    assert [it["event"] for it in found["marks"]] == ["release", "incident", "reboot", "release"]
    assert (tmp_path / "speed.png").read_bytes().startswith(b"\x89PNG")
    shown = inv("history", "--speed").out
    assert all(it in shown for it in ("incident: slow", "reboot", "release 2: large on"))
    assert "Add --speed" in inv("history", "--plot", "a.png", code=2).err


def test_status_gives_the_trend_and_damaged_lines_are_passed_over(deployed, inv):
    assert inv.json("status")["trends"] == []
    now = int(deployed.wall_clock)
    lines = [
        Sample(now - day * DAY, "probe", 20 if day < 7 else 25, "small") for day in range(1, 20)
    ]
    torn = f"\n{now} probe 99 sma\n\0\0"
    deployed.disk.append(str(speeds.FILE), torn + "".join(map(str, lines)))
    assert "small is 20% slower: 20.0 tok/s in the last 7 days, and 25.0" in inv("status").out
    assert [len(it["times"]) for it in inv.json("history", "--speed", "--days", "3")["series"]] == [
        3
    ]


def test_the_record_is_bounded(deployed, inv, monkeypatch):
    monkeypatch.setattr(speeds, "MAX_BYTES", 2000)
    old = (Sample(1000 * number, "probe", 20, "small") for number in range(200))
    deployed.disk.append(str(speeds.FILE), "".join(map(str, old)))
    before = len(deployed.disk.read(str(speeds.FILE)))
    inv("restart")
    inv("switch-profile", "large")
    assert len(deployed.disk.read(str(speeds.FILE))) < 0.6 * before


@given(st.lists(st.tuples(st.integers(0, 400 * DAY), st.sampled_from("abc")), min_size=8))
def test_thinning_always_shrinks_and_keeps_the_newest_half(taken):
    samples = sorted(Sample(time, "probe", 1, name) for time, name in taken)
    thinned, half = speeds.thinned(samples), len(samples) // 2
    assert len(thinned) <= len(samples) * 3 // 4 + 1
    assert thinned[-half:] == samples[-half:]


def test_the_plot_has_the_baseline_the_floor_and_each_new_build(world, inv, tmp_path):
    world.deploy("MIN_TPS=15")
    inv("upgrade", "--image", "llama:b8646")
    inv("switch-profile", "large")
    found = inv.json("history", "--speed", "--plot", tmp_path / "speed.png")
    assert [it["new_build"] for it in found["marks"]] == ["", "llama:b8646", ""]
    assert {name: round(it, 1) for name, it in found["floors"].items()} == {
        "small": 15,
        "large": 12.5,
    }
    assert round(found["baselines"]["small"]) == 25
