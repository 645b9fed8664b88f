"""The watchdog's pure decisions."""

import json
import struct
from dataclasses import replace
from email.header import decode_header, make_header
from ipaddress import ip_address

import gguf
import pytest
from hypothesis import given
from hypothesis import strategies as st

from llamaops.agent.gguf import model_keys
from llamaops.agent.probe import log
from llamaops.agent.probe.api import Slot, Workload
from llamaops.agent.probe.contention import Contention
from llamaops.agent.probe.log import Finished
from llamaops.agent.system import firewall
from llamaops.agent.watchdog import streams
from llamaops.agent.watchdog.alerts import Alert, webhook_request
from llamaops.agent.watchdog.anomalies import Traffic, TrafficSample, dismiss, observe
from llamaops.agent.watchdog.eviction import has_partial_memory
from llamaops.agent.watchdog.schedule import Unverified, after_work, is_due

# As build 9222 wrote it, across a restart of the container.
RECORDED = """\
0.09.430.771 I slot launch_slot_: id  0 | task 900 | processing task, is_child = 0
0.00.430.911 I srv          main: server is listening on http://0.0.0.0:8089
0.05.417.986 I slot print_timing: id  0 | task 277 |
prompt eval time =      83.94 ms /    10 tokens (    8.39 ms per token,   119.14 tokens per second)
       eval time =     200.00 ms /    20 tokens (   10.00 ms per token,   100.00 tokens per second)
      total time =     293.51 ms /    30 tokens
0.05.418.239 I slot      release: id  0 | task 277 | stop processing: n_tokens = 54, truncated = 1
0.05.430.554 I slot get_availabl: id  0 | task -1 | selected slot by LCP similarity
0.05.430.771 I slot launch_slot_: id  0 | task 298 | processing task, is_child = 0
0.05.430.948 I srv  params_from_: Chat format: peg-native
0.09.570.953 I srv  update_slots: all slots are idle"""


def test_the_log_gives_this_starts_answers_and_its_last_step():
    read = log.read(tuple(RECORDED.splitlines()))
    (answer,) = read.answers
    assert replace(answer, read_speed=0) == Finished(277, 20, 100, True, prompt=34, read=10)
    assert (read.last_task, round(answer.read_speed)) == (298, 119)
    assert read.last_step.endswith("task 298 | processing task, is_child = 0")


def test_a_compute_error_is_suspect_and_a_full_context_is_not():
    said = "srv    send_error: task id = {}, error: {}".format
    failed = log.read(
        (said(4, "Compute error."), said(5, "Context size has been exceeded."))
    ).failed
    assert failed == (4,)
    assert (
        observe(Traffic(), TrafficSample(0, (), (), 0, len(failed)), 10, 99).suspicion.kind
        == "errors"
    )


def test_a_growing_queue_is_not_progress():
    def signs(requests, decoded):
        return Workload(requests, (Slot(7, True, decoded=decoded),), {"n_decode_total": 1e6}).signs

    assert signs(1, 5) == signs(9, 5) != signs(1, 6)


def seen(*sights, traffic=None):
    """Each sight is (slots, answers), half a minute after the one before. The floor is 10."""
    traffic = traffic or Traffic()
    for slots, answers in sights:
        at = traffic.last.at + 30 if traffic.last else 0
        traffic = observe(
            traffic, TrafficSample(at, tuple(slots), tuple(answers), 0), 10, runaway=16384
        )
    return traffic


def running(*counts, **more):
    return [([Slot(1, True, decoded=count, **more)], []) for count in counts]


def finished(*tokens, speed=20, slots=1):
    answers = [Finished(task, count, speed) for task, count in enumerate(tokens)]
    return [([Slot(9, False, cap=256)] * slots, answers)]


@pytest.mark.parametrize(
    ("kind", "sights"),
    [
        ("runaway", running(16000, 16600)),
        ("runaway", running(1000, 1600, has_line_break=False)),
        ("speed", running(10, 70, 130)),
        ("speed", finished(40, 90, speed=2)),
        (None, running(600, 1200, 1800)),
        (None, running(10, 70)),
        (None, running(20000, 20000, 20000)),  # a prompt, with the last answer's count
        (None, running(0, 0, 0)),
        (None, finished(40, 90, speed=6, slots=4)),
        (None, finished(2, 3, 1, speed=2)),
        (None, finished(256, 256, 256)),  # a reason to ask, and none to alert
    ],
)
def test_what_traffic_is_suspect(kind, sights):
    found = seen(*sights).suspicion
    assert (found and found.kind) == kind


def test_a_suspicion_stands_until_dismissed_and_then_rests_for_a_while():
    slow = finished(40, 90, speed=2)
    traffic = seen(*slow, *finished())
    assert traffic.suspicion
    traffic = seen(*slow, traffic=dismiss(traffic, until=80))
    assert not traffic.suspicion
    assert seen(*slow, traffic=traffic).suspicion


@given(st.lists(st.tuples(st.integers(1, 9000), st.floats(10, 200)), max_size=12))
def test_answers_at_speed_that_end_by_themselves_are_never_suspect(answers):
    done = [Finished(task, *answer) for task, answer in enumerate(answers)]
    assert not seen(([Slot(1, False, cap=9001)], done)).suspicion


@pytest.mark.parametrize(
    ("work", "spares_prompts", "busy", "due"),
    [
        (Unverified(), False, False, False),
        (Unverified(seconds=1), False, False, True),
        (Unverified(seconds=59), False, True, False),
        (Unverified(seconds=60), False, True, True),
        (Unverified(seconds=9000), True, False, False),
        (Unverified(doubts=2), True, True, True),
        (Unverified(doubts=1, doubted_at=90), True, False, False),
        (Unverified(doubts=1, doubted_at=40), True, False, True),
    ],
)
def test_when_a_probe_is_due(work, spares_prompts, busy, due):
    assert is_due(work, 100, spares_prompts=spares_prompts, busy=busy, on_one_line=False) is due


@pytest.mark.parametrize(
    ("seen", "doubts"),
    [
        (log.Log(answers=(Finished(1, 8, 20),)), 2),  # at its limit
        (log.Log(answers=(Finished(1, 5, 20, truncated=True),)), 2),
        (log.Log(cancelled=(1,)), 2),
        (log.Log(answers=(Finished(1, 5, 20),)), 0),
        (log.Log(), 1),
    ],
)
def test_an_answer_that_ends_by_itself_clears_the_doubts_and_any_other_adds_one(seen, doubts):
    slots = (Slot(1, False, cap=8),)
    assert after_work(Unverified(doubts=1), seen, slots, (8,), 0, 30).doubts == doubts


@pytest.mark.parametrize(
    ("architecture", "key", "value", "partial"),
    [
        ("qwen35moe", "ssm.state_size", 128, True),
        ("gemma4", "attention.sliding_window", 512, True),
        ("phi3", "attention.sliding_window", 0, False),
        ("llama", "attention.head_count", 9, False),
    ],
)
def test_the_header_tells_a_hybrid_or_windowed_model(tmp_path, architecture, key, value, partial):
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", architecture)
    writer.add_array("general.tags", ["a", "b"])
    writer.add_uint32(f"{architecture}.{key}", value)
    writer.add_token_list(["x"])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert has_partial_memory(model_keys(tmp_path / "m.gguf")) is partial


@pytest.mark.parametrize("head", [b"", b"GGML", struct.pack("<4sIQQQ", b"GGUF", 3, 0, 1, 2**60)])
def test_any_other_file_is_refused(tmp_path, head):
    (tmp_path / "m").write_bytes(head)
    with pytest.raises(ValueError, match=r"GGUF|header"):
        model_keys(tmp_path / "m")


@pytest.mark.parametrize(
    ("cores", "threads", "taken", "card", "explains"),
    [
        (6, 6, 1.0, 0, True),
        (6, 6, 0.2, None, False),
        (16, 6, 8.0, 0, False),
        (16, 6, 0.0, 95, True),
    ],
)
def test_what_explains_slowness(cores, threads, taken, card, explains):
    assert bool(Contention(cores, threads, taken, card).explanation()) is explains


def test_each_service_gets_its_own_form_and_a_models_words_stay_words():
    alert = Alert(
        "n\u00f6de", "began", "garbage", "@everyone <!channel> " + "?" * 5000, fix="Do it."
    )

    def body(form):
        return json.loads(webhook_request(form, alert)[0])

    assert body("json").items() >= {"node": "n\u00f6de", "event": "began", "fix": "Do it."}.items()
    assert body("discord")["allowed_mentions"] == {"parse": []}
    assert len(body("discord")["content"]) <= 2000
    assert "&lt;!channel&gt;" in body("slack")["text"]
    assert body("gotify").keys() == {"title", "message", "priority"}
    text, headers = webhook_request("ntfy", alert)
    assert text.endswith(b"Fix: Do it.")
    assert str(make_header(decode_header(headers.pop("Title")))) == "n\u00f6de: garbage"
    assert headers == {"Priority": "high", "Tags": "warning"}


@pytest.mark.parametrize(
    ("tokens", "is_broken"),
    [
        (["?"] * 20, True),
        ([" the", " cat", " sat"] * 8, True),
        ([""] * 20, True),
        (["\u4e2d", " \u043c\u0438\u0440", " ok", "\u0633", "\ud55c", "\u0e01"], True),
        (["?"] * 3, False),
        (["|", "---", "|", "---", "|", "---", "|", "\n", "|", " Bread"], False),
        (["\u79c1", "\u306f", "\u30d1\u30f3", " (bread)", " \u03b1", "\u3067\u3059"], False),
        ([f" {number}," for number in range(30)], False),
    ],
)
def test_a_stream_is_broken_only_if_all_of_it_repeats_or_is_a_jumble(tokens, is_broken):
    events = (json.dumps({"choices": [{"delta": {"content": it}}]}) for it in tokens)
    data = "".join(f"a1\r\ndata: {event}\n\n\r\n" for event in events).encode()
    assert streams.tokens_in(b'tent":"cut off"}' + data) == tokens
    assert streams.is_broken(tokens) == is_broken


@pytest.mark.parametrize(
    ("rule", "is_published", "matters"),
    [
        ("-A ufw-user-input -p tcp -m tcp --dport 8089 -j ACCEPT", False, True),
        ("-A INPUT -p tcp -m multiport --dports 22,8000:9000 -j DROP", False, True),
        ("    tcp dport { 22, 8080-8090 } drop", False, True),
        ("-A INPUT -p tcp -m tcp --dport 18089 -j DROP", False, False),
        ("-P INPUT DROP", False, False),
        ("-P INPUT DROP", True, True),
        ("-A DOCKER-USER -i eth1 -j DROP", True, True),
        ("-A DOCKER-USER -j RETURN", True, False),
        ("-A DOCKER ! -i br-1 -o br-1 -p tcp -m tcp --dport 8089 -j ACCEPT", True, False),
    ],
)
def test_requests_are_not_held_past_a_firewall_rule_that_concerns_the_port(
    rule, is_published, matters
):
    port = firewall.Port(ip_address("0.0.0.0"), 8089, is_published)
    assert firewall.filters(rule, port) == matters
