"""Each kind of card, a node with none, and a node with several."""

import re
from functools import partial

import pytest

from tests.sim import dri
from tests.sim.docker import Image
from tests.sim.world import CONFIG, METRICS

APU = partial(dri.Card, is_integrated=True)
INTEL = partial(dri.Card, "intel")
PUBLISHED = "ghcr.io/ggml-org/llama.cpp"


def first_day(world):
    """Provision a bare host, and deploy upstream's image. Returns what both printed."""
    world.pve.boot()
    said = world.inv("provision", "--yes").text
    world.inv.node["llama_image"] = None
    for tag in ("server", "server-vulkan"):
        world.node.docker.registry[f"{PUBLISHED}:{tag}-v1.0.0"] = Image()
    return said + world.inv("deploy").text


def heal_and_reboot(world):
    world.fault("garbage")
    world.await_alert("ended")
    ran = world.inv("validate-reboot", "--reboot", "host", "--yes")
    assert world.inv.json("provision")["changed"] == world.inv.json("deploy")["changed"] == 0
    return ran.text


@pytest.mark.full
@pytest.mark.parametrize("card", [dri.NoCard])
def test_a_node_with_no_card_hears_no_word_about_one(bare_world, inv):
    said = first_day(bare_world) + heal_and_reboot(bare_world)
    said += "".join(inv(task).text for task in ("status", "health", "doctor", "watchdog.status"))
    said += inv("fit", "small").text + inv("bench", "--cases", "short").text
    said += inv("config").text + bare_world.pve.disk.read(CONFIG)
    assert not re.findall(r"(?i).*(?:(?<!-)gpu|vram|nvidia|cuda|\bcard\b).*", said)
    assert inv.json("status")["image"] == f"{PUBLISHED}:server-v1.0.0"


@pytest.mark.full
@pytest.mark.parametrize("card", [dri.Card, APU, INTEL], ids=["amd", "apu", "intel"])
def test_a_vulkan_card_from_a_bare_host_to_a_reboot(bare_world, inv):
    said = first_day(bare_world)
    assert "answers on the GPU" in said
    assert "dev0: /dev/dri/renderD128,gid=992" in bare_world.pve.disk.read(CONFIG)
    assert bare_world.server.cards == [bare_world.card.address]
    assert not re.search("(?i)nvidia|cuda", said + heal_and_reboot(bare_world))

    bare_world.inbox.requests.clear()
    bare_world.fault("cpu-fallback")
    bare_world.await_alert("ended")
    assert {verdict for _, verdict in bare_world.alerts} >= {"cpu-fallback"}


@pytest.mark.parametrize("card", [APU])
def test_an_integrated_cards_memory_counts_gtt(deployed, inv):
    assert f"{deployed.server.vram_mib + 5} of {12288 + 512} MiB" in inv("status").out


@pytest.mark.parametrize("card", [dri.Card])
def test_vulkan_on_the_cpu_is_not_the_card(deployed, inv):
    inv.profile("soft", "GGML_VK_VISIBLE_DEVICES=1")
    server = deployed.server
    assert "llvmpipe" in inv("switch-profile", "soft", code=2).err
    assert deployed.server is server

    deployed.disk.append("/opt/llama/.env", "GGML_VK_VISIBLE_DEVICES=1\n")
    deployed.in_the_stack("docker", "compose", "up", "-d")
    deployed.wait(10)
    found = inv.json("health", code=1)
    assert (found["verdict"], "llvmpipe" in found["reason"]) == ("cpu-fallback", True)


@pytest.mark.parametrize("card", [dri.Card])
def test_a_rocm_image_gets_the_compute_device(bare_world, inv):
    inv.node["llama_image"] = f"{PUBLISHED}:server-rocm"
    bare_world.pve.boot()
    inv("provision", "--yes")
    bare_world.node.docker.registry[inv.node["llama_image"]] = Image(backend="ROCm")
    assert inv.json("deploy")["verdict"] == "ok"
    assert "/dev/kfd,gid=992" in bare_world.pve.disk.read(CONFIG)


@pytest.mark.parametrize("card", [dri.Card])
def test_a_render_node_that_is_not_there_is_named_before_any_change(bare_world, inv):
    bare_world.pve.boot()
    inv.node["llama_gpu_devices"] = ["/dev/dri/renderD129"]
    assert "llama_gpu_devices to [/dev/dri/renderD128]" in inv("provision", "--yes", code=2).err
    assert not bare_world.pve.guests


def test_a_server_uses_every_card_of_its_node_and_each_is_shown(world, inv):
    world.add_a_second_card(minor=3)
    world.deploy(nvidia_cards=[0, 3])
    assert world.server.api.options["--device"] == "CUDA0,CUDA1"
    world.wait(120)
    shown, metrics = inv("status").out, world.disk.read(METRICS)
    for address in world.card.addresses.values():
        assert f"{world.server.vram_on(address)} of 6144 MiB on {address}" in shown
        assert re.search(rf'card_used_bytes{{.*"{address}"', metrics)
    assert len(inv.json("fit", "small")["cards"]) == 2

    world.server.cards = world.server.cards[:1]
    assert "only 1 of its 2 cards" in inv.json("health", code=1)["reason"]


@pytest.mark.parametrize(
    "line", ["LLAMA_ARG_SPLIT_MODE=none", "LLAMA_ARG_TENSOR_SPLIT=1,0", "EXTRA_ARGS=-sm none"]
)
def test_a_model_that_is_meant_for_one_of_two_cards_is_on_the_gpu(world, inv, line):
    world.add_a_second_card()
    world.deploy(line, nvidia_cards=[0, 1])
    assert (len(world.server.cards), inv.json("health")["verdict"]) == (1, "ok")


def test_a_profile_may_choose_one_of_the_cards(world):
    world.add_a_second_card()
    world.deploy("DEVICE=CUDA1", nvidia_cards=[0, 1])
    assert world.server.cards == ["0000:02:00.0"]


def test_mlock_locks_or_says_that_it_does_not(world, inv):
    assert "--mlock does not lock" in world.deploy("MLOCK_FLAG=--mlock").out
    inv.node["llama_memlock"] = True
    assert "--mlock" not in inv("deploy", "--yes").out
    assert "lxc.prlimit.memlock: unlimited" in world.pve.disk.read(CONFIG)
    assert "--mlock" not in inv("doctor").out


@pytest.mark.parametrize("card", [dri.Card])
def test_an_idle_amd_card_is_kept_awake_and_its_sleep_restarts_nothing(deployed, inv):
    disk, folder = deployed.pve.disk, f"{deployed.card.folder}/power"
    assert disk.read(f"{folder}/control") == "on\n"
    deployed.reboot_the_host()
    assert disk.read(f"{folder}/control") == "on"
    deployed.wait(120)

    disk.write(f"{folder}/control", "auto\n")
    disk.write(f"{folder}/runtime_status", "suspended\n")
    deployed.card.is_suspended, server = True, deployed.server
    deployed.wait(600)
    assert (deployed.server, deployed.alerts) == (server, [])
    assert "sleeps when it is idle" in inv("doctor", code=None).out


def add_a_render_node(disk, number, address, vendor, driver):
    folder = f"/sys/bus/pci/devices/{address}"
    for name, value in {"vendor": vendor, "device": "0x1", "class": "0x030000"}.items():
        disk.write(f"{folder}/{name}", f"{value}\n")
    disk(f"{folder}/driver").symlink_to(f"../../drivers/{driver}")
    link = disk(f"/sys/class/drm/renderD{number}/device")
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(f"../../../bus/pci/devices/{address}")
    disk.make_device(f"/dev/dri/renderD{number}", 226, number)
    return folder


@pytest.mark.parametrize(
    ("card", "address", "chosen"),
    [(APU, "0000:05:00.0", 129), (partial(INTEL, is_integrated=True), "0000:00:02.1", 128)],
)
def test_init_takes_any_makers_separate_card_and_no_virtual_function(
    bare_world, inv, tmp_path, address, chosen
):
    bare_world.pve.boot()
    folder = add_a_render_node(bare_world.pve.disk, 129, address, "0x8086", "xe")
    if address.endswith(".1"):
        bare_world.pve.disk(f"{folder}/physfn").symlink_to("../0000:00:02.0")
    inv("init", "--dir", tmp_path / "new", "--proxmox", "pve")
    written = (tmp_path / "new/inventory/hosts.yml").read_text()
    assert ("llama_gpu: intel" in written, re.findall(r"renderD(\d+)", written)) == (
        True,
        [str(chosen)],
    )


@pytest.mark.parametrize("card", [dri.Card])
def test_doctor_says_that_render_nodes_can_swap_and_that_they_have(deployed, inv):
    disk = deployed.pve.disk
    add_a_render_node(disk, 129, "0000:00:02.0", "0x8086", "i915")
    assert "'softdep i915 pre: amdgpu'" in " ".join(
        it["fix"] for it in inv.json("doctor", code=None)["findings"]
    )
    disk.write("/etc/modprobe.d/render-order.conf", "softdep i915 pre: amdgpu\n")
    add_a_render_node(disk, 128, "0000:07:00.0", "0x1002", "amdgpu")
    said = " ".join(it["message"] for it in inv.json("doctor", code=None)["findings"])
    assert "verified on 0000:03:00.0, but the node now has 0000:07:00.0" in said
    assert "can swap" not in said


def test_more_threads_than_cores_are_named(world):
    assert "THREADS is 8, but the node has 6 cores" in world.deploy("THREADS=8").out
