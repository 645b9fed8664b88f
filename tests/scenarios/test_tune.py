"""`tune` tries candidates, and always ends on the release that it began from."""

from signal import SIGINT, SIGKILL

import pytest

FLAGS = "EXTRA_ARGS=--spec-type draft-mtp,--no-such-flag,--seed 1"
SWEEP = ("tune", "small", "--vary", "CTX=512", "--vary", FLAGS)


@pytest.fixture
def put_back(deployed, inv):
    env = deployed.disk.read("/opt/llama/.env")
    yield deployed
    deployed.wait(60)
    assert (deployed.context, deployed.disk.read("/opt/llama/.env")) == (2048, env)
    assert (inv.json("health")["verdict"], inv.json("status")["release"]) == ("ok", 1)


@pytest.mark.full
def test_a_sweep_outlives_bad_candidates_and_recommends_the_good_one(put_back, inv, tmp_path):
    assert "no terminal to ask at" in inv(*SWEEP, code=2).err
    result = inv.json(*SWEEP, "--yes", "--plot", tmp_path / "sweep.svg")
    unloadable, unparsed, good = result["candidates"]
    assert "failed to create MTP context" in unloadable["failure"]
    assert "invalid argument: --no-such-flag" in unparsed["failure"]
    full = good["benchmark"]["levels"][-1]
    assert full["prompt_tokens"] + full["level"]["tokens"] > 0.8 * 512
    assert result["recommended"] == {"CTX": "512", "EXTRA_ARGS": "--seed 1"}
    assert "(recommended)" in (tmp_path / "sweep.svg").read_text()

    assert "trying" not in inv(*SWEEP, "--save", "tuned").out  # and so no consent is needed
    values = inv.json("show-profile", "tuned")["values"]
    assert (values["CTX"], values["EXTRA_ARGS"], values["THREADS"]) == ("512", "--seed 1", "6")
    assert "exists" in inv(*SWEEP, "--save", "tuned", code=2).err


@pytest.mark.full
def test_a_sweep_that_is_killed_goes_on_from_there(put_back, inv):
    sweep = inv.start(*SWEEP, "--yes")
    sweep.await_line("timing")
    sweep.signal(SIGKILL)
    put_back.node.find("change").signal(SIGKILL)
    put_back.wait(60)
    assert put_back.context == 2048
    assert inv(*SWEEP, "--yes").out.count("recalled") == 2


def test_ctrl_c_ends_the_trial_that_runs(put_back, inv):
    sweep = inv.start(*SWEEP, "--yes")
    sweep.await_line("timing")
    sweep.signal(SIGINT)
    assert "the original release is serving again" in sweep.result(1).err
    assert put_back.context == 2048


def test_with_no_good_candidate_it_fails(put_back, inv):
    ran = inv("tune", "small", "--vary", "MODEL=absent.gguf", "--yes", code=1)
    assert "failed: there is no such file" in ran.out
