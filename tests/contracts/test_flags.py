"""Profile keys and their variables are those that the real llama-server lists."""

import re
import subprocess

from llamaops.agent.profile import variables
from llamaops.agent.profile.keys import ITSELF, KEYS

NEWER_THAN_9222 = {"--mtmd-batch-max-tokens"}


def test_each_variable_means_the_same_key_as_its_flag(real_programs):
    server = real_programs.llama_cpp() / "bin/llama-server"
    listed = subprocess.run([server, "--help"], capture_output=True, text=True, check=True).stdout
    ours = {key.flag for key in KEYS.values()} - {None, ITSELF}
    assert ours - set(re.findall(r"-[\w-]+", listed)) == NEWER_THAN_9222

    compared = set()
    for entry in re.split(r"\n(?=-)", listed):
        flags = re.findall(r"-[\w-]+", re.match(r"(?:-[\w-]+,? *)*", entry)[0])
        if ours & set(flags) and (variable := re.search(r"env: (LLAMA_ARG_\w+)", entry)):
            key = variables.as_key(variable[1], "1")[0]
            assert key in KEYS, variable[1]
            assert KEYS[key].flag in flags, variable[1]
            compared.add(key)
    assert len(compared) > 30
