"""The arithmetic of bench and tune, and bench against servers that misbehave."""

import itertools
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llamaops.agent.bench import text
from llamaops.agent.bench.results import Benchmark, LevelResult, Round
from llamaops.agent.bench.spec import TEMPLATE_TOKENS, BenchSpec, Capacity, Level, plan
from llamaops.agent.bench.speed_change import compare, losses
from llamaops.agent.bench.stream import Sample
from llamaops.agent.bench.trials import Trial
from llamaops.agent.errors import Failure
from llamaops.agent.probe.api import Api
from llamaops.agent.verdict import Verdict
from llamaops.config import candidates, profiles
from llamaops.operations import bench
from llamaops.operations.tune import Tried, recommend
from tests.support import SAMPLES
from tests.unit.servers import capital, completion

SHORT = Level("short", 0, 128, 1, 3)
PROFILE = profiles.read(SAMPLES / "profiles/clean.env")


def run_at(*speeds, vram=None):
    rounds = [Round([Sample(tokens=128, speed=speed)], 1, vram) for speed in speeds]
    return Benchmark("p", "b", [LevelResult.of(SHORT, rounds)], Verdict("ok", ""), 6144)


@given(st.integers(1, 8), st.integers(256, 2**18), st.booleans(), st.integers(1, 16))
def test_requests_fit_the_context_or_are_refused(slots, slot, shared, concurrency):
    capacity = Capacity(slots, slot, slot if shared else slot * slots)
    try:
        levels = plan(BenchSpec(concurrency=(concurrency,), fill=True), capacity)
    except Failure:
        assert slot // min(concurrency, slots) < 256
        return
    for level in levels:
        need = level.depth + TEMPLATE_TOKENS + level.tokens
        assert need <= slot
        assert need * min(level.concurrency, slots) <= capacity.context


def test_prompts_have_their_length_and_share_no_opening():
    assert 99_700 < len(text.filler(1, 100_000)) <= 100_000
    assert len({text.prompt(opening, 0, 2000)[:20] for opening in range(1000)}) == 1000


def test_failures_are_in_no_figure():
    good = Sample(tokens=100, speed=20, drafted=10, accepted=8)
    rounds = [Round([good, good], 5, 4000), Round([good, Sample("HTTP 500")], 0.1, 4100)]
    found = LevelResult.of(SHORT, rounds)
    assert (found.generation.low, found.throughput.high) == (20, 40)
    assert (found.draft_acceptance, found.peak_vram_mib) == (0.8, 4100)
    assert found.trouble == "1 of 4 failed: HTTP 500"


@pytest.mark.parametrize(
    ("before", "after", "meaning", "is_lost"),
    [
        ((20, 21, 22), (19, 20, 21), "within the noise", False),
        ((20, 20, 20), (19.7, 19.7, 19.7), "within the noise", False),
        ((20, 20.1, 20.2), (18.9, 19, 19.1), "slower", False),
        ((20, 21, 21, 22, 9), (10, 10, 11, 11, 12), "slower", True),
        ((12, 22, 22.2, 22.4, 22.6), (17.5, 17.8, 18, 18.1, 18.3), "slower", True),
        ((23.2, 24.1, 25), (21.1, 21.7, 22.3), "slower", False),
        ((20, 20.1, 20.2), (30, 31, 32), "faster", False),
        ((20,), (10,), "too few runs to tell", True),
    ],
)
def test_comparing(before, after, meaning, is_lost):
    shifts = compare(run_at(*before), run_at(*after))
    assert [shift.meaning for shift in shifts] == [meaning]
    assert bool(losses(shifts, 0.1)) == is_lost


def test_the_recommendation_from_a_reference_operators_table():
    table = {"16K": (20.1, 4043), "128K": (21.7, 4493), "160K": (24.1, 5491), "176K": (23.1, 5555)}
    every = candidates.every(PROFILE, [f"CTX={','.join(table)},192K"])
    trials = [Trial("", run_at(speed, speed, speed, vram=vram)) for speed, vram in table.values()]
    tried = list(map(Tried, every, [*trials, Trial("out of memory")]))
    assert str(recommend(tried, 0.1, for_speed=False).candidate) == "CTX=160K"
    assert str(recommend(tried, 0.05, for_speed=False).candidate) == "CTX=176K"
    assert str(recommend(tried, 0.05, for_speed=True).candidate) == "CTX=160K"
    assert recommend(tried, 0.5, for_speed=False) is None


def test_candidates():
    every = candidates.every(
        PROFILE, ["cache_type_k+CACHE_TYPE_V=q8_0, Q8_0", 'CPUMOE=,"a=CPU,$b=CPU"']
    )
    assert [one.profile.values.get("CPUMOE") for one in every] == [None, "a=CPU,$b=CPU"]
    for one in every:
        assert profiles.reader.read(one.text(), "") == one.profile.values
        assert one.profile.values["CACHE_TYPE_V"] == "q8_0"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "something to vary"),
        (["CTX"], "cannot be CTX"),
        (["CTX=32K,"], "an empty CTX"),
        (["CXT=1"], "CXT is not a profile key"),
        (["CTX=1K", "ctx=2K"], "names CTX twice"),
        (["ALIAS=a\nPORT=22"], "control character"),
        ([f"{key}=1,2,3,4,5" for key in ("CTX", "BATCH", "UBATCH")], "makes 125 candidates"),
    ],
)
def test_bad_variations(words, said):
    with pytest.raises(Failure, match=said):
        candidates.every(PROFILE, words)


def event(content=None, finish=None, **more):
    choice = {"delta": {"content": content}, "finish_reason": finish}
    return f"data: {json.dumps({'choices': [choice], **more})}\n\n".encode()


def essay():
    for word in text.filler(0, 300).split()[:20]:
        time.sleep(0.001)
        yield event(f"{word} ")


def bench_of(serve, stream):
    def reply(request):
        return stream() if request.get("stream") else [completion(capital(request))]

    server = serve(reply)
    found = bench.at_url(Api(server.url, "s3cret"), BenchSpec(("short",), runs=1), "", None, 60)
    assert not any("ignore_eos" in request for request in server.requests)
    return found.levels[0]


def test_a_server_with_no_timings_is_timed_by_the_client(serve):
    usage = {"prompt_tokens": 30, "completion_tokens": 21}
    found = bench_of(serve, lambda: itertools.chain(essay(), [event(None, "stop", usage=usage)]))
    assert (found.trouble, found.by_server, found.prompt_tokens, found.tokens) == (
        "",
        False,
        30,
        21,
    )


def test_one_loop_by_a_sound_model_is_made_again(serve):
    streams = iter([[event("[]")] * 128, essay()])
    found = bench_of(serve, lambda: itertools.chain(next(streams), [event(None, "length")]))
    assert (found.trouble, found.requests, found.tokens) == ("", 1, 20)


@pytest.mark.parametrize(
    ("stream", "said"),
    [
        (lambda: [*essay(), b'data: {"error": {"message": "Context size s3cret"}}\n'], "size ***"),
        (lambda: [event("?")] * 128 + [event(None, "length")], "ends in '?' over and over"),
        (lambda: (event(f"{count} ") for count in range(10**4)), "ignores max_tokens"),
        (lambda: [event(None, "stop")], "was empty"),
        (essay, "broke off"),
    ],
)
def test_a_bad_stream_is_a_failure_and_has_no_speed(serve, stream, said):
    found = bench_of(serve, stream)
    assert said in found.failures[0]
    assert found.generation is None
