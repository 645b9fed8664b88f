"""Judging replies, the rule for a loss, the operator's folder, and what traffic shows."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llamaops.agent.client_checks import replies
from llamaops.agent.client_checks.outcomes import Failed, NotPassed, Skipped
from llamaops.agent.client_checks.replies import Message
from llamaops.agent.state.checks import CheckResult, losses, merged
from llamaops.agent.state.usage import Counts, Usage
from llamaops.agent.system.reply import Reply
from llamaops.agent.upgrades import regressions
from llamaops.config import own_checks
from llamaops.config.files import Folder

NAMES = {"id": "a", "created": 1, "model": "m", "object": "chat.completion.chunk"}
FIELDS = "choices message delta content tool_calls function arguments name index finish_reason id"
JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda it: st.lists(it, max_size=2) | st.dictionaries(st.sampled_from(FIELDS.split()), it),
    max_leaves=12,
)


def stream_of(*deltas, finish="stop", end="data: [DONE]\n\n"):
    choices = [{"index": 0, "delta": it} for it in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish})
    events = (f"data: {json.dumps(NAMES | {'choices': [it]})}\r\n\r\n" for it in choices)
    return Reply(200, ": ping\n\n" + "".join(events) + end)


def test_a_streamed_call_is_joined_as_clients_join_it():
    first = {"index": 0, "id": "x", "function": {"name": "f", "arguments": "{"}}
    second = {"index": 0, "function": {"arguments": "}"}}
    message = replies.read_stream(stream_of({"tool_calls": [first]}, {"tool_calls": [second]}))
    assert message.calls == (replies.Call("x", "f", "{}"),)


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (stream_of({"content": "a"}, end=""), "does not end with"),
        (stream_of({"content": "a"}, finish=None), "0 finish reasons"),
        (stream_of({"content": 1}), "content that is no text"),
        (stream_of({"tool_calls": [{"id": "x"}]}), "no index"),
        (stream_of({"tool_calls": [{"index": 0, "function": {"arguments": {}}}]}), "no text"),
        (stream_of(end='error: {"code": 500}\n\n'), "is no data"),
    ],
)
def test_a_stream_that_a_strict_client_rejects(reply, said):
    with pytest.raises(Failed, match=said):
        replies.read_stream(reply)


@pytest.mark.parametrize(
    ("message", "outcome"),
    [
        (Message("", "France, so I think of", "length"), Skipped),
        (Message("Let me begin with the", "", "length"), Skipped),
        (Message("", "hm " * 99, "length"), Failed),
        (Message("", "It is Paris."), Failed),
        (Message("</think>Paris"), Failed),
        (Message("Paris<|im_end|>"), Failed),
        (Message(" "), Failed),
        (Message("Rome."), Failed),
    ],
)
def test_only_a_sound_answer_that_ran_out_of_tokens_is_skipped(message, outcome):
    with pytest.raises(outcome):
        message.require("Paris")


@given(JSON)
def test_any_reply_is_read_or_refused(document):
    chunk = json.dumps(NAMES | document if isinstance(document, dict) else document)
    for read, text in (
        (replies.read, chunk),
        (replies.read_stream, f"data: {chunk}\ndata: [DONE]"),
    ):
        try:
            assert isinstance(read(Reply(200, text)).content, str)
        except NotPassed as outcome:
            assert outcome.result == "failed"  # noqa: PT017


RESULTS = st.sampled_from(["passed", "failed", "skipped", "absent"])


@given(RESULTS, RESULTS, st.booleans())
def test_a_loss_needs_an_earlier_pass_and_evidence_now(before, after, was_carried):
    old = CheckResult("json", before, "", passed_before=was_carried)
    is_lost = any(losses([old], [CheckResult("json", after, "")]))
    assert is_lost == ((before == "passed" or was_carried) and after in ("failed", "absent"))


@pytest.mark.parametrize(
    ("vectors", "said"),
    [
        ((2, 0.6, 0.79), ""),
        ((2, 0.8, -0.6), "cosine"),
        ((2, 6, 8), "as long"),
        ((3, 1, 0), "dimen"),
    ],
)
def test_vectors_are_lost_if_a_stored_index_would_not_fit(vectors, said):
    old, new = (CheckResult("vectors", "passed", "", vectors=it) for it in ((2, 0.6, 0.8), vectors))
    details = [it.detail for it in losses([old], [new])]
    assert (bool(details), said in "".join(details)) == (bool(said), True)


def test_a_check_has_the_result_of_its_worst_part():
    parts = [CheckResult("tools", it, it, part=it) for it in ("passed", "absent", "failed")]
    assert [merged(parts[:count])[0].result for count in (1, 2, 3)] == [
        "passed",
        "passed",
        "failed",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_script_as_people_save_it_is_the_same_check(tmp_path, encoding):
    (folder := tmp_path / "checks").mkdir()
    (folder / "mine").write_bytes("#!/bin/sh\r\ntrue\r\n".encode(encoding))
    for leftover in ("mine~", "mine.bak", ".mine.swp", "#mine#"):
        (folder / leftover).write_text("#!/bin/sh\nfalse\n")
    (folder / "request.json").write_bytes(b"{}\r\n")
    (folder / "request.json").chmod(0o777)
    found = own_checks.read(Folder(tmp_path))
    assert found.names == ("mine",)
    assert found.files == {"mine": "#!/bin/sh\ntrue\n", "request.json": "{}\r\n"}


def traffic(env="a", **counts):
    return [Usage("day", "small", 1, "image", env, Counts(**counts))]


@pytest.mark.parametrize(
    ("before", "after", "topics"),
    [
        (traffic(requests=200), traffic(requests=50, crashes=3), ["crashes"]),
        (traffic(requests=200), traffic(requests=50, crashes=2), []),
        ([], traffic(crashes=3), ["crashes"]),
        (traffic(follow_ups=2), traffic(follow_ups=50, read_again=50), []),
        (traffic(requests=200, crashes=9), traffic(requests=50, crashes=3), []),
        (traffic(requests=200), traffic("edited", requests=50, crashes=9), []),
        (traffic(with_room=999), traffic(with_room=99, empty=11), []),
        (traffic(speeds={"x": (20,) * 10}), traffic(speeds={"x": (9,) * 10}), ["small: x"]),
        (traffic(speeds={"x": (20,) * 10}), traffic(speeds={"x": (9,) * 8 + (19,) * 2}), []),
        (traffic(speeds={"x": (20,) * 10}), traffic(speeds={"deeper": (5,) * 10}), []),
    ],
)
def test_only_clearly_worse_traffic_is_a_regression(before, after, topics):
    assert [it.topic for it in regressions.find(before, after, "a")] == topics
