"""Where a download's token goes."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from llamaops.agent.system.downloads import open_url


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        target = self.path.partition("?")[2]
        self.send_response(307 if target else 200)
        self.send_header("Location", target)
        self.end_headers()
        self.wfile.write(self.headers.get("Authorization", "").encode())


@pytest.fixture
def servers():
    both = [HTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
    for server in both:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield [f"http://127.0.0.1:{server.server_port}" for server in both]
    for server in both:
        server.shutdown()
        server.server_close()


def test_a_token_follows_a_redirect_only_within_the_hub(servers):
    hub, other = servers
    with (
        open_url(f"{hub}/old?/renamed", {}, "t") as renamed,
        open_url(f"{hub}/?{other}/", {}, "t") as away,
    ):
        assert (renamed.read(), away.read()) == (b"Bearer t", b"")
