"""Real clients keep asking through real changes, on the node's own network and on Docker's."""

from contextlib import suppress
from http.client import HTTPException

import pytest

from benchmarks import clients
from lab import control, layout
from tests.support import write

PUBLISHED = 'services:\n  llama-server:\n    ports: ["8089:8089"]\n    networks: [default]\n'
BODY = '{"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}'
ASK = f"curl -fsS 127.0.0.1:8089/v1/chat/completions -d '{BODY}'"
LEFT = "(iptables-save; ip6tables-save; systemctl list-units) | grep llamaops-hold"


@pytest.fixture(scope="module", params=["the node's network", "a published port"])
def serving(lab, request):
    if request.param == "a published port":
        write(lab.inv.path.parent / "compose/lxc1004.yaml", PUBLISHED)
    else:
        control.reset()
    lab.inv.node["watchdog_restart_budget"] = 9
    lab.inv.profile("nan", f"MODEL={layout.NAN_MODEL}")
    lab.deploy_a_watchdog_to_run()
    return lab


def assert_nothing_is_left(lab):
    lab.node.wait_until(f'test -z "$( {LEFT} )"')


def test_no_request_fails_and_none_is_cut_or_wrong(serving):
    on_the_node = (
        f"while test -e /run/ask; do {ASK} >/dev/null || echo lost; sleep 0.2; done >/run/lost 2>&1"
    )
    serving.node.put("/run/ask", on_the_node)
    serving.node("systemd-run --quiet --collect --unit=ask sh /run/ask")
    with clients.asking() as users:
        assert serving.inv.json("switch-profile", "large")["requests_waited"] >= 4
        serving.inv("switch-profile", "nan", code=3)
        serving.inv("rollback")
        control.fault("cpu-fallback")
        serving.run_the_watchdog()
    assert serving.last_remedy() == ("watchdog", "restart", "ok")
    assert set(clients.total(users)) == {"right"}
    assert serving.node("rm /run/ask; cat /run/lost") == ""
    assert_nothing_is_left(serving)


def test_the_server_is_reachable_after_the_holder_is_killed(serving):
    with serving.chat("Hello", 100_000, stream=True, ignore_eos=True) as stream:
        serving.node("pkill -STOP llama-server")  # so that the drain lasts
        restart = serving.inv.start("restart")
        serving.node.wait_until("iptables -S INPUT | grep -q llamaops-hold")
        serving.node("pkill -KILL -f 'agent.* [c]hange '; pkill -CONT llama-server")
        assert restart.wait() == 2
        assert stream.readline().startswith(b"data: ")
    assert b"choices" in serving.chat("Hello", 1).read()
    assert_nothing_is_left(serving)


def test_garbage_inside_an_endless_stream_is_heard_and_healed(serving):
    serving.inv.profile("roomy", "CTX=131072")
    serving.inv("switch-profile", "roomy")
    with serving.chat("Hello", -1, stream=True, ignore_eos=True) as stream:
        stream.readline()
        control.fault("garbage")
        serving.node("systemctl start llama-gpu-watchdog.timer")
        assert not comes_to_its_end(stream)
    serving.node.wait_until(
        "tail -1 /var/lib/llamaops/history.jsonl | grep -q 'for garbage; now ok'"
    )
    serving.node("systemctl stop llama-gpu-watchdog.timer")
    assert any("ending a streamed answer" in it["reason"] for it in serving.history()[-4:])


def comes_to_its_end(stream):
    with suppress(OSError, HTTPException):
        return any(b"[DONE]" in line for line in stream)
    return False
