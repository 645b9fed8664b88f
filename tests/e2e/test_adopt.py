"""Taking over a stack that was built by hand, and giving it back."""

import pytest

from lab import control, layout, machine
from tests.support import eventually, inv, start_inv

CONFIG = "/etc/pve/lxc/1004.conf"
THEIRS = (
    "cd /; find opt/llama etc/cron.d etc/systemd/system -path opt/llama/cache -prune -o "
    "\\( -type f -exec sha1sum {} + -o -type l -print \\) | sort"
)
MODELS = "find /opt/llama/cache -type f -printf '%p %i %T@\\n' | sort"
STARTED = "docker inspect --format {{.State.StartedAt}} llama-cpp"


@pytest.fixture
def hand_built(lab):
    control.reset(hand_built=True)
    lab.spoil()
    return lab


def effective(lab):
    props = lab.get("/props")
    return {key: props[key] for key in ("default_generation_settings", "total_slots", "build_info")}


def test_adopt_takeover_and_rollback(hand_built, tmp_path):
    lab = hand_built
    before = lab.pve.snapshot(), lab.node.snapshot(), lab.node(STARTED)
    files, config, models, settings = (
        lab.node(THEIRS),
        lab.pve(f"cat {CONFIG}"),
        lab.node(MODELS),
        effective(lab),
    )
    image = lab.node("docker inspect --format {{.Image}} llama-cpp").strip()

    flags = ("--dir", tmp_path, "--proxmox", "pve", f"--ssh-args=-F '{layout.SSH_CONFIG}'")
    found = inv("adopt", *flags, "--json").json
    assert (found["vmid"], found["container"], found["profile"]) == (1004, "llama-cpp", "daily")
    assert found["ignored"] == {"daily": ["PARALLEL", "DRAFT_MAX"]}
    assert "/etc/cron.d/chores" in found["guards"]
    assert "/etc/systemd/system/llama-gpu-watchdog.timer" in found["guards"]

    def run(*words, **options):
        return inv(*words, "--inventory", tmp_path / "inventory", **options)

    (tmp_path / "inventory/group_vars").mkdir()
    (tmp_path / "inventory/group_vars/all.yml").write_text("llama_floor_share: 0.25\n")
    assert run("adopt", "--json").json["written"] == []
    preview = run("deploy", "--diff").out
    assert "+ --device CUDA0" in preview
    assert "stop /etc/cron.d/chores" in preview
    assert "take over the hand-built stack" in run("deploy", code=2).err
    assert (lab.pve.snapshot(), lab.node.snapshot(), lab.node(STARTED)) == before

    assert run("deploy", "--yes", "--json").json["verdict"] == "ok"
    assert effective(lab) == settings
    assert lab.container()["Image"] == image
    assert "LLAMA_ARG_TIMEOUT=900" in lab.container()["Config"]["Env"]
    assert (lab.node(MODELS), lab.pve(f"cat {CONFIG}")) == (models, config)
    chores = lab.node("cat /etc/cron.d/chores").splitlines()
    assert [line.startswith("#") for line in chores] == [False, True]
    assert run("watchdog.status", "--json").json["other_guards"] == []
    assert run("deploy", "--json").json["changed"] == 0
    run("switch-profile", "long")
    assert lab.context() == 6144
    assert all(
        spare["sort"] == "build cache" for spare in run("prune", "--check", "--json").json["spare"]
    )

    assert run("rollback", "--to", "0", "--json").json["verdict"] == "ok"
    assert (lab.node(THEIRS), effective(lab)) == (files, settings)
    assert lab.node("docker ps --all --format {{.Names}}") == "llama-cpp\n"
    eventually(
        lambda: lab.node("systemctl is-active llama-gpu-watchdog.timer", check=False) == "active\n"
    )
    assert "--force" in run("deploy", "--yes", code=2).err

    run("deploy", "--yes", "--force")
    assert run("rollback", "--json").json["release"] == 0
    assert lab.node(THEIRS) == files


def test_a_takeover_that_fails_or_loses_power_puts_the_hand_built_stack_back(hand_built, operator):
    lab = hand_built
    lab.node(
        "cd /opt/llama; sed -i 's/--jinja/--api-key s3cret-key &/' docker-compose.yml; "
        "ln -sf configs/daily.env .env; docker compose up -d; "
        "curl --fail --retry 60 --retry-delay 1 --retry-all-errors 127.0.0.1:8089/health"
    )
    files = lab.node(THEIRS)
    shown = operator("adopt").text + operator("deploy", "--diff").text
    profile = operator.path.parent / "profiles/daily.env"
    good = profile.read_text()
    profile.write_text(f"{good}SPEC_TYPE=draft-mtp\n")  # parses, and then does not load
    failed = operator("deploy", "--yes", code=3)
    assert "the hand-built stack answers again" in failed.out
    assert lab.node(THEIRS) == files

    profile.write_text(good)
    cut_short = start_inv("deploy", "--yes", "--inventory", operator.save())
    eventually(lambda: lab.node("docker ps --quiet --filter name=llama-server"))
    lab.pve("pct stop 1004; pct start 1004")
    cut_short.communicate(timeout=120)
    machine.wait_for("lxc1004")
    eventually(lambda: lab.node(THEIRS) == files)
    eventually(lambda: operator("health", code=None).code == 0)

    shown += failed.text + operator("deploy", "--yes").text
    assert "s3cret" not in shown + good
    assert "LLAMA_API_KEY=s3cret-key" in lab.container()["Config"]["Env"]
