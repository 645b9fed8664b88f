"""`bench`, `upgrade --compare` and `tune`, on the real server."""

import json
import signal

from tests.e2e.conftest import URL
from tests.support import eventually, inv, start_inv

BRIEF = ("--cases", "short", "--runs", "1")


def await_line(process, text):
    assert any(text in line for line in process.stdout)


def test_a_run_is_kept_compared_and_drawn(deployed, tmp_path):
    words = ("--depth", "200", "--tokens", "64", "--runs", "1", "--plot", tmp_path / "a.png")
    first = inv("bench", *words, "--json").json
    assert [it["level"]["case"] for it in first["levels"]] == ["short", "long", "sustained"]
    assert 200 < first["levels"][1]["prompt_tokens"] < 300
    for level in first["levels"]:
        assert min(level[it]["median"] for it in ("prompt", "generation", "first_token")) > 0
        assert level["peak_vram_mib"] > 100
        assert not level["shared"]
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")

    words = ("--concurrency", "1,2", "--compare", "--min-tps", "9000", "--markdown")
    second = inv("bench", *BRIEF, *words, code=1)
    assert all(line.startswith("|") for line in second.out.splitlines() if line)
    assert "| 0 of 2 |" in second.out
    assert "too few runs to tell" in second.out
    assert "is under 9000" in second.err
    assert inv("bench", "--show", first["number"], "--json").json["levels"] == first["levels"]
    assert inv("bench", "--list", "--json").json["runs"][-1]["number"] == first["number"] + 1
    assert "Give 1787 or less" in inv("bench", "--depth", "2K", code=2).err

    (tmp_path / "first.json").write_text(json.dumps(first))
    bare = inv("bench", "--url", URL, *BRIEF, "--compare", tmp_path / "first.json", "--json").json
    assert [shift["measure"] for shift in bare["shifts"]] == ["generation"]


def test_a_busy_server_is_refused(deployed):
    with deployed.chat("Count from 1 to 900.", 1500, stream=True, ignore_eos=True) as stream:
        stream.readline()
        assert "the server is busy" in inv("bench", code=2).err


def test_garbage_in_mid_run_spoils_the_level_and_is_healed(deployed):
    started = deployed.started()
    with start_inv("bench", "--depth", "600", "--cases", "short,long", "--runs", "2") as bench:
        await_line(bench, "timing   long")
        assert "locked by bench" in inv("restart", code=2).err
        deployed.fault("garbage")
        assert "long 600 has no figures: the server is garbage" in bench.stdout.read()
    assert bench.returncode == 1
    short, long = inv("bench", "--show", "lab-small", "--json", code=1).json["levels"]
    assert short["generation"]
    assert (long["generation"], long["prompt"], long["first_token"]) == (None, None, None)
    assert deployed.started() != started
    assert inv("health", "--json").json["verdict"] == "ok"


def test_cpu_fallback_stops_it_before_it_measures(deployed):
    inv("watchdog.pause")
    deployed.fault("cpu-fallback")
    ran = inv("bench", code=1)
    assert "nothing was measured: the server is cpu-fallback" in ran.err
    assert "timing" not in ran.out
    inv("restart", "--now")
    inv("watchdog.resume")


def test_an_upgrade_that_loses_speed_is_rolled_back(deployed, operator):
    deployed.spoil()
    operator.node["llama_floor_share"] = 0  # so that the gate lets it by
    operator.profile("lab-small", "CTX=512")
    operator("deploy")
    words = ("upgrade", "--image", "llama-lab:b8646", "--compare", "--inventory", operator.path)
    with start_inv(*words) as upgrade:
        await_line(upgrade, "timing   llama-lab:b8646")
        deployed.fault("sluggish")
        said = upgrade.stdout.read()
    assert upgrade.returncode == 3, said
    assert "is more than 10% slower than llama-lab:b9222" in said
    assert operator("status", "--json").json["image"] == "llama-lab:b9222"
    builds = [run["build"] for run in inv("bench", "--list", "--json").json["runs"][-2:]]
    assert builds == ["llama-lab:b9222", "llama-lab:b8646"]


def test_a_sweep_outlives_bad_candidates_a_kill_and_ctrl_c(deployed, operator, tmp_path):
    release, env = inv("status", "--json").json["release"], deployed.node("cat /opt/llama/.env")
    flags = "EXTRA_ARGS=--spec-type draft-mtp,--no-such-flag,--seed 1"
    words = (
        "tune",
        "lab-small",
        "--vary",
        "CTX=512",
        "--vary",
        flags,
        "--inventory",
        operator.save(),
    )

    def assert_first_release_answers():
        eventually(
            lambda: not deployed.node("systemctl list-units --no-legend 'llamaops-change-*'")
        )
        assert deployed.context() == 2048
        assert deployed.node("cat /opt/llama/.env") == env
        assert inv("health", "--json").json["verdict"] == "ok"

    assert "nobody is here to agree" in inv(*words, code=2).err
    with start_inv(*words, "--yes") as sweep:
        await_line(sweep, "timing")
        sweep.kill()
        deployed.node("systemctl kill --kill-whom=main --signal=KILL 'llamaops-change-*'")
    assert_first_release_answers()

    with start_inv(*words, "--yes") as sweep:
        await_line(sweep, "timing")
        sweep.send_signal(signal.SIGINT)
        assert "the sweep was ended; the first release answers" in sweep.stdout.read()
    assert_first_release_answers()

    ran = inv(*words, "--yes", "--json", "--plot", tmp_path / "sweep.svg")
    assert ran.err.count("recalled") == 2
    unloadable, unparsed, good = ran.json["candidates"]
    assert "failed to create MTP context" in unloadable["failure"]
    assert "invalid argument: --no-such-flag" in unparsed["failure"]
    full = good["benchmark"]["levels"][-1]
    assert full["prompt_tokens"] + full["level"]["tokens"] > 0.85 * 512
    assert ran.json["recommended"] == {"CTX": "512", "EXTRA_ARGS": "--seed 1"}
    assert "(recommended)" in (tmp_path / "sweep.svg").read_text()
    assert_first_release_answers()
    assert inv("status", "--json").json["release"] == release

    assert "trying" not in inv(*words, "--save", "tuned").out  # and so no consent is needed
    values = operator("show-profile", "tuned", "--json").json["values"]
    assert (values["CTX"], values["EXTRA_ARGS"], values["THREADS"]) == ("512", "--seed 1", "2")
    absent = operator("tune", "lab-small", "--vary", "MODEL=absent.gguf", "--yes", code=1)
    assert "failed: there is no such file" in absent.out
    assert "exists" in inv(*words, "--save", "tuned", code=2).err
