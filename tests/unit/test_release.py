from itertools import pairwise
from pathlib import PurePath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llamaops.agent.errors import Failure
from llamaops.agent.gpu.nvidia import cuda
from llamaops.agent.images import build
from llamaops.agent.models import download, quants
from llamaops.agent.models.partial import Gap
from llamaops.agent.profile import reader
from llamaops.agent.stack import release_files
from llamaops.agent.state.releases import Image, Release
from llamaops.agent.upgrades import newest
from llamaops.config.profiles import with_values

GIB = 2**30


@pytest.mark.parametrize(
    ("cards", "driver", "version"),
    [
        ([61], "580.95.05", "12.4.1"),
        ([86], "535.161.07", "12.2.2"),
        ([61, 120], "570.26", "12.8.1"),
        ([103], "580.95.05", "12.9.1"),
    ],
)
def test_a_cuda_version_suits_the_card_and_the_driver(cards, driver, version):
    assert cuda.cuda_version(cards, driver) == version


@pytest.mark.parametrize(
    ("cards", "driver", "said"),
    [([120], "550.54", "too old"), ([35], "580.1", "no known"), ([110], "580.1", "no known")],
)
def test_a_card_and_driver_with_none_are_refused(cards, driver, said):
    with pytest.raises(Failure, match=said):
        cuda.cuda_version(cards, driver)


def test_jobs_come_from_spare_memory():
    assert [build.jobs(spare * GIB, cores=6) for spare in (3, 4, 22)] == [1, 2, 6]
    with pytest.raises(Failure, match="spare memory"):
        build.jobs(GIB, cores=6)


@pytest.mark.parametrize(
    ("quant", "chosen"),
    [
        ("q4_k_m", ["m-UD-Q4_K_M.gguf"]),
        ("Q4_K", []),
        ("F16", []),
        ("Q8_0", ["Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"]),
    ],
)
def test_a_quant_picks_its_files(quant, chosen):
    files = ["mmproj-F16.gguf", "m-UD-Q4_K_M.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"]
    assert quants.choose(files, quant) == chosen


@pytest.mark.parametrize(
    ("quant", "right", "wrong"),
    [
        ("Q8_0", "gemma-Q8_0", "MTP/mtp-gemma-Q8_0"),
        ("Q8_0", "MTP-models/m-Q8_0", "dflash-m-Q8_0"),
        ("Q8_0", "m-Q8_0", "eagle3-m-Q8_0"),
        ("F16", "m-F16", "m-BF16"),
        ("Q2_0", "m-Q2_0", "m-PQ2_0"),
        ("Q8_0", "z-Q8_0", "m-UD-Q8_0"),
        ("", "m-Q4_K_M", "a-Q8_0"),
        ("", "m-Q8_0", "a-F16"),
        ("", "m-F16", "a-mmproj-F16"),
    ],
)
def test_a_quant_is_not_mistaken_for_a_lookalike(quant, right, wrong):
    assert quants.choose([f"{wrong}.gguf", f"{right}.gguf"], quant) == [f"{right}.gguf"]


def test_a_compose_file_turns_back_into_its_template_unless_its_command_was_edited():
    template, image = "  image: @IMAGE@\n  command: >-\n    @COMMAND@\n  init: true\n", Image("a")
    compose = release_files.compose_file(template, image)
    release = Release("", "", template, compose, image)
    assert release_files.template_of(compose, release) == template
    for old, new in (("\n  init", "\n    --temp 1\n  init"), ("--metrics", ""), ('"a"', '"b"')):
        assert release_files.template_of(compose.replace(old, new), release) is None


def test_which_files_sync_carries():
    names = [
        "a.jinja",
        "sub/compose.yaml",
        "compose.yaml",
        "sub/.env",
        "a.log",
        "a.jinja.1f.bak",
        "secrets.env~",
        "x/.git/a",
        "build/a",
        "secrets.env",
    ]
    assert [name for name in names if release_files.is_extra(PurePath(name))] == names[:2]


def test_pulled_values_keep_a_profiles_comments():
    text = "# mine\nexport MODEL=a/b\nCTX = 4K  # was 8K\nBATCH=1\n"
    values = reader.read("MODEL=a/b\nCTX=512\nMMAP_FLAG=\nGGML_X='a b'", "")
    merged = with_values(text, values, {})
    assert merged == "# mine\nexport MODEL=a/b\nCTX=512  # was 8K\nMMAP_FLAG=\nGGML_X='a b'\n"
    assert reader.read(with_values("", values, {}), "") == values


@given(st.lists(st.integers(0, 2**35), unique=True, max_size=12))
def test_the_pieces_of_a_download_cover_its_gaps_exactly(places):
    gaps = [Gap(*it) for it in zip(sorted(places)[::2], sorted(places)[1::2], strict=False)]
    pieces = download.pieces(gaps)
    assert sum(map(len, pieces)) == sum(map(len, gaps))
    assert all(one.end <= other.start for one, other in pairwise(pieces))
    assert all(any(gap.start <= it.start < it.end <= gap.end for gap in gaps) for it in pieces)
    assert all(len(it) <= download.LARGEST_PIECE for it in pieces)


@pytest.mark.parametrize(
    ("name", "followed"),
    [
        ("ghcr.io/ggml-org/llama.cpp:server-cuda-b9222", "ghcr.io/ggml-org/llama.cpp:server-cuda"),
        ("ghcr.io/ggml-org/llama.cpp:server@sha256:ab", "ghcr.io/ggml-org/llama.cpp:server"),
        ("acme/server:mine-b1", "acme/server:mine-b1"),
        ("acme/server@sha256:ab", "acme/server@sha256:ab"),
    ],
)
def test_what_an_image_follows(name, followed):
    assert newest.followed_name(name) == followed
