"""The real llama-server loads, from the cache, the file that was chosen for a quant."""

import os
import subprocess

import pytest

from llamaops.agent.models import cache
from llamaops.agent.state import owned

COMMIT = "a" * 40


@pytest.fixture(autouse=True)
def _no_record(monkeypatch):
    """This machine is no node."""
    monkeypatch.setattr(owned, "_load", dict)
    monkeypatch.setattr(owned, "add", lambda *_: None)


def log_of_a_failed_start(program, models, *flags):
    """The server logs from a thread, which can lose the last lines at exit. It is then run again."""
    argv = [
        program,
        "--offline",
        "--port",
        "0",
        "--fit",
        "off",
    ]
    options = {
        "env": os.environ | {"LLAMA_CACHE": str(models / cache.SERVERS_CACHE)},
        "capture_output": True,
        "text": True,
    }
    logs = (subprocess.run([*argv, *flags], timeout=60, **options).stderr for _ in range(20))
    return next(log for log in logs if "exiting" in log)


@pytest.mark.parametrize("quant", ["F16", "BF16", "Q8_0", "UD-Q8_0"])
def test_a_quant_is_loaded_though_lookalikes_are_cached(program, tmp_path, quant):
    folder, name = tmp_path / "models--acme--many", f"acme/many:{quant}"
    for each in ("BF16", "F16", "Q8_0", "UD-Q8_0"):
        (blob := folder / "blobs" / each).parent.mkdir(parents=True, exist_ok=True)
        blob.write_text("It ends at once, and names the file.")
        cache.link(folder / "snapshots" / COMMIT / f"m-{each}.gguf", blob)
    cache.select(tmp_path, cache.find(tmp_path, name))
    assert cache.find(tmp_path, name).commit == COMMIT

    assert f"/m-{quant}.gguf" in log_of_a_failed_start(program, tmp_path, "-hf", name)


@pytest.mark.parametrize(
    ("flags", "file"),
    [
        (["--hf-repo-draft", "acme/tiny:Q8_0"], "acme--tiny/snapshots/{}/d-Q8_0.gguf"),
        (["--hf-repo-draft", "acme/main:Q2_K"], "acme--main/snapshots/{}/m-Q2_K.gguf"),
        (["--mmproj-auto"], "acme--main/snapshots/{}/mmproj-F16.gguf"),
    ],
)
def test_a_side_file_is_found_in_the_cache_offline(real_programs, program, tmp_path, flags, file):
    """The side file is no model, so the server ends at once, and names it."""
    (broken := tmp_path / "broken").write_text("Not a model.")
    model = tmp_path / f"models--acme--main/snapshots/{COMMIT}/m-F32.gguf"
    cache.link(model, real_programs.lookup_models() / "lookup-F32.gguf")
    cache.link(side := tmp_path / f"models--{file.format(COMMIT)}", broken)
    for model in filter(None, (cache.find(tmp_path, it) for it in ("acme/main:F32", "acme/tiny"))):
        cache.select(tmp_path, model)

    assert str(side.relative_to(tmp_path)) in log_of_a_failed_start(
        program, tmp_path, "-hf", "acme/main:F32", *flags
    )
