"""Embedding and rerank models, and several models behind one port."""

import pytest

from tests.sim import clients
from tests.sim.models import Model
from tests.sim.world import URL

FRANCE = "What is the capital of France?"


@pytest.fixture
def deployed(world):
    world.add_retrieval_profiles()
    world.deploy()
    return world


@pytest.fixture
def rag(deployed, inv):
    inv("switch-profile", "rag")
    return deployed


def answers(world, model, **options):
    return "Paris" in world.chat(FRANCE, model=model, **options)["choices"][0]["message"]["content"]


def verdicts(result):
    return {it["profile"]: it["verdict"] for it in result["models"]}


def assert_timed_as_retrieval(result, name):
    assert result["profile"] == name
    for level in result["levels"]:
        assert (level["failures"], level["generation"]) == ([], None)
        assert 1000 < level["prompt"]["median"] <= 5000


@pytest.mark.parametrize("name", ["embed", "rerank"])
def test_a_retrieval_model_is_verified_measured_and_healed(deployed, inv, name):
    assert inv.json("switch-profile", name)["baseline"] > 1000
    assert inv.json("probe", "--url", URL)["verdict"] == "ok"
    assert_timed_as_retrieval(inv.json("bench", "--runs", "2"), name)
    assert 100 < inv.json("fit", name)["vram"] / 2**20 < 1000
    deployed.fault("garbage")
    assert "NaN" in inv("probe", "--url", URL, code=1).text
    assert "NaN" in inv("health", code=1).text
    deployed.await_alert("ended")
    deployed.fault("slow")
    assert inv.json("health", code=1)["verdict"] == "slow"


def test_every_model_is_verified_and_old_clients_are_answered(deployed, inv):
    result = inv.json("switch-profile", "rag")
    assert verdicts(result) == {"small": "ok", "embed": "ok"}
    assert [it["baseline"] > 100 for it in result["models"]] == [False, True]
    assert answers(deployed, "small")
    assert answers(deployed, "qwen3.6")
    assert len(clients.embed(URL, "A cat", "embed")) == 384
    assert inv.json("deploy")["changed"] == 0
    assert verdicts(inv.json("probe", "--url", URL)) == {"small": "ok", "embed": "ok"}


def test_the_api_key_protects_the_children_and_is_not_in_the_preset(rag, inv):
    inv.env["KEY"], inv.node["llama_api_key_env"] = "s3cret", "KEY"
    inv("deploy")
    assert [it.child.api.keys for it in rag.router.loaded] == [{"s3cret"}] * 2
    presets = rag.disk.contents("/opt/llama/models/llamaops-presets")
    assert presets
    assert "s3cret" not in str(presets)


@pytest.mark.parametrize("misses_the_failure", [False, True])
def test_a_member_that_cannot_load_rolls_the_release_back(deployed, inv, misses_the_failure):
    inv.profile("broken", "SPEC_TYPE=draft-mtp")
    inv.group("pair", "MODELS=small,embed,broken\nMODELS_MAX=2")
    inv("deploy")
    stop = deployed.at_each_router(
        lambda it: setattr(it, "misses_failed_loads", misses_the_failure)
    )
    error = inv("switch-profile", "pair", code=3).err
    stop()
    assert "broken" in error
    assert "failed to create MTP context" in error
    assert deployed.context == 2048


def test_a_member_that_answers_garbage_rolls_the_release_back(rag, inv):
    rag.publish("acme/nan", Model(kind="embedding", has_nan=True, weights_mib=100))
    inv.profile("embed", "MODEL=acme/nan:Q4_K_M\nKIND=embedding")
    assert "embed: its vectors are NaN" in inv("deploy", code=3).err
    assert verdicts(inv.json("health")) == {"small": "ok", "embed": "ok"}


@pytest.mark.full
def test_rollback_goes_both_ways_and_a_reboot_brings_all_back(rag, inv):
    inv("rollback")
    assert rag.context == 2048
    assert verdicts(inv.json("rollback")) == {"small": "ok", "embed": "ok"}
    rebooted = inv.json("validate-reboot", "--reboot", "host", "--yes")
    assert verdicts(rebooted) == {"small": "ok", "embed": "ok"}


@pytest.mark.full
def test_an_edit_to_a_member_is_deployed_through_the_gate(rag, inv):
    inv.profile("small", "CTX=4096")
    assert "+ MEMBER_1_CTX=4096" in inv("deploy", "--diff").out
    inv("deploy")
    assert rag.engine_of("small").context == 4096
    inv("rollback")
    assert rag.engine_of("small").context == 2048


def test_a_switch_by_hand_works(rag):
    for profile in ("small", "rag"):
        rag.switch_by_hand(profile)
        assert answers(rag, "qwen3.6")
    assert rag.engine_of("embed")


def test_a_switch_waits_for_a_members_running_request(rag, inv):
    client = rag.client(tokens=1000, model="small")
    rag.wait(1)
    inv("switch-profile", "small")
    assert (len(client.answers), client.failures) == (1, [])


@pytest.mark.full
def test_a_request_that_comes_for_an_idle_model_during_the_drain_is_not_cut_off(deployed, inv):
    small = deployed.publish("acme/s", Model(weights_mib=500)) + "\nCTX=8192"
    inv.profile("small", small)
    inv.profile("large", small)
    inv.group("two", "MODELS=small,large")
    inv("switch-profile", "two")
    first = deployed.client(model="large", tokens=1200)
    deployed.wait(1)
    restart = inv.start("restart")
    deployed.wait(20)
    second = deployed.client(model="small", tokens=1400)
    restart.result()
    assert (first.wait().failures, second.wait().failures) == ([], [])


def test_a_file_that_two_members_share_needs_its_space_once(deployed, inv):
    line = deployed.publish("acme/big", Model(padding=8 * 2**20, weights_mib=500))
    inv.profile("one", line)
    inv.profile("two", f"{line}\nCTX=4096")
    inv.group("pair", "MODELS=one,two")
    deployed.disk.free = (64 + 12) * 2**20
    assert verdicts(inv.json("switch-profile", "pair")) == {"one": "ok", "two": "ok"}


def test_a_member_on_the_cpu_is_not_said_to_be_on_the_gpu(deployed, inv):
    inv.profile("large", "CTX=8192\nDEVICE=none")
    inv.group("pair", "MODELS=embed,large")
    inv("switch-profile", "pair")
    assert inv.json("health")["reason"] == (
        "embed gives a right answer, on the GPU, at its usual speed; "
        "large gives a right answer, at its usual speed"
    )


def test_an_old_build_serves_several_models_and_one_under_the_usual_name(rag, inv):
    assert verdicts(inv.json("upgrade", "--image", "llama:b8646")) == {"small": "ok", "embed": "ok"}
    assert answers(rag, "qwen3.6")
    inv("switch-profile", "small")
    assert rag.server.api.options["--alias"] == "qwen3.6"


def test_a_members_name_may_have_an_accent(deployed, inv):
    inv.profile("mod\u00e8le")
    inv.group("pair", "MODELS=embed,mod\u00e8le")
    assert verdicts(inv.json("switch-profile", "pair")) == {"embed": "ok", "mod\u00e8le": "ok"}
    assert answers(deployed, "mod\u00e8le")


@pytest.mark.parametrize("listing", ["error", "silent"])
class TestARouterThatDoesNotListItsModels:
    def test_it_is_not_ok(self, rag, inv, listing):
        rag.node("systemctl", "stop", "llama-gpu-watchdog.timer")
        rag.fault("garbage", "small")
        rag.router.listing = listing
        for command in (["health"], ["status"], ["probe", "--url", URL]):
            result = inv.json(*command, code=1)
            assert result["verdict"] == "unknown"
            assert "does not list its models" in result["reason"]
        inv.node["watchdog_interval"] = 31  # a reload of systemd makes the deploy verify it
        assert "does not list its models" in inv("deploy", code=4).err

    def test_the_operator_is_told_after_a_boot_and_again_when_it_ends(self, rag, listing):
        rag.at_each_router(lambda router: setattr(router, "listing", listing))
        rag.cut_power()
        rag.wait(300)
        assert "left alone" in rag.node.systemd.output("llama-postboot-restart.service")
        rag.router.listing = "ok"
        rag.await_alert("ended")
        assert (rag.alerts, rag.remedies) == ([("began", "unknown"), ("ended", "ok")], [])

    @pytest.mark.full
    def test_no_request_is_cut_off(self, rag, inv, listing):
        client = rag.client(tokens=1000, model="small")
        rag.wait(1)
        rag.router.listing = listing
        assert "--now" in inv("switch-profile", "small", code=2).err
        assert client.wait().failures == []
        inv("switch-profile", "small", "--now")


def test_one_model_can_be_named(rag, inv):
    assert verdicts(inv.json("health", "--model", "embed")) == {"embed": "ok"}
    assert "Did you mean embed?" in inv("health", "--model", "embd", code=2).err
    assert "eval time" in inv("logs", "--model", "small").out
    assert "eval time" not in inv("logs", "--model", "embed").out
    asked = len(rag.engine_of("small").requests)
    assert_timed_as_retrieval(inv.json("bench", "--model", "embed", "--runs", "2"), "embed")
    assert len(rag.engine_of("small").requests) <= asked + 2  # the check before the run
    assert "small" not in inv("fit", "rag", "--model", "embed").out
    assert all(name in inv("status").out for name in ("small", "embed"))


def test_a_limit_below_the_number_of_models_is_warned_of(deployed, inv):
    inv.group("either", "MODELS=small,large\nMODELS_MAX=1")
    assert "may evict a model in the middle of an answer" in inv("switch-profile", "either").out
    assert [it.name for it in deployed.router.loaded] == ["small"]


def test_fit_adds_up_the_worst_set(deployed, inv):
    inv.group("both", "MODELS=embed,small,large")
    inv.group("either", "MODELS=embed,small,large\nMODELS_MAX=2")
    vram = {it: inv.json("fit", it)["vram"] for it in ("embed", "small", "large", "both", "either")}
    assert vram["both"] == pytest.approx(vram["embed"] + vram["small"] + vram["large"], abs=2)
    assert vram["either"] == pytest.approx(vram["small"] + vram["large"], abs=2)


@pytest.mark.full
def test_prune_keeps_every_members_files(rag, inv):
    inv("switch-profile", "rerank")
    inv("switch-profile", "rag")
    (inv.path.parent / "profiles/rerank.env").unlink()
    for number in range(5):  # until no kept release has it
        inv.profile("small", f"CTX={1024 + number}")
        inv("deploy")
    inv("prune", "--yes")
    kept = {path.split("/")[4] for path in rag.disk.glob("/opt/llama/models/*/blobs/*")}
    assert kept == {"models--acme--chat-GGUF", "models--acme--embed"}
    assert verdicts(inv.json("restart")) == {"small": "ok", "embed": "ok"}


@pytest.mark.parametrize(
    ("group", "member", "said"),
    [
        ("MODELS=small,other\nCTX=10", "", "group.env:2: CTX cannot be used with MODELS"),
        ("MODELS=small,small", "", "group.env:1: MODELS: small is named twice"),
        ("MODELS=small,rag", "", "group.env:1: MODELS names rag, which has MODELS itself"),
        ("MODELS=small,group", "", "group.env:1: MODELS names group, which has MODELS itself"),
        ("\nMODELS=small,embd", "", "group.env:2:"),
        ("MODELS=small,other", "PORT=9000", "other.env:6: PORT cannot be 9000"),
        ("MODELS=small,other", "ALIAS=small", "other.env:6: the name small would mean both"),
        ("MODELS=small,other", "EXTRA_ARGS=--temp '1;2'", "other.env:6: a router would cut"),
    ],
)
def test_a_mistake_is_refused_with_its_line(world, inv, group, member, said):
    world.add_retrieval_profiles()
    inv.group("group", group)
    inv.profile("other", member)
    assert said in inv("show-profile", "group", code=2).err
