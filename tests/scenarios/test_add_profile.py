"""From a model's name to a server."""

import pytest

from tests import models
from tests.sim.models import Model
from tests.sim.services import Repository

NAME = "acme/New-GGUF"


def publish(world, model=None, extra=(), **options):
    sizes = {"Q4_0": 1, "Q4_K_M": 2, "Q8_0": 3, "F16": 4}
    files = {
        f"new-{quant}.gguf": (model or Model(padding=size * 2**22)).file()
        for quant, size in sizes.items()
    }
    world.hub.repositories[NAME] = Repository(files | dict(extra), **options)


def test_a_model_is_served_by_its_name(deployed, inv):
    publish(deployed, extra={"mmproj-BF16.gguf": b"x", "mmproj-F16.gguf": Model().file()})
    assert f"add-profile {NAME}" in inv("switch-profile", NAME, code=2).err
    files, deployed.hub.sent = deployed.files(), 0

    assert inv.json("fit", NAME)["fits"]
    assert "switch-profile new" in inv("add-profile", NAME).out
    assert (deployed.files(), deployed.hub.sent <= 4 * 2**21) == (files, True)
    assert "projector" in [part["name"] for part in inv.json("fit", "new")["parts"]]

    passed = [
        it["name"] for it in inv.json("switch-profile", "new")["checks"] if it["result"] == "passed"
    ]
    assert (deployed.server.env["MODEL"], deployed.context) == (f"{NAME}:Q8_0", 32768)
    assert "image" in passed


def test_nothing_is_overwritten(deployed, inv):
    publish(deployed)
    before = inv.profile("new").read_text()
    for words in ([], ["--name", "qwen3.6-mtp"], ["--name", "../x"], ["--name", ""]):
        assert "name" in inv("add-profile", NAME, *words, code=2).err
    assert (inv.path.parent / "profiles/new.env").read_text() == before


@pytest.mark.parametrize(
    ("model", "wanted"),
    [
        (Model(kind="embedding"), {"KIND": "embedding", "UBATCH": "4096"}),
        (Model(kind="rerank"), {"KIND": "rerank"}),
    ],
)
def test_the_header_decides_the_kind(deployed, inv, model, wanted):
    publish(deployed, model)
    assert (
        inv.json("add-profile", f"{NAME}:Q4_K_M", "--name", "new")["values"].items()
        >= wanted.items()
    )
    assert inv.json("switch-profile", "new")["verdict"] == "ok"


def test_an_unknown_architecture_is_left_to_llama_server(deployed, inv, tmp_path):
    file = models.write(
        tmp_path / "m.gguf", "novel", models.COMMON | {"block_count": 2}, models.ENDS
    )
    deployed.hub.repositories[NAME] = Repository({"novel.gguf": file.read_bytes()})
    assert "cannot estimate the architecture novel" in inv("add-profile", NAME).out
    arguments = " ".join(inv.json("show-profile", "new")["args"])
    assert ("--fit on" in arguments, " -c " in arguments, "-ngl" in arguments) == (
        True,
        False,
        False,
    )


@pytest.mark.parametrize("task", ["add-profile", "fit"])
def test_a_model_that_cannot_be_had_gets_its_cause_and_a_next_step(deployed, inv, task):
    def refusal(*words):
        (problem,) = inv.json(task, *words, code=2)["errors"]
        return f"{problem['cause']}. {problem['hint']}"

    assert "has no such model" in refusal(NAME)
    publish(deployed, is_gated=True)
    assert "Accept its terms" in refusal(NAME)
    deployed.hub.repositories[NAME] = Repository({"model.safetensors": b"x"})
    assert "Name a GGUF version" in refusal(NAME)
    deployed.hub.repositories[NAME] = Repository({"new-Q8_0.gguf": b"<html>"})
    assert "not a GGUF file" in refusal(NAME)
    publish(deployed)
    assert "has no complete Q2_K model" in refusal(f"{NAME}:Q2_K")
    assert "Choose a smaller model" in refusal(NAME, "--vram", "64M", "--ram", "64M")
    assert not (inv.path.parent / "profiles/new.env").exists()
