"""Between the real builds 8646 and 9222, which spell the draft flags differently."""

from tests.support import inv, inv_at_terminal


def test_upgrades_rollbacks_history_and_prune(deployed, operator):
    deployed.spoil()
    first = deployed.history()[-1]
    operator.profile("lab-small", "SPEC_DRAFT_N_MAX=2")
    operator("deploy")
    assert "--spec-draft-n-max" in deployed.container()["Args"]

    older = operator("upgrade", "--image", "llama-lab:b8646", "--json").json
    assert "--draft-max" in deployed.container()["Args"]
    assert operator("deploy", "--json").json["changed"] == 0

    operator.profile("strict", "EXTRA_ARGS=--draft-max 4")
    operator("switch-profile", "strict")
    started = deployed.started()
    assert (
        '"--draft-max": the argument has been removed'
        in operator("upgrade", "--ref", "b9222", code=2).err
    )
    assert "no tag or branch b1" in operator("upgrade", "--ref", "b1", code=2).err
    assert deployed.started() == started
    assert operator("rollback", "--to", older["release"], "--json").json["profile"] == "lab-small"

    built = operator("upgrade", "--ref", "master", "--json").json["image"]
    assert "--spec-draft-n-max" in deployed.container()["Args"]
    commit, cuda, architecture, _ = deployed.node(
        "docker exec llama-server sh -c 'read a < /build-arguments; echo $a'"
    ).split()
    assert (built, cuda, architecture) == (f"master ({commit[:9]})", "12.4.0", "61")
    deployed.node(f"sed -i s/{commit}/{'f' * 40}/ /srv/hub/git-refs")
    assert operator("deploy", "--json").json["changed"] == 0
    assert operator("rebuild", "--no-cache", "--json").json["image"] == built

    entries = deployed.history()
    entries = entries[entries.index(first) + 1 :]
    outcomes = [entry["outcome"] for entry in entries]
    assert outcomes == ["ok", "ok", "ok", "refused", "refused", "ok", "ok", "ok"]
    assert all(
        e["speed"] and e["downtime"] and "@" in e["who"] for e in entries if e["outcome"] == "ok"
    )
    assert len(deployed.node("ls /var/lib/llamaops/releases/*.json").split()) == 5

    spare = "/opt/llama/models/models--a--b"
    deployed.node(f"mkdir -p {spare}/blobs; touch {spare}/blobs/x /opt/llama/models/own.gguf")
    inv("prune", code=2)
    assert inv_at_terminal("prune", answers={"Go on?": "y"}).code == 0
    assert (
        deployed.node(f"ls {spare}/blobs; ls /opt/llama/models/*.gguf")
        == "/opt/llama/models/own.gguf\n"
    )
    assert len(deployed.node("docker images -q llamaops-server").split()) == 3
    operator("rollback", "--to", older["release"] + 1)


def test_a_deploy_never_undoes_a_rollback(deployed, operator):
    operator.profile("lab-small", "CTX=1024")
    assert "+ CTX=1024" in operator("deploy").out
    operator("rollback")
    assert "a rollback went away from" in operator("deploy").out
    assert deployed.context() == 2048
    operator.profile("lab-small", "CTX=2048")
    assert inv("deploy", "--json").json["profile"] == "lab-small"
