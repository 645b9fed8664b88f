"""The same cases against the simulated llama-server and the real one, for each of its modes."""

import json
from dataclasses import replace
from signal import SIGCONT, SIGSTOP, SIGTERM

import pytest

from llamaops.agent.probe import log
from llamaops.agent.probe.checks import Idle, RightAnswer
from llamaops.agent.probe.instance import Instance
from llamaops.agent.probe.judge import Evidence
from llamaops.agent.probe.probe import Probe
from llamaops.agent.probe.questions import ask, questions
from llamaops.agent.probe.speed import Speed
from llamaops.agent.stack import safe_log
from llamaops.operations.probe import probe_url
from tests.contracts.servers import TIMEOUT

BRIEFLY = 0.3  # seconds, for a reply that must not come
ROOMY = ("-c", "131072")  # an answer then runs for minutes


def verdict(server, timeout=TIMEOUT):
    return probe_url(server.url, timeout, "", exact_ok=False).verdict.name


def work(server):
    return server.api.workload(TIMEOUT)


def logged(server):
    return log.read(tuple(server.log.splitlines()))


def test_ok(server):
    server.start()
    props = server.get("/props")
    assert (props.get("total_slots"), props.get("is_sleeping")) == (1, False)
    assert props.get("default_generation_settings", "n_ctx") == 2048
    assert verdict(server) == "ok"

    before, reply = work(server), server.chat("Hello", 20)
    assert reply.get("choices", 0, "finish_reason") == "length"
    assert reply.get("timings", "predicted_n") == reply.get("usage", "completion_tokens") == 20
    after, (slot,) = work(server), server.api.slots(TIMEOUT)
    assert (after.requests, after.generated - before.generated) == (0, 20)
    assert after.decodes - before.decodes in (20, 21)
    assert (slot.busy, slot.decoded, slot.cap) == (False, 0 if server.is_release else 20, 20)
    server.wait_until(
        lambda: logged(server).last_task == slot.task and len(logged(server).answers) > 1
    )
    server.wait_until(lambda: logged(server).answers[-1].prompt)
    answer = logged(server).answers[-1]
    assert (answer.tokens, answer.prompt) == (20, reply.get("usage", "prompt_tokens") - 1)

    server.signal(SIGTERM)
    server.wait_until(lambda: server.has_ended)
    assert (server.status, verdict(server)) == (0, "down")


def test_garbage(server):
    server.start("-c", "512", model="nan")
    assert server.get("/health").get() == {"status": "ok"}
    answer = ask(server.api, next(questions("question")), 32, TIMEOUT)
    assert (answer.content, answer.finish, answer.nan) == ("?" * 32, "length", True)
    assert verdict(server) == "garbage"

    reply = server.chat("Hello", -1)  # with no limit, it runs until the context is full
    assert reply.get("usage", "prompt_tokens") + reply.get("usage", "completion_tokens") == 512
    server.wait_until(lambda: logged(server).answers[-1].truncated)
    assert not server.api.slots(TIMEOUT)[0].has_line_break


def test_wedged(server):
    server.start().hang_its_main_thread()
    assert (server.get("/health").status, server.get("/props").status) == (200, 200)
    assert {server.get(path, BRIEFLY).trouble for path in ("/metrics", "/slots")} == {"timeout"}
    assert verdict(server, BRIEFLY) == "wedged"


def test_slow(server):
    """A probe takes the speed from the server's own clock, and so does a reader of its log."""
    evidence = Evidence(floor=10**7, checks_gpu=False)
    probe = Probe(Instance(server.start().api, evidence, TIMEOUT)).examine([RightAnswer(), Speed()])
    assert probe.verdict.name == "slow"
    server.wait_until(lambda: len(logged(server).answers) == 3)
    assert logged(server).answers[-1].speed == pytest.approx(probe.evidence.speeds[-1], rel=0.05)


def test_busy(server):
    stream, hang_up = server.start(*ROOMY).open_stream("Hello")
    assert stream.readline().startswith(b"data: ")
    first, second = (server.send_and_leave_open("Hello", 4) for _ in range(2))
    server.wait_until(lambda: work(server).requests == 3)
    before = work(server)
    assert before.slots[0].busy
    server.wait_until(lambda: work(server).slots[0].decoded > before.slots[0].decoded)
    probe = Probe(Instance(server.api, Evidence(), TIMEOUT)).examine([Idle()])
    assert probe.verdict.name == "busy"

    first.close()  # on 9222, it stays in the queue for as long as another client's stream flows
    server.wait(1.5)
    server.wait_until(lambda: work(server).requests == (2 if server.is_release else 3))
    hang_up()  # a client that leaves in mid-answer frees its slot
    assert json.loads(second.getresponse().read())["usage"]["completion_tokens"] == 4
    second.close()
    server.wait_until(lambda: not work(server).requests)
    assert work(server).generated > 4 if server.is_release else work(server).generated == 8
    finished = [4] if server.is_release else [4, 4]
    server.wait_until(lambda: [answer.tokens for answer in logged(server).answers] == finished)


def test_a_client_that_hangs_up_is_noticed_once_the_server_is_quiet(server):
    connection = server.start(*ROOMY).send_and_leave_open("Hello", -1)
    server.wait_until(lambda: work(server).requests)
    connection.close()
    server.wait_until(lambda: logged(server).cancelled == (logged(server).last_task,))
    server.wait_until(lambda: not work(server).requests)
    assert (work(server).generated > 0) == server.is_release  # 9222 counts no cancelled answer


def test_loading(server):
    server.start(model="endless")
    assert {server.get(path).status for path in ("/health", "/props", "/slots")} == {503}
    assert server.chat("Hello", 1).get("error", "message") == "Loading model"
    assert verdict(server) == "loading"


@pytest.mark.parametrize("waker", ["/metrics", "/slots"])
def test_asleep(server, waker):
    server.start("--sleep-idle-seconds", "1")
    server.wait_until(lambda: server.get("/props").get("is_sleeping"))
    assert (server.get("/health").status, verdict(server)) == (200, "asleep")
    assert "exiting sleeping state" not in server.log
    assert server.get(waker).status == 200
    if server.is_release and waker == "/metrics":
        assert server.get("/props").get("is_sleeping")
    else:
        server.wait_until(lambda: "exiting sleeping state" in server.log)


def test_silent(server):
    server.start().signal(SIGSTOP)
    assert {server.get(path, BRIEFLY).trouble for path in ("/health", "/props")} == {"timeout"}
    server.signal(SIGCONT)
    assert verdict(server) == "ok"


def test_an_api_key(server):
    server.start("--api-key", "secret")
    statuses = [server.get(path).status for path in ("/health", "/v1/models", "/props", "/metrics")]
    assert (statuses, verdict(server)) == (
        [200, 401 if server.is_release else 200, 401, 401],
        "unauthorized",
    )


def test_a_thinking_model(server):
    reply = server.start(model="thinking").chat("What is the capital of Italy?", 4)
    assert not reply.get("choices", 0, "message", "content")
    assert reply.get("choices", 0, "message", "reasoning_content")
    assert verdict(server) == "ok"


def test_a_long_prompt_advances_by_batches_and_one_too_long_is_refused(server):
    reply = server.start("-b", "64", "-ub", "64").chat("word" * 400, 1)
    batches = -(-reply.get("timings", "prompt_n") // 64)
    assert work(server).decodes in (batches, batches + 1)
    assert server.chat("word" * 2500, 1).status == 400


@pytest.mark.parametrize(("cache_ram", "is_kept"), [("8192", True), ("0", False)])
def test_another_request_costs_a_cached_prompt_only_with_no_cache_in_ram(
    server, cache_ram, is_kept
):
    server.start("--cache-ram", cache_ram).chat("word" * 300, 1)
    assert server.chat("word" * 301, 1).get("timings", "cache_n") > 290
    assert verdict(server) == "ok"
    assert (server.chat("word" * 302, 1).get("timings", "cache_n") > 290) is is_kept


def test_a_streamed_answer(server):
    stream, hang_up = server.start().open_stream("Hello", 5, return_progress=True)
    *events, done = stream.read().decode().split("\n\n")[:-1]
    hang_up()
    chunks = [json.loads(event.removeprefix("data: ")) for event in events]
    assert any("prompt_progress" in chunk for chunk in chunks)
    assert sum(bool(chunk["choices"][0]["delta"].get("content")) for chunk in chunks) == 5
    assert (chunks[-1]["choices"][0]["finish_reason"], done) == ("length", "data: [DONE]")
    assert chunks[-1]["timings"]["predicted_n"] == 5


@pytest.mark.parametrize(
    ("args", "said"),
    [
        ("--no-such-flag", "invalid argument: --no-such-flag"),
        ("--device CUDA7", "invalid device: CUDA7"),
        ("--draft-max 4", "--draft-max"),
        ("--spec-type draft-mtp", "failed to create MTP context"),
        ("-m /absent.gguf", "error loading model"),
    ],
)
def test_a_start_that_fails(server, args, said):
    for _ in range(3):  # on a busy machine, the real one sometimes exits before it writes its log
        assert server.start(*args.split()).status == 1
        if said in server.log:
            break
    assert said in server.log


@pytest.mark.parametrize("flags", [(), ("--verbosity", "5"), ("-v",)])
def test_it_logs_a_clients_text_and_the_safe_lines_hold_none(server, flags):
    server.start(*flags)
    assert server.chat("zebra zebra", 5, stop=["zebra!"], grammar='root ::= "zebra"+').status == 200
    server.chat("zebra", 5, grammar="zebra zebra")
    assert server.chat("", 5, messages=[{"content": "zebra"}]).status == 500
    server.wait_until(lambda: "Missing 'role'" in server.log and "stop processing" in server.log)
    assert "zebra" in server.log
    safe = safe_log.shown(server.log.splitlines())
    assert not [line for line in safe if "bra'" in line or "zebra" in line]
    assert logged(server).errors_in_a_row == 1  # that line is not safe
    assert logged(server).ended[-1] == log.Ended(None, is_error=True)
    answered = (it for it in logged(server).ended if not it.is_error)
    without_it = replace(logged(server), errors_in_a_row=0, ended=tuple(answered))
    assert log.read(safe) == without_it or flags
    assert any("listening on" in line for line in safe)
