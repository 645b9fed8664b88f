"""A webhook receiver on the guest's loopback. It keeps each request as a line of /srv/inbox.jsonl.

While /srv/inbox.down exists it answers 503, and keeps nothing.
"""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

INBOX = Path("/srv/inbox.jsonl")


class Inbox(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        down = INBOX.with_suffix(".down").exists()
        if not down:
            with INBOX.open("a") as file:
                request = {"path": self.path, "headers": dict(self.headers), "body": body}
                print(json.dumps(request), file=file)
        self.send_response(503 if down else 204)
        self.end_headers()

    do_GET = do_POST


def main(_argv: list[str]) -> None:
    HTTPServer(("127.0.0.1", 8001), Inbox).serve_forever()
