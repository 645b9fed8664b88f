"""What clients find in /v1/models, and what a change tells the operator."""

import pytest

from tests.sim import clients
from tests.sim.world import URL


def listed(world):
    return [it["id"] for it in clients.get(URL, "/v1/models")["data"]]


@pytest.mark.parametrize(
    ("name", "ids"), [("assistant", ["embed"]), ("main", ["~embed"]), ("embed", ["~embed"])]
)
def test_the_chat_model_keeps_its_id_and_comes_first(world, inv, name, ids):
    world.add_retrieval_profiles()
    inv.group("rag", "MODELS=embed,small")
    inv.profile("large", "ALIAS=a,b")
    world.deploy(llama_model_name=name)
    for profile, others in (("large", []), ("rag", ids), ("small", [])):
        switched = inv("switch-profile", profile, "--json")
        assert (listed(world), switched.json["model"]) == ([name, *others], name)
        assert "clients lose the id" not in switched.err
        assert world.chat("What is the capital of France?", model=name)["choices"]
    assert "clients lose the embedding model" in switched.err


def test_a_model_of_a_router_is_still_named_by_its_profile(world, inv):
    world.deploy_a_router(llama_model_name="main")
    assert world.chat("What is the capital of France?", model="small")["choices"]
    assert inv.json("health", "--model", "small")["verdict"] == "ok"
    embed = world.engine_of("~embed")
    world.fault("cpu-fallback", "main")
    world.wait_until(lambda: world.remedies)
    assert (world.remedies, world.engine_of("~embed")) == ([("reload", "ok")], embed)


def test_a_plan_names_the_id_that_clients_lose(deployed, inv):
    inv.profile("large", "ALIAS=zeta,alpha")
    assert (
        "clients lose the id qwen3.6: /v1/models will list alpha"
        in inv("switch-profile", "large").out
    )
    assert listed(deployed) == ["alpha"]
    inv.node["llama_model_name"] = "main"
    assert "clients lose the id alpha" in inv("deploy", "--check").out


def test_a_pull_leaves_the_name_out_of_the_profile(world, inv):
    world.deploy("ALIAS=mine", llama_model_name="main")
    world.disk.append("/opt/llama/.env", "BATCH=64\n")
    inv("sync", "--pull")
    assert (inv.path.parent / "profiles/small.env").read_text().endswith("ALIAS=mine\nBATCH=64\n")


def changes(ran):
    return [line.strip() for line in ran.out.splitlines() if line.strip()[:2] in ("- ", "+ ")]


def test_a_change_shows_only_the_operators_keys_from_old_to_new(deployed, inv):
    deployed.add_retrieval_profiles()
    assert changes(inv("switch-profile", "large")) == ["- CTX=2048", "+ CTX=8192"]
    assert changes(inv("switch-profile", "rag")) == ["+ MODELS=small,embed", "+ MODELS_MAX=2"]
    for name in ("small", "large", "a", "b"):  # so many files that the rest is summarised
        inv.profile(name, "CTX=1024")
    edit = ["- CTX=2048  (in small)", "+ CTX=1024  (in small)"]
    status, deploy = inv("status"), inv("deploy")
    assert changes(status) == changes(deploy) == edit
    assert "Point your clients" not in deploy.out


def test_the_plan_and_the_history_mention_a_changed_key(world, inv):
    inv.env["KEY"] = "first-secret"
    first = world.deploy(llama_api_key_env="KEY").out
    assert 'export OPENAI_BASE_URL=http://127.0.10.4:8089/v1 OPENAI_API_KEY="$KEY"' in first
    inv.env["KEY"] = "second-secret"
    said = inv("deploy").text + inv("history").text
    assert (said.count("1 API key added, 1 API key revoked"), "-secret" in said) == (2, False)


def test_an_edit_of_the_name_on_the_node_is_not_pulled_in_vain(world, inv):
    world.deploy(llama_model_name="main")
    world.disk.edit("/opt/llama/.env", "ALIAS=main", "ALIAS=mine")
    assert "Set llama_model_name" in inv("sync", "--pull", code=2).err


def test_a_routers_new_names_are_shown_as_aliases(world, inv):
    world.deploy_a_router()
    inv.node["llama_model_name"] = "assistant"
    ran = inv("deploy")
    assert "+ ALIAS=assistant  (in small)" in changes(ran)
    assert "MEMBER_" not in ran.out
