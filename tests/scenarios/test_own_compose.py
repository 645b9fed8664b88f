"""The operator's own Compose file: other services, Docker networks and more mounts."""

import pytest

from tests.sim.docker import Image
from tests.sim.models import Model
from tests.support import write

WITH_A_UI = """\
services:
  llama-server:
    ports: ["8089:8089"]
  ui:
    image: ui:1
    entrypoint: [python3]
    restart: unless-stopped
    env_file: [secrets.d/ui.env]
    volumes: ["./ui.conf:/etc/ui.conf:ro"]
"""


def own(inv, text):
    return write(inv.path.parent / "compose/lxc1004.yaml", text)


def ui(world):
    container = world.node.docker.find("llama-ui-1")
    return container and container.is_running and container.process


@pytest.fixture
def with_a_ui(world, inv):
    world.node.docker.registry["ui:1"] = Image()
    write(inv.path.parent / "secrets/lxc1004/ui.env", "UI_LOGIN=s3cret\n")
    write(inv.folder / "files/ui.conf", "one")
    own(inv, WITH_A_UI)
    assert (
        "s3cret" not in inv("deploy", "--diff", "--verbose").text + inv("deploy", "--verbose").text
    )
    return world


def test_a_switch_a_restart_and_a_remedy_leave_the_neighbour_running(with_a_ui, inv):
    world, first = with_a_ui, ui(with_a_ui)
    assert first.env == {"UI_LOGIN": "s3cret"}
    assert inv.json("deploy")["changed"] == 0
    inv("switch-profile", "large")
    inv("restart")
    world.fault("garbage")
    world.chat(tokens=20)
    world.await_alert("ended")
    inv("stop")
    assert ui(world) is first
    assert "s3cret" not in inv("config").text
    world.cut_power()
    assert (bool(ui(world)), world.server) == (True, None)


@pytest.mark.full
def test_a_deploy_converges_the_neighbour_and_leaves_the_server_running(with_a_ui, inv):
    world, server = with_a_ui, with_a_ui.server
    for change in (
        lambda: own(inv, f"{WITH_A_UI}    labels: {{new: label}}\n"),
        lambda: write(inv.path.parent / "secrets/lxc1004/ui.env", "UI_LOGIN=other\n"),
        lambda: write(inv.folder / "files/ui.conf", "two"),
        lambda: world.node("docker", "stop", "llama-ui-1"),
    ):
        before = ui(world)
        change()
        assert inv.json("deploy")["changed"]
        assert ui(world) not in (before, None, False)
        assert inv.json("deploy")["changed"] == 0
    own(inv, WITH_A_UI.partition("  ui:")[0])
    inv("deploy")
    assert (world.node.docker.find("llama-ui-1"), world.server) == (None, server)
    inv("rollback")
    assert ui(world)


def test_status_and_doctor_report_a_neighbour_that_is_down(with_a_ui, inv):
    assert inv.json("status")["services"] == {"ui": "running"}
    with_a_ui.node("docker", "stop", "llama-ui-1")
    assert inv.json("status")["services"]["ui"] != "running"
    assert any("the service ui" in it["message"] for it in inv.json("doctor")["findings"])
    inv("switch-profile", "large")
    assert not ui(with_a_ui)


def test_a_neighbour_that_does_not_stay_up_is_rolled_back(with_a_ui, inv):
    world, server, files = with_a_ui, with_a_ui.server, with_a_ui.disk.contents("/opt/llama")
    own(inv, WITH_A_UI.replace("python3", '"false"'))
    assert "the service ui" in inv("deploy", code=3).err
    assert (ui(world).argv, world.server) == (["python3"], server)
    assert world.disk.contents("/opt/llama") == files


@pytest.mark.full
@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("services:\n  llama-server:\n    image: other\n", "lxc1004.yaml:3: image"),
        ("services:\n  llama:\n    cap_add: [IPC_LOCK]\n", "call this service llama-server"),
        ("services:\n\tui: {}\n", "lxc1004.yaml:2: "),
        ("services:\n  ui: {image: absent}\n", "pull access denied"),
        ("services:\n  llama-server: {ports: ['8089:8080']}\n", "Set PORT=8080"),
        ("services:\n  llama-server: {ports: ['22:8089']}\n", "port 22 is in use"),
        ("services:\n  llama-server: {network_mode: none}\n", "no way to probe"),
        (
            "services: {llama-server: {networks: [a]}}\nnetworks: {a: {external: true}}\n",
            "network a",
        ),
    ],
)
def test_a_file_that_cannot_work_is_refused_with_the_server_untouched(deployed, inv, text, said):
    before = deployed.server, deployed.disk.contents("/opt/llama")
    own(inv, text)
    assert said in inv("deploy", code=2).err
    assert (deployed.server, deployed.disk.contents("/opt/llama")) == before


def test_an_old_compose_would_ignore_the_file_so_it_is_refused(deployed, inv):
    deployed.node.docker.compose_version = "2.21.0"
    own(inv, "services: {llama-server: {cap_add: [IPC_LOCK]}}")
    assert "2.24.4 or later" in inv("deploy", code=2).err


def test_a_server_with_no_published_port_is_probed_and_keeps_its_port(deployed, inv):
    own(inv, "---\nservices: {llama-server: {networks: [default]}}")
    assert inv.json("deploy")["url"] == "http://llama-server:8089/v1"
    assert (deployed.server.container.ports, inv.json("health")["verdict"]) == ({}, "ok")
    for line, hint in (("PORT=9000", "Set PORT=8089"), ("HOST=127.0.0.1", "Remove HOST")):
        inv.profile("other", line)
        assert hint in inv("switch-profile", "other", code=2).err


def test_a_model_may_be_in_a_mount_of_the_operators(deployed, inv):
    own(inv, "services: {llama-server: {volumes: ['/srv/nas:/nas:ro']}}")
    inv.profile("nas", "MODEL=/nas/own.gguf\nCTX=4096")
    inv("deploy")
    assert "no such file" in inv("switch-profile", "nas", code=2).err
    deployed.disk.write("/srv/nas/own.gguf", Model().file())
    inv("switch-profile", "nas")
    assert deployed.context == 4096


def test_an_edit_of_the_operators_part_is_pulled_into_their_file(with_a_ui, inv):
    with_a_ui.disk.append("/opt/llama/compose.yaml", "    mem_limit: 1g\n")
    inv("deploy", code=2)
    inv("sync", "--pull")
    assert (
        inv.path.parent / "compose/lxc1004.yaml"
    ).read_text() == f"{WITH_A_UI}    mem_limit: 1g\n"
    assert not (inv.folder / "templates").exists()
    inv("deploy")


def test_saved_slots_get_a_writable_folder(deployed, inv):
    inv.profile("saving", "SLOT_SAVE_PATH=/slots")
    assert "Run deploy first" in inv("switch-profile", "saving", code=2).err
    inv("deploy")
    inv("switch-profile", "saving")
    assert deployed.server.container.mounts["/slots"] == "/opt/llama/slots"


def test_a_new_secret_of_the_server_restarts_it(deployed, inv):
    own(inv, "services: {llama-server: {env_file: [secrets.d/server.env]}}")
    for token in ("one", "two"):
        write(inv.path.parent / "secrets/lxc1004/server.env", f"A_TOKEN={token}\n")
        inv("deploy")
        assert deployed.server.env["A_TOKEN"] == token
