import random
from dataclasses import replace

import pytest

from llamaops.agent.errors import Failure
from llamaops.agent.fit.estimate import FreeMemory, estimate, together
from llamaops.agent.fit.proposal import propose
from llamaops.agent.fit.sizing import Machine
from llamaops.agent.models import quants
from llamaops.agent.profile import reader
from llamaops.config import new_profile
from tests import models, shapes
from tests.shapes import GEMMA_27B, LLAMA_8B, QWEN36_35B
from tests.support import inv, seeds

GIB = 2**30
PAGE = "https://huggingface.co/acme/Chat-GGUF"


def machine(vram, ram=23.3):
    room = FreeMemory(int(vram * GIB) or None, int(ram * GIB), has_card=bool(vram))
    return Machine(room, {"DEVICE": "CUDA0" if vram else "none"}, cores=6)


@pytest.mark.parametrize("projector_mib", [0, 860])
def test_the_reference_model_gets_a_setup_that_its_operator_ran(projector_mib):
    values = propose(QWEN36_35B.offer(projector_mib=projector_mib), machine(6)).values
    wanted = {"MODEL": "a/b:Q4_K_M", "CPUMOE": "exps=CPU", "NGLAYERS": "999", "CTX": "131072"}
    wanted |= {"SPEC_TYPE": "draft-mtp", "SPEC_DRAFT_N_MAX": "2", "THREADS": "6", "PARALLEL": "1"}
    assert values.items() >= wanted.items()
    assert "MMPROJ" not in values


@pytest.mark.parametrize(
    ("shape", "vram", "chosen"),
    [
        (LLAMA_8B, 8, "Q4_K_M 999 32768"),
        (LLAMA_8B, 12, "Q8_0 999 32768"),
        (LLAMA_8B, 24, "Q8_0 999 131072"),
        (GEMMA_27B, 8, "Q4_K_M 23 8192"),
        (GEMMA_27B, 12, "Q4_K_M 38 8192"),
        (GEMMA_27B, 24, "Q5_K_M 999 32768"),
    ],
)
def test_the_choices_that_the_manual_lists(shape, vram, chosen):
    values = propose(shape.offer(), machine(vram)).values
    assert f"{values['MODEL'][4:]} {values['NGLAYERS']} {values['CTX']}" == chosen


def test_a_larger_card_takes_some_experts_and_the_projector():
    values = propose(QWEN36_35B.offer(projector_mib=860), machine(16)).values
    assert (values["EXTRA_ARGS"], "CPUMOE" in values) == ("--n-cpu-moe 20", False)
    assert values["MMPROJ"] == "hf:a/b/mmproj-F16.gguf"


def test_mtp_layers_that_not_every_build_can_use_are_left_alone():
    shape = shapes.dense("glm4moe", 8, 512, 1024, (8, 8), 32000, 4096, nextn_predict_layers=1)
    assert "SPEC_TYPE" not in propose(shape.offer(), machine(6)).values


def test_few_headers_are_read():
    offer, read = GEMMA_27B.offer(), set()
    counting = replace(offer, header=lambda it: read.add(it.name) or offer.header(it))
    propose(counting, machine(24))
    assert read == {"Q4_K_M", "Q5_K_M"}


@pytest.mark.parametrize("seed", seeds(12, 120))
def test_whatever_is_written_is_a_valid_profile_that_fits(seed):
    dice = random.Random(seed)
    other = shapes.dense(
        dice.choice(["llama", "qwen3", "gemma3"]),
        dice.randint(1, 24),
        dice.choice([512, 2048, 5120]),
        dice.choice([1024, 14336]),
        dice.choice([(8, 8), (32, 4)]),
        dice.choice([32000, 262144]),
        dice.choice([512, 2048, 40960, 10**6]),
    )
    shape = dice.choice([other, other, LLAMA_8B, GEMMA_27B, QWEN36_35B])
    offer = shape.offer(dice.sample(list(shapes.BITS), dice.randint(1, 3)), dice.choice([0, 800]))
    node = machine(dice.choice([0, 2, 3.7, 6, 11, 24, 48]), dice.choice([3.5, 7, 15, 31, 120]))
    smallest = min(it.size for it in offer.quants)
    try:
        proposal = propose(offer, node)
    except Failure:
        assert smallest + 3 * GIB > node.room.ram, "it would have run on the CPU alone"
        return
    values = reader.read(new_profile.text("new", proposal), "") | node.defaults
    header = offer.header(next(it for it in offer.quants if it.model == values["MODEL"]))
    projector = offer.projector.size if "MMPROJ" in values else 0
    found = together({"new": estimate(header, values, node.room, projector)}, 1)
    assert (found.fits, list(found.warnings()), found.notes) == (True, [], [])


@pytest.mark.parametrize(
    ("typed", "model", "name"),
    [
        ("acme/Chat-GGUF", "acme/Chat-GGUF", "chat"),
        (" acme/Chat-GGUF:Q8_0\n", "acme/Chat-GGUF:Q8_0", "chat-q8_0"),
        ("hf.co/acme/Chat-GGUF:UD-Q4_K_M", "acme/Chat-GGUF:UD-Q4_K_M", "chat-ud-q4_k_m"),
        (f"{PAGE}/", "acme/Chat-GGUF", "chat"),
        (f"{PAGE}/tree/main#files", "acme/Chat-GGUF", "chat"),
        (f"{PAGE}?show_file_info=c-F16.gguf", "hf:acme/Chat-GGUF/c-F16.gguf", "c-f16"),
        (
            f"{PAGE}/blob/main/Q8/c%2B-00001-of-00002.gguf",
            "hf:acme/Chat-GGUF/Q8/c+-00001-of-00002.gguf",
            "c+",
        ),
        (f"{PAGE}/resolve/main/c.gguf?download=true", "hf:acme/Chat-GGUF/c.gguf", "c"),
    ],
)
def test_a_model_is_named_as_people_paste_it(typed, model, name):
    assert (new_profile.model_named(typed), new_profile.name_for(model)) == (model, name)
    assert reader.read(f"MODEL={typed.strip()}", "") == reader.read(f"MODEL={model}", "")


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("llama3", "is not a model's name"),
        ("", "is not a model's name"),
        ("missing.gguf", "no such file"),
        ("https://example.invalid/a/b.gguf", "only an address at huggingface.co"),
        (f"{PAGE}/blob/v2/c.gguf", "branch main"),
        ("https://huggingface.co/acme", "not the address of a model"),
    ],
)
def test_what_names_no_model_is_refused(typed, said):
    with pytest.raises(Failure, match=said):
        new_profile.model_named(typed)


def test_quants_are_found_by_their_files():
    files = ["M-UD-Q4_K_XL.gguf", "m.q8_0.gguf", "mmproj-F16.gguf", "m-Q6_K-00001-of-00002.gguf"]
    files += [f"BF16/m-BF16-0000{part}-of-00002.gguf" for part in (1, 2)]
    found = {name: len(parts) for name, parts in quants.offered(files).items()}
    assert found == {"UD-Q4_K_XL": 1, "Q8_0": 1, "BF16": 2}


def test_a_local_file_needs_no_node(tmp_path):
    file = models.qwen35(tmp_path / "My 'own' Model #1.gguf")
    here = ("--inventory", tmp_path / "inventory/hosts.yml", "--json")
    added = inv("add-profile", file, "--vram", "6G", *here).json
    assert (added["name"], added["values"]["CTX"]) == ("my-own-model-1", "32768")
    assert "draft-mtp" in inv("show-profile", added["name"], *here).json["args"]
    assert inv("fit", added["name"], "--file", file, "--vram", "6G", *here).json["fits"]
