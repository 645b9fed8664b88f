"""What worked must go on working: the checks that ask what clients ask."""

import json

import pytest

from llamaops.agent.probe.speed import BASELINE_TOKENS
from tests.sim.docker import Image
from tests.sim.models import Model
from tests.sim.world import STATE

CHAT_CHECKS = ["content", "stream", "tools", "json", "cache", "long-answer", "slots"]
THINKER = {"can_think": True, "thinking_tokens": 1000}


def results(document):
    return {it["name"]: it["result"] for it in document["checks"]}


def upgrade(world, bug="", *flags, code=0):
    world.node.docker.tag(Image(bug=bug), name := f"llama:{len(world.node.docker.images)}")
    return world.inv("upgrade", "--image", name, *flags, code=code)


def was_checked(engine):
    return any("weather" in question for question in engine.questions)


def forget_the_checks(world):
    """Leave the releases as an earlier version wrote them."""
    for path in world.disk.glob(f"{STATE}/releases/*"):
        release = json.loads(world.disk.read(path))
        del release["checks"]
        world.disk.write(path, json.dumps(release))


def test_a_release_records_what_it_passed(world, inv):
    expected = dict.fromkeys(CHAT_CHECKS, "passed") | {"image": "skipped"}
    assert results(inv.json("deploy")) == results(inv.json("status")) == expected
    assert f"passes   {', '.join(CHAT_CHECKS)}" in inv("status").out


@pytest.mark.parametrize(
    ("line", "check", "said"),
    [
        ("EXTRA_ARGS=--skip-chat-parsing", "tools", "the call came as text: '<tool_call>"),
        pytest.param("JINJA_FLAG=--no-jinja", "tools", "HTTP 500", marks=pytest.mark.full),
        pytest.param(
            "EXTRA_ARGS=--no-cache-prompt", "cache", "reuses 0 of", marks=pytest.mark.full
        ),
    ],
)
def test_an_edit_that_loses_a_check_is_rolled_back_unless_that_is_accepted(
    deployed, inv, line, check, said
):
    inv.profile("small", line)
    refused = inv("deploy", code=3).err
    assert f"no longer passes the check {check}: " in refused
    assert said in refused
    assert f"--accept-loss {check}" in refused
    assert results(inv.json("health", "--full"))[check] == "passed"

    inv("deploy", "--accept-loss", "json", code=3)
    assert f"clients lose {check}" in inv("deploy", "--accept-loss", f"json,{check}").out
    inv.profile("small", f"{line}\nCTX=4096")
    assert results(inv.json("deploy"))[check] == "failed"


def test_a_misspelt_check_changes_nothing(deployed, inv):
    inv.profile("small", "CTX=4096")
    before = deployed.files()
    assert "Did you mean tools?" in inv("deploy", "--accept-loss", "tool", code=2).err
    assert deployed.files() == before


def test_a_switch_goes_through_and_says_what_clients_lose(deployed, inv):
    inv.profile("plain", deployed.publish("acme/plain", Model(calls_tools=False)))
    assert "clients lose tools: its chat template has no" in inv("switch-profile", "plain").out
    assert "clients lose" not in inv("switch-profile", "small").out
    assert not was_checked(deployed.engine), "a kept release has its results"


@pytest.mark.full
def test_a_switch_to_the_same_profile_is_an_edit_and_so_is_a_restart_after_one_by_hand(
    deployed, inv
):
    inv.profile("small", "EXTRA_ARGS=--no-cache-prompt")
    inv("switch-profile", "small", code=3)
    deployed.disk.append("/opt/llama/.env", "EXTRA_ARGS=--skip-chat-parsing\n")
    deployed.in_the_stack("docker", "compose", "up", "-d")
    deployed.wait(10)
    for task in ("start", "restart"):
        assert "the check tools" in inv(task, code=3).err
        assert not deployed.engine.bug
        deployed.disk.append("/opt/llama/.env", "EXTRA_ARGS=--skip-chat-parsing\n")


def test_a_restart_and_a_rollback_repeat_no_check(deployed, inv):
    upgrade(deployed)
    assert was_checked(deployed.engine)
    for task in ("restart", "rollback"):
        assert results(inv.json(task))["tools"] == "passed"
        assert not was_checked(deployed.engine)


@pytest.mark.full
def test_a_release_of_an_earlier_version_is_checked_before_it_is_replaced(deployed, inv):
    forget_the_checks(deployed)
    inv("restart")
    assert (inv.json("status")["checks"], was_checked(deployed.engine)) == ([], False)
    assert "the check json" in upgrade(deployed, "schemas give prose", code=3).err
    assert results(inv.json("status"))["json"] == "passed"


@pytest.mark.full
def test_a_broken_old_server_does_not_stand_in_the_way(deployed, inv):
    forget_the_checks(deployed)
    deployed.fault("garbage")
    upgrade(deployed)
    assert results(inv.json("status"))["tools"] == "passed"


@pytest.mark.full
def test_a_check_that_never_passed_refuses_nothing_even_if_it_kills_the_server(world, inv):
    world.node.docker.tag(Image(bug="the second turn crashes"), "llama:old")
    assert (
        "does not pass the check cache: the server died"
        in world.deploy(llama_image="llama:old").out
    )
    assert results(inv.json("status"))["long-answer"] == "passed"
    upgrade(world, "the second turn crashes")
    assert inv.json("health")["verdict"] == "ok"


@pytest.mark.full
def test_one_part_of_a_check_is_kept_though_another_never_passed(world):
    world.node.docker.tag(Image(bug="late system message"), "llama:old")
    assert "passes   content" in world.deploy(llama_image="llama:old").out
    upgrade(world, "streamed calls", "--accept-loss", "tools")
    assert "the call came as text" in upgrade(world, "calls come as text", code=3).err


@pytest.mark.full
def test_a_failure_that_does_not_come_again_is_no_loss(deployed):
    def fail_once():
        engine = deployed.engine
        engine.bug, submit = "schemas give prose", engine.submit
        seen = []

        def submit_and_recover(request):
            engine.bug = "" if seen else engine.bug
            seen.extend(["asked"] * ("Which city" in request.question))
            submit(request)

        engine.submit = submit_and_recover

    deployed.at_each_start(fail_once)
    assert "json" in upgrade(deployed).out.partition("passes ")[2]
    assert sum("Which city" in it for it in deployed.engine.questions) == 2


@pytest.mark.full
def test_a_skip_is_no_loss_and_keeps_the_earlier_pass(deployed, inv):
    inv.profile("small", "CTX=512")
    assert results(inv.json("deploy"))["tools"] == "skipped"
    inv("rollback")
    inv("rollback")
    inv.profile("small", "EXTRA_ARGS=--skip-chat-parsing")
    inv("deploy", code=3)


@pytest.mark.full
@pytest.mark.parametrize(
    "traits", [THINKER, {"thinks": True, "thinking_tokens": 1000}, {"thinks": True}]
)
def test_a_sound_thinking_model_is_never_refused(world, inv, traits):
    world.like_the_shipped_profile("small", **traits)
    assert "failed" not in results(inv.json("deploy")).values()
    for flags in ((), ("--compare",), ()):
        assert "clients lose" not in upgrade(world, "", *flags).out


@pytest.mark.parametrize("slots", [1, pytest.param(4, marks=pytest.mark.full)])
def test_the_checks_add_at_most_45_simulated_seconds(world, inv, slots):
    world.like_the_shipped_profile("small", **THINKER)
    path = inv.path.parent / "profiles/small.env"
    path.write_text(f"{path.read_text()}PARALLEL={slots}\n")
    inv("deploy")
    requests = world.engine.requests
    end_of_the_gate = max(it.ended for it in requests if it.limit == BASELINE_TOKENS)
    print(f"the checks took {requests[-1].ended - end_of_the_gate:.1f} s")
    assert requests[-1].ended - end_of_the_gate <= 45


@pytest.mark.full
def test_a_projector_and_vectors_are_kept_too(world, inv):
    world.disk.write("/opt/llama/models/eyes.gguf", Model().file())
    inv.profile("small", "MMPROJ=/models/eyes.gguf")
    assert results(inv.json("deploy"))["image"] == "passed"
    inv.profile("small")
    assert "the check image: the server has no projector" in inv("deploy", code=3).err

    world.add_retrieval_profiles()
    lost = [it for it in inv("switch-profile", "rag").out.splitlines() if " lost " in it]
    assert [it for it in lost if "clients lose image" not in it] == []
    assert (
        "the check vectors of embed: its vectors have a cosine"
        in upgrade(world, "other vectors", code=3).err
    )
    upgrade(world, "other vectors", "--accept-loss", "vectors")
    assert inv.json("health", "--full")["ok"]
    assert "clients lose vectors" in inv("rollback").out

    inv.group("rag", "MODELS=small")
    assert "clients lose vectors" in inv("deploy").out


def test_health_fails_only_for_a_check_that_this_release_has_passed(world, inv):
    world.deploy("EXTRA_ARGS=--no-cache-prompt")
    assert results(inv.json("health", "--full"))["cache"] == "failed"
    server, world.engine.bug = world.server, "a bad event"
    ran = inv("health", "--full", code=1)
    assert "no longer passes stream, tools" in ran.err
    assert "failed   stream: an event is no chat.completion.chunk: 'data: null'" in ran.out
    assert (inv.json("health")["verdict"], world.server) == ("ok", server)
    world.wait(600)
    assert world.remedies == [], "a lost check is no reason for a restart"


@pytest.mark.parametrize(
    "deployed", ["", pytest.param("a router", marks=pytest.mark.full)], indirect=True
)
def test_any_server_can_be_checked_by_its_address(deployed, inv):
    found = results(inv.json("probe", "--url", "127.0.0.1:8089", "--full"))
    assert {found[name] for name in CHAT_CHECKS} == {"passed"}


@pytest.mark.full
def test_depth_is_recorded_proven_and_compared(world, inv):
    world.deploy("CTX=32768")
    inv("bench", "--cases", "long", "--depth", "20K", "--runs", "1")
    world.chat("word" * 9000, 20)
    world.wait(120)
    (depth,) = inv.json("status")["depths"]
    assert (depth["proven"], round(depth["clients"], -2)) == (0, 9000), "a benchmark is no client"
    assert "run health --full --depth" in inv("status").out

    assert results(inv.json("health", "--full"))["depth"] == "skipped"
    assert results(inv.json("health", "--full", "--depth"))["depth"] == "passed"
    assert round(inv.json("status")["depths"][0]["proven"], -3) == 9000
    assert "run health --full --depth" not in inv("status").out

    assert "the check depth: at " in upgrade(world, "slow at depth", "--compare", code=3).err
    compared = json.loads(upgrade(world, "subtly worse", "--compare", "--json").out)
    assert (results(compared)["depth"], round(compared["drift"]["small"], 2)) == ("passed", 0.09)
    world.engine.bug = "empty at depth"
    inv("health", "--depth", "16K")
    inv("health", "--depth", "8K", code=1)


@pytest.mark.full
def test_a_model_that_never_recalled_is_not_refused_for_it(world):
    world.deploy("CTX=8192", Model(longest_recall=1000))
    assert results(json.loads(upgrade(world, "", "--compare", "--json").out))["depth"] == "failed"


@pytest.mark.full
def test_tune_prefers_a_context_from_which_the_model_recalls(world, inv):
    world.deploy("", Model(longest_recall=3000))
    tuned = inv.json("tune", "small", "--vary", "CTX=2048,4096", "--yes")
    assert [it["recalled"] for it in tuned["candidates"]] == [True, False]
    assert tuned["recommended"] == {"CTX": "2048"}


@pytest.mark.full
def test_faults_that_need_thinking_or_company(world):
    world.deploy("CTX=8192\nPARALLEL=2", Model(can_think=True, thinking_tokens=30))
    refused = upgrade(world, "calls stay in the reasoning", code=3).err
    assert "tools: with thinking on, the whole answer is in reasoning_content" in refused
    assert "slots: beside other requests" in upgrade(world, "garbage beside others", code=3).err


@pytest.mark.full
def test_a_model_that_slips_on_some_questions_is_not_refused(deployed):
    class Slipping(Model):
        def answer(self, question, *args, **options):
            is_hard = "Which city" in question and "Spain" not in question
            return super().answer("capital of Norway" if is_hard else question, *args, **options)

    deployed.at_each_start(lambda: setattr(deployed.engine, "model", Slipping()))
    assert "json" in upgrade(deployed).out.partition("passes ")[2]
