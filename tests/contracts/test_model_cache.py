"""The real llama-server loads, from the cache, the file that was chosen for a quant."""

import os
import subprocess

import pytest

from llamaops.agent.models import cache

COMMIT = "a" * 40


@pytest.mark.parametrize("quant", ["F16", "BF16", "Q8_0", "UD-Q8_0"])
def test_a_quant_is_loaded_though_lookalikes_are_cached(real_programs, tmp_path, quant):
    folder, name = tmp_path / "models--acme--many", f"acme/many:{quant}"
    for each in ("BF16", "F16", "Q8_0", "UD-Q8_0"):
        (blob := folder / "blobs" / each).parent.mkdir(parents=True, exist_ok=True)
        blob.write_text("It ends at once, and names the file.")
        cache.link(folder / "snapshots" / COMMIT / f"m-{each}.gguf", blob)
    cache.select(tmp_path, cache.find(tmp_path, name))
    assert cache.find(tmp_path, name).commit == COMMIT

    server = real_programs.llama_cpp() / "bin/llama-server"
    argv = [server, "-hf", name, "--offline", "--port", "0", "--fit", "off"]
    env = os.environ | {"LLAMA_CACHE": str(tmp_path)}
    assert (
        f"/m-{quant}.gguf" in subprocess.run(argv, env=env, capture_output=True, text=True).stderr
    )
