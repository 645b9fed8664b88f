"""An alert, as the real ntfy server reads it."""

import subprocess

import pytest

from llamaops.agent.system.http import send_request
from llamaops.agent.watchdog.alerts import Alert, call, webhook_request
from tests.support import eventually, free_port


@pytest.fixture
def ntfy(real_programs):
    address = f"127.0.0.1:{free_port()}"
    with subprocess.Popen([real_programs.ntfy(), "serve", "--listen-http", address]) as server:
        try:
            eventually(
                lambda: send_request(f"http://{address}/v1/health", 60, None, {}).status == 200
            )
            yield f"http://{address}"
        finally:
            server.kill()


def test_title_message_priority_and_tags_arrive_whole(ntfy):
    alert = Alert(
        "k\u00fcche-\u732b", "began", "garbage", "it answers '\u00bf\u00bf'", fix="Restart."
    )
    assert call(f"{ntfy}/llama", *webhook_request("ntfy", alert)) == ""
    got = eventually(lambda: send_request(f"{ntfy}/llama/json?poll=1", 60, None, {}).get())
    assert (got["title"], got["message"]) == (alert.title, alert.message)
    assert (got["priority"], got["tags"]) == (4, ["warning"])
