"""Every file that a model needs arrives with it, and belongs to the release."""

import pytest

from tests.sim.models import Model
from tests.sim.services import Repository
from tests.support import write

MODELS = "/opt/llama/models"


def seen_by_the_server(world, flag):
    return world.disk(
        world.server.container.on_the_node(world.server.api.options[flag])
    ).read_bytes()


def test_a_draft_model_and_a_projector_come_from_the_hub(deployed, inv):
    world, projector = deployed, Model(padding=1).file()
    files = {"m-Q4_K_M.gguf": Model().file(), "mmproj-F16.gguf": projector}
    world.hub.repositories["acme/sight"] = Repository(files)
    world.publish("acme/tiny", Model(padding=2))
    lines = "MODEL=acme/sight:Q4_K_M\nDRAFT_MODEL=acme/tiny:Q4_K_M\n"
    lines += "MMPROJ=hf:acme/sight/mmproj-F16.gguf"
    profile = inv.profile("all", lines)
    inv("switch-profile", "all")
    assert seen_by_the_server(world, "--mmproj") == projector
    assert world.server.api.options["--hf-repo-draft"] == "acme/tiny:Q4_K_M"
    assert world.disk.read(f"{MODELS}/models--acme--tiny/refs/main")

    world.hub.is_down = True
    inv("restart")
    inv("rollback")
    profile.unlink()
    world.disk.remove("/opt/llama/configs/all.env")
    assert inv.json("prune", "--check")["spare"] == []
    assert inv.json("rollback")["profile"] == "all"


def test_a_draft_model_and_a_projector_in_the_models_own_repository(deployed, inv):
    names = ("m-Q4_K_M.gguf", "m-Q2_K.gguf", "mmproj-F16.gguf")
    files = {name: Model(padding=size).file() for size, name in enumerate(names)}
    deployed.hub.repositories["acme/all"] = Repository(files)
    inv.profile("plain", "MODEL=acme/all:Q4_K_M")
    inv.profile("all", "MODEL=acme/all:Q4_K_M\nDRAFT_MODEL=acme/all:Q2_K\nMMPROJ_FLAG=")
    inv("switch-profile", "plain")
    inv("switch-profile", "all")
    folder = f"{MODELS}/models--acme--all"
    snapshot = deployed.disk(f"{folder}/snapshots/{deployed.disk.read(f'{folder}/refs/main')}")
    assert {file.name for file in snapshot.glob("*.gguf")} == set(names)
    assert "--no-mmproj" not in deployed.server.argv


def test_a_file_that_the_hub_lacks_is_refused(deployed, inv):
    server = deployed.server
    inv.profile("bad", "LORA=hf:acme/chat-GGUF/adapter.gguf")
    assert "has no file adapter.gguf" in inv("switch-profile", "bad", code=2).err
    assert deployed.server is server


def test_a_rollback_brings_back_the_old_chat_template(world, inv):
    template = write(inv.path.parent / "profiles/my chat.jinja", "one")
    world.deploy("CHAT_TEMPLATE_FILE='local:my chat.jinja'")
    assert inv.json("deploy")["changed"] == 0
    template.write_text("two")
    inv("deploy")
    assert seen_by_the_server(world, "--chat-template-file") == b"two"
    inv("rollback")
    assert seen_by_the_server(world, "--chat-template-file") == b"one"
    template.unlink()
    assert "CHAT_TEMPLATE_FILE: there is no file" in inv("deploy", code=2).err


def test_an_upload_resumes_and_is_checked(deployed, inv, tmp_path):
    model = Model(padding=5 * 2**20).file()
    (tmp_path / "own.gguf").write_bytes(model)
    inv.profile("own", f"MODEL=local:{tmp_path}/own.gguf")
    path = MODELS + inv.json("show-profile", "own")["values"]["MODEL"].removeprefix("/models")

    deployed.disk.write(f"{path}.downloadInProgress", bytes(2**21))
    assert "does not match its checksum" in inv("switch-profile", "own", code=2).err
    deployed.disk.write(f"{path}.downloadInProgress", model[: 2**21])
    assert "from 2 MiB" in inv("switch-profile", "own").out
    assert seen_by_the_server(deployed, "-m") == model
    assert "sending" not in inv("switch-profile", "own").out


@pytest.mark.full
def test_prune_frees_side_files_once_no_profile_or_release_names_them(deployed, inv):
    write(inv.path.parent / "profiles/chat.jinja", "one")
    deployed.publish("acme/adapter")
    files = "CHAT_TEMPLATE_FILE=local:chat.jinja\nLORA=hf:acme/adapter/model-Q4_K_M.gguf"
    inv.profile("side", files)
    inv("switch-profile", "side")
    for context in range(1000, 1005):
        inv.profile("side", f"CTX={context}")
        assert inv.json("prune", "--check")["spare"] == []
        inv("deploy")
    inv("prune", "--yes")
    left = [path for path in deployed.disk.contents(MODELS) if "acme--chat" not in path]
    assert left == []
