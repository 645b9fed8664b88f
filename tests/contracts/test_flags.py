"""Profile keys and their variables are those that the real llama-server lists."""

import re
import subprocess

import pytest

from llamaops.agent import gguf
from llamaops.agent.profile import variables
from llamaops.agent.profile.keys import ITSELF, KEYS
from llamaops.agent.release import architectures

NEWER_THAN_9222 = {"--mtmd-batch-max-tokens"}


def test_each_variable_means_the_same_key_as_its_flag(program, build):
    listed = subprocess.run([program, "--help"], capture_output=True, text=True, check=True).stdout
    ours = {key.flag for key in KEYS.values()} - {None, ITSELF}
    assert ours - set(re.findall(r"-[\w-]+", listed)) == (
        NEWER_THAN_9222 if build == "b9222" else set()
    )

    compared = set()
    for entry in re.split(r"\n(?=-)", listed):
        flags = re.findall(r"-[\w-]+", re.match(r"(?:-[\w-]+,? *)*", entry)[0])
        if ours & set(flags) and (variable := re.search(r"env: (LLAMA_ARG_\w+)", entry)):
            key = variables.as_key(variable[1], "1")[0]
            assert key in KEYS, variable[1]
            assert KEYS[key].flag in flags, variable[1]
            compared.add(key)
    assert len(compared) > 30


@pytest.mark.parametrize("architecture", ["llama", "lfm3", "unheard-of"])
def test_an_empty_model_shows_whether_a_build_knows_its_architecture(server, architecture):
    is_known = architecture == "llama" or (architecture == "lfm3" and server.is_release)
    for _ in range(5):  # on a busy machine, the real one sometimes exits before it writes its log
        assert server.start("-m", server.file_of(gguf.empty_model(architecture))).status == 1
        if "error loading model" in server.log:
            break
    assert (architectures.UNKNOWN not in server.log) == is_known


@pytest.mark.parametrize(("kind", "drafts"), [("ngram-simple", True), ("draft-eagle3", False)])
def test_a_slot_says_whether_it_drafts(server, kind, drafts):
    assert [slot.drafts for slot in server.start("--spec-type", kind).api.slots(60)] == [drafts]
