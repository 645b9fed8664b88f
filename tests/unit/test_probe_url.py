"""The probe against servers that misbehave in ways that the real one cannot be made to."""

import itertools
import socket
import ssl
import subprocess
import time

import pytest

from llamaops.agent.errors import Failure
from llamaops.operations.probe import probe_url
from tests.unit.servers import capital, completion


def thinker(request):
    enough = request["max_tokens"] > 100
    yield (
        completion(capital(request))
        if enough
        else completion(reasoning="Let me think", finish="length")
    )


def trickle(_request):
    for _ in range(100):
        time.sleep(0.05)
        yield b" "


def verdict(url, timeout=60):
    return probe_url(url, timeout, "", exact_ok=False).verdict.name


@pytest.mark.parametrize(
    ("reply", "status", "expected"),
    [
        (thinker, 200, "ok"),
        (lambda _: [completion("?" * 32, finish="length")], 200, "garbage"),
        (lambda _: [completion("Bread is made from flour.")], 200, "garbage"),
        (lambda _: [b"<html>"], 200, "unknown"),
        (lambda _: [completion("Paris")[:30]], 200, "unknown"),
        (lambda _: [b"[" * 2**16] * 200, 200, "unknown"),
        (lambda _: itertools.repeat(b"?" * 2**16, 2**16), 200, "unknown"),  # all but endless
        (lambda _: [b"{}"], 401, "unauthorized"),
        (lambda _: [b'{"error": {"message": "Loading model"}}'], 503, "loading"),
        (lambda _: [b'{"error": "server busy, maximum pending requests exceeded"}'], 503, "busy"),
        (lambda _: [b"<h1>Service Unavailable</h1>"], 503, "unknown"),
        (
            lambda _: [completion("What is the capital of this land? " * 9, finish="length")],
            200,
            "garbage",
        ),
    ],
)
def test_each_reply_has_a_verdict(serve, reply, status, expected):
    assert verdict(serve(reply, status).url) == expected


def test_a_reply_that_never_ends_is_a_hang(serve):
    assert verdict(serve(trickle).url, 0.5) == "wedged"


@pytest.mark.parametrize("path", ["/", "/v1", "/v1/chat/completions", "/health"])
def test_a_probe_is_bounded_and_takes_any_form_of_the_address(serve, path):
    server = serve(thinker)
    assert verdict(server.url + path) == "ok"
    assert [request["max_tokens"] for request in server.requests] == [32, 512]
    assert all("ignore_eos" not in request for request in server.requests)
    assert server.requests[0]["chat_template_kwargs"] == {"enable_thinking": False}


def test_a_closed_port_is_down():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert verdict(f"127.0.0.1:{closed.getsockname()[1]}") == "down"


@pytest.mark.parametrize("url", ["", "ftp://localhost", "http://localhost:x"])
def test_a_bad_address_is_refused(url):
    with pytest.raises(Failure, match="--url"):
        verdict(url)


def test_a_certificate_that_is_not_trusted_is_no_outage(serve, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=own -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True)
    context, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), serve(thinker)
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    url = server.url.replace("http", "https")
    found = probe_url(url, 60, "", exact_ok=False).verdict
    assert (found.name, "SSL_CERT_FILE" in found.reason) == ("unknown", True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert verdict(url) == "ok"
