"""A download from a hub that redirects to its storage, as Hugging Face does."""

import hashlib
import os
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from llamaops.agent import clock
from llamaops.agent.errors import Failure
from llamaops.agent.models.download import Download
from llamaops.agent.models.hub import Blob, Hub
from llamaops.agent.state.change import HubConfig
from llamaops.agent.system import downloads


@contextmanager
def serving(reply):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = reply()
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(clock, "sleep", lambda _: None)


def test_one_refusal_by_the_storage_is_tried_again(tmp_path):
    replies = iter([(403, {}, b""), (200, {}, b"weights")])
    blob = Blob("m.gguf", 7, hashlib.sha256(b"weights").hexdigest())
    with (
        serving(replies.__next__) as storage,
        serving(lambda: (302, {"Location": storage}, b"")) as hub,
    ):
        Hub(HubConfig(hub)).download("a/b", "0" * 40, blob, tmp_path / "blob")
    assert (tmp_path / "blob").read_bytes() == b"weights"


def listing_replies():
    return [(200, {}, b'{"sha": "%s"}' % (b"0" * 40)), (200, {}, b"[]")]


def test_a_listing_survives_one_503():
    with serving(iter([(503, {}, b""), *listing_replies()]).__next__) as hub:
        assert Hub(HubConfig(hub)).listing("a/b") == ("0" * 40, {})


@pytest.mark.parametrize(
    ("headers", "said"),
    [
        ({"X-Error-Code": "GatedRepo"}, "is gated"),
        ({"X-Error-Message": "Invalid credentials in Authorization header"}, "refuses your token"),
        ({}, "has no such model"),
    ],
)
def test_the_hubs_own_refusal_is_explained_by_its_headers(headers, said):
    with serving(lambda: (401, headers, b"")) as hub, pytest.raises(Failure, match=said):
        Hub(HubConfig(hub, "token")).listing("a/b")


def test_a_service_uses_the_proxy_in_etc_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    with serving(iter(listing_replies()).__next__) as proxy:
        monkeypatch.setattr(downloads, "read_text", lambda _: f"PATH=/bin\nhttp_proxy={proxy}\n")
        assert Hub(HubConfig("http://127.0.0.1:1")).listing("a/b") == ("0" * 40, {})


def test_a_download_survives_one_bad_tls_record(tmp_path):
    def open_range(_start, _end):
        if errors:
            raise errors.pop()
        return downloads.open_url(storage, {})

    errors = [ssl.SSLError("bad record mac")]
    with serving(lambda: (200, {}, b"weights")) as storage:
        Download("m", 7, hashlib.sha256(b"weights").hexdigest(), open_range).to(tmp_path / "blob")
    assert (tmp_path / "blob").read_bytes() == b"weights"
