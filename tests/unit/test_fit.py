import io
import struct
from contextlib import suppress

import gguf
import pytest
from hypothesis import given
from hypothesis import strategies as st

from llamaops.agent import gguf as header
from llamaops.agent.errors import Failure
from llamaops.agent.fit import sources
from llamaops.agent.fit.estimate import FreeMemory, estimate
from llamaops.agent.profile import reader
from tests import models
from tests.shapes import QWEN36
from tests.support import SAMPLES, inv, write

MIB = 2**20
# In MiB, and each a power of two, so that a sum tells which were counted.
TENSORS = {
    "token_embd.weight": 1,
    "output.weight": 2,
    "blk.0.attn_qkv.weight": 4,
    "blk.0.ffn_up_exps.weight": 8,
    "blk.39.ffn_up_shexp.weight": 16,
    "blk.39.ffn_down_exps.weight": 32,
    "blk.40.attn_q.weight": 64,
}


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    shapes = {name: (mib, MIB // 4) for name, mib in TENSORS.items()}
    path = tmp_path_factory.mktemp("fit") / "qwen.gguf"
    return models.write(path, "qwen35moe", QWEN36, shapes, header_only=True, tokens=["a"] * 5000)


def values(settings=""):
    return reader.read("\n".join(["MODEL=a/b", *settings.split()]), "")


def parts(path, settings):
    found = sources.of_file(path, values(settings), FreeMemory()).parts
    return {part.name: (round(part.vram / MIB, 2), round(part.ram / MIB, 2)) for part in found}


@pytest.mark.parametrize(
    ("context", "cache", "mib"),
    [("256K", "q8_0", 2720), ("160K", "f16", 3200), ("160K", "q8_0", 1700), ("160K", "q4_0", 900)],
)
def test_the_kv_cache_of_qwen36(qwen, context, cache, mib):
    settings = f"CTX={context} CACHE_TYPE_K={cache} CACHE_TYPE_V={cache} PARALLEL=1"
    assert parts(qwen, settings)["KV cache"] == (mib, 0)


@pytest.mark.parametrize(
    ("settings", "mib"),
    [
        ("PARALLEL=1", 62.81),
        ("PARALLEL=1 SPEC_TYPE=draft-mtp SPEC_DRAFT_N_MAX=2", 188.44),
        ("SPEC_TYPE=draft-mtp SPEC_DRAFT_N_MAX=2", 753.75),
    ],
)
def test_the_recurrent_state_of_qwen36(qwen, settings, mib):
    assert parts(qwen, settings)["recurrent state"] == (mib, 0)


@pytest.fixture(scope="module")
def dense_qwen(tmp_path_factory):
    """Qwen 3.6 27B, whose public logs the two sample profiles come from."""
    keys = QWEN36 | {"block_count": 65, "embedding_length": 5120, "ssm.inner_size": 6144}
    keys |= {"attention.head_count": 24, "attention.head_count_kv": 4, "feed_forward_length": 17408}
    path = tmp_path_factory.mktemp("fit") / "dense.gguf"
    return models.write(path, "qwen35", keys, models.ENDS, header_only=True, tokens=["a"] * 248320)


@pytest.mark.parametrize(
    ("sample", "part", "logged", "within"),
    [("two-cards", "compute buffers", 3807, 0.1), ("dflash", "recurrent state", 748, 0.001)],
)
def test_samples_against_their_public_logs(dense_qwen, sample, part, logged, within):
    given = reader.read((SAMPLES / f"profiles/{sample}.env").read_text(), "")
    found = sources.of_file(dense_qwen, given, FreeMemory()).parts
    estimated = sum(it.vram for it in found if it.name.endswith(part))
    assert estimated / MIB == pytest.approx(logged, rel=within)


def test_the_compute_estimate_is_in_the_published_range(qwen):
    assert 810 <= parts(qwen, "CTX=256K PARALLEL=1")["compute buffers"][0] <= 968


@pytest.mark.parametrize(
    ("settings", "on_card"),
    [
        ("NGLAYERS=999", 2 + 4 + 8 + 16 + 32),
        ("CPUMOE=exps=CPU", 2 + 4 + 16),
        ("EXTRA_ARGS=--cpu-moe", 2 + 4 + 16),
        ("LLAMA_ARG_N_CPU_MOE=3", 2 + 4 + 16 + 32),
        (r"CPUMOE=blk\.39\.=CUDA0,exps=CPU", 2 + 4 + 16 + 32),
        ("NGLAYERS=3", 2 + 16 + 32),
        ("NGLAYERS=1", 2),
        ("NGLAYERS=0", 0),
    ],
)
def test_weights_by_placement(qwen, settings, on_card):
    assert parts(qwen, settings)["weights"] == (on_card, 63 - on_card)


@pytest.mark.full
@given(st.integers(200, 9000))
def test_the_largest_context_fits_and_the_next_does_not(qwen_header, vram):
    room = FreeMemory(vram * MIB)

    def has_spare(context):
        return estimate(qwen_header, values(f"CTX={context}"), FreeMemory()).vram <= 0.9 * room.vram

    largest = estimate(qwen_header, values(), room).largest_context
    assert largest == 0 or has_spare(largest)
    assert largest == 262144 or not has_spare(largest + 1024)


@pytest.fixture(scope="module")
def qwen_header(qwen):
    return header.read(io.BytesIO(qwen.read_bytes()), qwen.stat().st_size)


@pytest.mark.parametrize(
    ("vram", "ram", "limit"),
    [(2000, 9000, "the VRAM"), (90_000, 400, "the RAM"), (90_000, 9000, "the model's training")],
)
def test_what_limits_the_context_is_named(qwen_header, vram, ram, limit):
    assert estimate(qwen_header, values(), FreeMemory(vram * MIB, ram * MIB)).limit == limit


def test_an_unknown_architecture_is_named(tmp_path):
    model = models.write(tmp_path / "a.gguf", "mamba2", {"block_count": 2}, models.ENDS)
    profile = write(tmp_path / "a.env", f"MODEL={model}\nCTX=4K")
    ran = inv("fit", profile, "--vram", "6G", "--json", code=1)
    assert "does not know the architecture mamba2" in ran.err
    assert (ran.json["fits"], ran.json["largest_context"]) == (None, None)


def test_block_sizes_are_those_of_the_gguf_package():
    assert header.BLOCKS.items() <= gguf.GGML_QUANT_SIZES.items()


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"", "not a GGUF file"),
        (b"<html>Not found</html>", "not a GGUF file"),
        (b"GGUF" + struct.pack(">IQQ", 3, 0, 0), "GGUF version"),
        (b"GGUF" + struct.pack("<IQQ", 3, 2**60, 1), "claims 1152921504606846976 tensors"),
        (b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 2**40), "bytes in one text"),
        (b"GGUF" + struct.pack("<IQQQcIIQ", 3, 0, 1, 1, b"k", 9, 8, 2**33), "items in one list"),
        (b"GGUF" + struct.pack("<IQQ", 3, 0, 0), "names no architecture"),
    ],
)
def test_an_absurd_header_is_refused(tmp_path, data, said):
    (tmp_path / "a.gguf").write_bytes(data)
    with pytest.raises(Failure, match=said):
        parts(tmp_path / "a.gguf", "")


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"block_count": 2**31}, "gives qwen35moe.block_count as 2147483648"),
        ({"block_count": 0}, "claims 0 layers"),
        ({"attention.head_count_kv": [2, 2]}, "gives qwen35moe.attention.head_count_kv"),
    ],
)
def test_absurd_keys_are_refused(tmp_path, keys, said):
    with pytest.raises(Failure, match=said):
        parts(models.write(tmp_path / "a.gguf", "qwen35moe", QWEN36 | keys), "")


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    path = tmp_path_factory.mktemp("fit") / "small.gguf"
    return models.write(path, "qwen35moe", QWEN36, models.ENDS, header_only=True).read_bytes()


def test_a_header_that_is_cut_anywhere_is_refused(small):
    for length in range(4, len(small)):
        with pytest.raises(ValueError, match="cut short"):
            header.read(io.BytesIO(small[:length]), length)


@given(st.data())
def test_a_damaged_header_is_refused_or_read(small, data):
    damaged = bytearray(small)
    damaged[data.draw(st.integers(0, len(small) - 1))] = data.draw(st.integers(0, 255))
    with suppress(ValueError):
        found = estimate(header.read(io.BytesIO(damaged), len(small)), values(), FreeMemory(2**33))
        assert found.vram >= 0
