"""Setups that are easy to misread. Each gives the same server after a takeover."""

import re

import pytest

from tests.scenarios.watchdog.test_foreign_server import run_natively
from tests.sim import dri
from tests.sim.docker import Image
from tests.sim.models import Model
from tests.support import SAMPLES

CARD = "    gpus: all\n"


def run_sample(world, name, image=None, more=CARD):
    for tag in ("local", "rocm"):
        world.node.docker.tag(image := image or Image(), f"example/llama-server:{tag}")
    for model in ("chat", "big", "bigger"):
        weights = 1000 if model == "chat" else 4000  # the card holds only one of the large ones
        world.disk.write(f"/opt/llama/models/{model}.gguf", Model(weights_mib=weights).file())
    folder = SAMPLES / "adopt" / name
    for file in (it for it in folder.rglob("*") if it.is_file()):
        text = file.read_text().replace("8080:8080", "8089:8080")
        path = f"/opt/llama/{file.relative_to(folder)}"
        world.disk.write(path, text + more * (file.name == "compose.yaml"))
    world.in_the_stack("docker", "compose", "up", "-d")
    world.wait(10)
    return world.server


def take_over(inv):
    adopted = inv.json("adopt")
    assert inv.json("deploy", "--yes")["verdict"] == "ok"
    return adopted


def test_models_that_load_on_demand_are_checked_one_at_a_time_and_left_unloaded(world, inv):
    run_sample(world, "router-loads-at-start")
    take_over(inv)
    assert (list(world.router.models), world.router.loaded) == (["big", "bigger"], [])
    inv("validate-reboot", "--reboot", "guest", "--yes")
    world.wait(600)
    assert (world.router.loaded, world.alerts) == ([], [])


@pytest.mark.parametrize("sample", ["router-own-settings", "router-unknown-variable"])
def test_a_routers_variables_stay_its_own(world, inv, sample):
    old = run_sample(world, sample)
    take_over(inv)
    assert old.env.items() - world.server.env.items() == set()
    assert not [key for key in world.router.models["chat"].preset if "llama_arg" in key]


def test_a_routers_ids_are_kept(world, inv):
    run_sample(world, "router-model-ids")
    take_over(inv)
    assert list(world.router.models) == ["team/chat:Q8_0"]
    assert inv.json("health")["verdict"] == "ok"


@pytest.mark.parametrize(
    ("sample", "mode"), [("router-load-mode", "mlock"), ("load-mode-variable", "none")]
)
def test_the_operators_load_mode_is_kept(world, inv, sample, mode):
    run_sample(world, sample, Image(11000))
    take_over(inv)
    server = world.router.models["chat"].child if "router" in sample else world.server
    assert server.api.options["--load-mode"] == mode


@pytest.mark.parametrize("card", [dri.Card])
def test_a_request_for_amds_driver_is_an_amd_card(world, inv):
    run_sample(world, "amd-device-request", Image(backend="ROCm"), more="")
    del inv.node["llama_gpu"]
    take_over(inv)
    assert world.server.cards == [world.card.address]


def test_a_server_whose_script_drops_root_keeps_its_user(world, inv):
    scripts = {"/start.sh": lambda _: ["/app/llama-server", "--host", "0.0.0.0"]}
    image = Image(entrypoint=("/start.sh",), scripts=scripts)
    run_sample(world, "script-drops-root", image)
    world.server.container.user = "1000:44"
    take_over(inv)
    assert world.server.container.user == "1000:44"


def test_a_build_gets_no_default_flag_that_it_lacks(world, inv):
    run_sample(world, "build-without-no-mmproj", Image(4500))
    take_over(inv)
    assert "--no-mmproj" not in world.server.argv


def test_a_flag_that_silences_the_log_is_dropped_and_named(world, inv):
    run_sample(world, "log-disable")
    assert any("--log-disable is not kept" in it for it in inv.json("adopt")["differences"])
    assert "- --log-disable" in inv("deploy", "--diff").out
    inv("deploy", "--yes")
    assert "--log-disable" not in world.server.argv


def test_the_plan_shows_only_real_changes(world, inv):
    run_sample(world, "plan-false-alarms")
    inv("adopt")
    shown = inv("deploy", "--diff").out
    arguments = shown.partition("the server's arguments")[2].partition("the service")[0]
    assert [it.strip() for it in arguments.splitlines() if it.strip()[:2] in ("+ ", "- ")] == [
        "+ --device CUDA0"
    ]
    assert "networks" not in shown


def test_the_running_profile_has_the_name_of_its_file(world, inv):
    run_sample(world, "running-profile-unnamed")
    assert inv.json("adopt")["profile"] == "daily"


def test_a_preset_key_is_pointed_to_models(inv):
    assert "comes from MODELS" in inv("show-profile", SAMPLES / "adopt/preset-key.env", code=2).err


def test_a_native_server_is_watched_and_can_move_to_a_managed_stack(world, inv):
    run_natively(world, "--api-key s3cret")
    server, docker = world.server, world.node.programs.pop("docker")
    world.node.programs["docker"] = None
    said = inv("adopt").out
    assert "systemctl restart llm" in said
    assert "s3cret" not in said
    assert (inv.json("deploy")["verdict"], world.server) == ("ok", server)

    file, world.node.programs["docker"] = inv.path.parent / "host_vars/lxc1004.yml", docker
    file.write_text(re.sub(r"(?m)^watchdog_.*\n", "", file.read_text()))
    inv("provision", "--yes")
    inv("watchdog.pause")
    world.node("systemctl", "disable", "--now", "llm")
    assert inv.json("deploy")["verdict"] == "ok"
    inv("watchdog.resume")
    assert (world.context, world.server.api.keys) == (65536, {"s3cret"})
    assert world.server.api.options["--alias"] == "own.gguf"
    assert world.server.container


@pytest.mark.parametrize(
    ("group", "remedy"),
    [
        (
            "/user.slice/user-1000.slice/user@1000.service/app.slice/llm.service",
            "systemctl --user --machine=1000@ restart llm",
        ),
        (f"/machine.slice/libpod-{'a' * 64}.scope/container", "podman restart aaaa"),
        (f"/system.slice/llm.service/libpod-payload-{'a' * 64}", "systemctl restart llm"),
        ("/system.slice/cron.service", "only alerts"),
        ("/user.slice/user-0.slice/session-3.scope", "only alerts"),
    ],
)
def test_what_runs_a_native_server_gives_its_restart_command(world, inv, group, remedy):
    run_natively(world)
    world.server.control_group = group
    assert remedy in inv("adopt").out


@pytest.mark.parametrize(
    ("flags", "line", "said"),
    [
        ("-m ../../srv/m/../own.gguf", "MODEL=/models/own.gguf", ""),
        ("-hf acme/chat -hff m-Q2_K.gguf", "MODEL=hf:acme/chat/m-Q2_K.gguf", ""),
        ("-hf acme/chat", "MMPROJ_FLAG=--mmproj-auto", ""),
        ("-m /srv/own.gguf --mmproj /mnt/p.gguf", "MMPROJ=/mnt/p.gguf", "a mount of /mnt/p.gguf"),
    ],
)
def test_a_native_servers_files_are_kept_or_named(world, inv, flags, line, said):
    run_natively(world)
    world.server.argv = ["llama-server", "--port", "8089", *flags.split()]
    world.server.env = {"CUDA_VISIBLE_DEVICES": "0"}
    printed = inv("adopt").out
    assert (said in printed, "the variable CUDA_VISIBLE_DEVICES" in printed) == (True, True)
    assert line in (inv.path.parent / "profiles/adopted.env").read_text().splitlines()
    assert inv.json("deploy")["verdict"] == "ok"
