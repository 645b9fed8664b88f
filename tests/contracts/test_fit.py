"""`fit`, against what the real llama-server says that it has allocated."""

import re
import subprocess

import pytest

from lab import downloads
from llamaops.agent.fit import sources
from llamaops.agent.fit.estimate import FreeMemory
from llamaops.agent.profile import reader
from llamaops.agent.profile.command import Dialect, arguments
from tests import models
from tests.support import free_port

CACHES = ("KV cache", "sliding-window KV", "MTP KV")


@pytest.fixture
def llama(program):
    """The program, and how it spells its flags."""
    return program, Dialect.from_help(subprocess.check_output([program, "--help"], text=True))


def predicted_and_real(llama, model, settings):
    """MiB of weights, KV and recurrent state. The real build has no card, so nothing is offloaded."""
    lines = [
        f"MODEL={model}",
        "DEVICE=none",
        "HOST=127.0.0.1",
        f"PORT={free_port()}",
        *settings.split(),
    ]
    values = reader.read("\n".join(lines), "")
    parts = {
        it.name: (it.vram + it.ram) / 2**20
        for it in sources.of_file(model, values, FreeMemory()).parts
    }
    program, dialect = llama
    loads_mtp = (
        "SPEC_TYPE" in values or not dialect.load_mode
    )  # 1.0.0 skips layers that are not used
    predicted = {
        "model": parts["weights"] + parts.get("MTP weights", 0) * loads_mtp,
        "KV": sum(parts.get(name, 0) for name in CACHES),
        "RS": parts.get("recurrent state", 0),
    }
    argv = [
        program,
        *arguments(values, dialect),
        "-lv",
        "4",
        "--no-warmup",
        "-t",
        "1",
    ]
    log = ""
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as server:
        for line in server.stderr:
            log += line
            if "new slot" in line:
                server.kill()
                break
    assert "compute buffer size" in log, log[-2000:]
    sizes = re.findall(r" (\w+) buffer size = +([\d.]+) MiB", log)
    return predicted, {
        name: sum(float(mib) for it, mib in sizes if it == name) for name in predicted
    }


def assert_close(predicted, real):
    assert predicted["model"] == pytest.approx(real["model"], rel=0.03)
    assert predicted["KV"] == pytest.approx(real["KV"], rel=0.01)
    assert predicted["RS"] == pytest.approx(real["RS"], rel=0.01)


@pytest.mark.full
@pytest.mark.parametrize("cache", ["f16", "q8_0", "q4_0"])
@pytest.mark.parametrize("context", ["1000", "4K", "8K"])
def test_the_chat_model(llama, context, cache):
    settings = f"CTX={context} CACHE_TYPE_K={cache} CACHE_TYPE_V={cache} FLASHATTN=on PARALLEL=1"
    assert_close(*predicted_and_real(llama, downloads.chat_model(), settings))


@pytest.mark.full
@pytest.mark.parametrize("make", [models.gemma3, models.gemma4, models.qwen35])
@pytest.mark.parametrize(
    "settings",
    [
        "CTX=16K",
        "CTX=20000 PARALLEL=3 UBATCH=128 CACHE_TYPE_K=q8_0",
        "CTX=8K PARALLEL=2 EXTRA_ARGS=-kvu",
        "CTX=8K PARALLEL=1 EXTRA_ARGS=--swa-full",
    ],
)
def test_windowed_and_recurrent_layers(llama, tmp_path, make, settings):
    assert_close(*predicted_and_real(llama, make(tmp_path / "tiny.gguf"), settings))


def test_mtp(llama, tmp_path):
    settings = "CTX=16K PARALLEL=1 SPEC_TYPE=draft-mtp SPEC_DRAFT_N_MAX=2"
    assert_close(*predicted_and_real(llama, models.qwen35(tmp_path / "tiny.gguf"), settings))
