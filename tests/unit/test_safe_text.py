"""What may be shown of a log, a profile and a Compose file."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from llamaops.agent.stack import safe_log, safe_text

SECRETS = st.sampled_from(["Zq7private", "Zq7 private", "a:Zq7@b", "Zq7/+x==", "Zq7\nZq7: Zq7"])
PLACES = st.sampled_from(
    [
        lambda it: {"command": it},
        lambda it: {"command": ["run", "-x", it]},
        lambda it: {"entrypoint": ["sh", "-c", f"a\nb {it}\n"]},
        lambda it: {"environment": {"A": it, "image": it}},
        lambda it: {"environment": [f"A={it}"]},
        lambda it: {"labels": {"a.b": it}},
        lambda it: {"healthcheck": {"test": ["CMD", it]}},
        lambda it: {"build": {"args": {"volumes": it}}},
        lambda it: {"logging": {"options": {"url": f"https://logs.example/{it}"}}},
    ]
)


@given(secret=SECRETS, place=PLACES, flow=st.sampled_from([False, True, None]), data=st.data())
def test_no_style_of_yaml_shows_a_secret(secret, place, flow, data):
    service = {"image": "a/b:1", **place(secret)}
    document = {"name": "a", "x-shared": {"b": place(secret)}, "services": {"s": {}, "t": service}}
    style = {"default_style": data.draw(st.sampled_from([None, '"', "|"])), "width": 30}
    text = yaml.dump(document, default_flow_style=flow, **style) + f"# {secret[:3]}\n"
    assert "Zq7" not in "\n".join(safe_text.compose_diff("", text, ours=""))
    assert "Zq7" not in json.dumps(safe_text.project(document, "s"))


def test_a_diff_shows_the_settings_that_take_no_secret():
    text = "services:\n  ui:\n    image: a/B:1\n    ports:\n    - 1:2\n    environment:\n      TZ: UTC\n"
    assert safe_text.compose_diff("", text, ours="") == [f"+ {it}" for it in text.splitlines()]


@pytest.mark.parametrize(
    ("name", "value", "is_plain"),
    [
        ("URL", "http://llama-server:8080/v1", True),
        ("TZ", "Europe/Berlin", True),
        ("CUDA_VISIBLE_DEVICES", "0,1", True),
        ("", "--port 8080 --data /srv/data", True),
        ("DB_PASSWORD", "1234", False),
        ("", "--token abc", False),
        ("URL", "https://ntfy.example/Zq7", False),
        ("URL", "postgres://me:pw@db/a", False),
    ],
)
def test_a_plain_value(name, value, is_plain):
    assert safe_text.is_plain(name, value) == is_plain


def test_a_log_keeps_its_numbers_and_its_errors_and_counts_the_rest():
    kept = [
        "[40001] 0.07.992.996 I slot      release: id  0 | task 241 | stop processing: n_tokens = 1",
        "ggml_backend_cuda_buffer_type_alloc_buffer: cudaMalloc failed: out of memory",
        "/src/ggml-cuda/ggml-cuda.cu:97: CUDA error",
    ]
    private = [
        "0.08.584.792 D slot process_toke: id  0 | task 1 | n_decoded = 1, next token: 5 'mine'",
        "0.08.584.792 E srv    send_error: task id = 1, error: mine",
        "error: mine",
        "HTTP error: mine",
        "  what():  Unexpected empty grammar stack after accepting piece: mine",
    ]
    assert safe_log.shown([*kept, *private])[:-1] == tuple(kept)
    assert safe_log.shown(private)[0].startswith("(5 left out")
