"""What `init` proposes for a host, and `provision` with its one question."""

import pytest
import yaml

from llamaops.config.first_day import first_model
from tests.sim import dri, nvidia
from tests.sim.hand_built import build_by_hand
from tests.sim.operator import ADDRESSES
from tests.support import write

GIB = 2**30
UPSTREAM = "ghcr.io/ggml-org/llama.cpp:server-cuda-v1.0.0"


def init(world, folder, *words):
    """Returns the node's name, its settings, and the values of its first profile."""
    world.inv("init", "--dir", folder, "--proxmox", "pve", *words)
    hosts = folder / "inventory/hosts.yml"
    ((name, node),) = yaml.safe_load(hosts.read_text())["llama_nodes"]["hosts"].items()
    shown = world.inv.json("show-profile", node["llama_profile"], "--inventory", hosts)
    return name, node, shown["values"]


def boot(world, cores=6, gib=32, device_id=0x1C03):
    world.pve.cores, world.pve.memory = cores, gib * GIB
    world.pve.boot()
    (file,) = world.pve.disk.glob("/sys/bus/pci/devices/*/device")
    world.pve.disk.write(file, f"{device_id:#06x}\n")


def test_the_reference_host_gets_the_reference_setup(bare_world, inv, tmp_path):
    boot(bare_world)
    name, node, values = init(bare_world, tmp_path / "new")
    wanted = {"lxc_vmid": 1004, "lxc_cores": 6, "lxc_memory_mib": 24576, "lxc_disk_gib": 80}
    wanted |= {
        "llama_profile": "qwen3.6-mtp",
        "llama_ref": "v1.0.0",
        "llama_model_name": "assistant",
    }
    assert (name, node.items() >= wanted.items(), "llama_image" in node) == ("lxc1004", True, False)
    assert values == inv.json("show-profile", "qwen3.6-mtp")["values"] | {"ALIAS": "assistant"}


@pytest.mark.parametrize(
    ("host", "profile", "context", "image"),
    [
        ({"cores": 4, "gib": 16}, "qwen3.5-4b", "65536", None),
        ({"cores": 4, "gib": 64, "device_id": 0x1F82}, "qwen3.5-2b", "16384", None),  # a GTX 1650
        ({"cores": 2, "gib": 6}, "qwen3.5-2b", "16384", None),
        (
            {"cores": 4, "gib": 16, "device_id": 0x2504},
            "qwen3.5-4b",
            "65536",
            UPSTREAM,
        ),  # an RTX 3060
        ({"cores": 4, "gib": 64, "device_id": 0x20F1}, "qwen3.6-mtp", "163840", None),  # an A100
    ],
)
def test_another_host_gets_what_fits_it(bare_world, tmp_path, host, profile, context, image):
    boot(bare_world, **host)
    _, node, values = init(bare_world, tmp_path / "new")
    assert (node["llama_profile"], values["CTX"], node.get("llama_image")) == (
        profile,
        context,
        image,
    )
    assert node["lxc_cores"] == int(values["THREADS"]) == host["cores"]
    assert node["lxc_memory_mib"] <= 1024 * (host["gib"] - 2)


def test_a_driver_that_is_too_old_for_upstreams_image_means_a_build(bare_world, tmp_path):
    nvidia.install_driver(bare_world.pve, "550.163.01")
    bare_world.pve.disk.write("/boot/initrd.img", "blacklist nouveau\n")
    boot(bare_world, device_id=0x2504)
    bare_world.pve("nvidia-modprobe", "-c", "0")
    assert "llama_image" not in init(bare_world, tmp_path / "new")[1]


def test_an_id_that_is_taken_is_passed_over(world, tmp_path):
    ours = init(world, tmp_path / "ours")[1]
    assert (ours["lxc_hostname"], "lxc_memory_mib" in ours) == ("llama", False)
    world.pve("pct", "set", "1004", "--hostname", "llama-index")
    world.pve.disk.write("/etc/pve/nodes/other/qemu-server/1005.conf", "name: nas\n")
    name, node, _ = init(world, tmp_path / "new")
    assert (name, node["lxc_vmid"]) == ("lxc1006", 1006)
    assert (tmp_path / "new/inventory/secrets/lxc1006.key").exists()
    assert init(world, tmp_path / "named", "--vmid", "1004")[0] == "lxc1004"


def test_an_adopted_server_keeps_its_names(world, inv):
    build_by_hand(world)
    inv.node["llama_model_name"] = "assistant"
    inv("adopt")
    assert inv.json("deploy", "--yes")["model"].startswith("lab/SmolLM2")


def test_provision_shows_its_whole_plan_and_asks_once(bare_world, inv, tmp_path):
    boot(bare_world, gib=16)
    init(bare_world, tmp_path / "new")
    write(tmp_path / "new/inventory/group_vars/all.yml", yaml.safe_dump(ADDRESSES))
    write(tmp_path / "new/inventory/id_ed25519.pub", "ssh-ed25519 AAAA operator\n")
    inv.env["LLAMAOPS_INVENTORY"] = str(tmp_path / "new/inventory/hosts.yml")
    assert "container 1004 does not exist yet\n  Run provision." in inv("status", code=5).err

    before = bare_world.files()
    refused = inv("provision", "--reboot", typed=["n"], code=2)
    assert bare_world.files() == before
    for step in (
        "NVIDIA driver",
        "a new container 1004, with 6 cores",
        "container toolkit",
        "Docker",
    ):
        assert step in refused.out
    assert "install the NVIDIA driver 580.178.04; reboot pve" in refused.err

    assert inv("provision", "--reboot", typed=["y"]).text.count("Go on?") == 1
    assert "operator" in bare_world.disk.read("/root/.ssh/authorized_keys")
    assert inv.json("provision")["changed"] == 0
    bare_world.pve("pct", "stop", "1004")
    assert "container 1004 is stopped" in inv("status", code=5).err


def test_a_small_disk_gets_a_small_model():
    assert [first_model(6144, 24576, gib).profile for gib in (80, 36, 18)] == [
        "qwen3.6-mtp",
        "qwen3.5-4b",
        "qwen3.5-2b",
    ]


@pytest.mark.parametrize("card", [dri.Card])
def test_a_plan_that_disrupts_nothing_is_asked_about_only_at_a_terminal(bare_world, inv):
    bare_world.pve.boot()
    assert "create container 1004" in inv("provision", typed=["n"], code=2).err
    assert not bare_world.pve.guests
    assert inv.json("provision")["changed"]
