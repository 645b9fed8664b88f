"""What is refused while the old server goes on serving, and waiting for its requests."""

import pytest

from tests.sim.models import Model


@pytest.fixture
def undisturbed(deployed):
    """A client asks throughout the test, and none of its requests may fail."""
    server, client = deployed.server, deployed.client("Hello", 1, times=1000, pause=0.3)
    yield deployed
    deployed.wait(1)
    assert client.answers
    assert (client.failures, deployed.server) == ([], server)


@pytest.mark.full
@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("MODEL=absent.gguf", "there is no such file"),
        ("MODEL=acme/chat-GGUF:Q2_K", "has no complete Q2_K model"),
        ("MODEL=acme/absent:Q4_K_M", "has no such model"),
        ("EXTRA_ARGS=--no-such-flag", "invalid argument: --no-such-flag"),
        ("DEVICE=CUDA7", "invalid device: CUDA7"),
        ("PORT=22", "port 22 is in use"),
        ("HOST=127.0.0.9", "must be an address of the node"),
    ],
)
def test_a_profile_that_cannot_start_is_refused(undisturbed, inv, line, said):
    inv.profile("bad", line)
    assert said in inv("switch-profile", "bad", code=2).err


def test_a_full_disk_is_refused(undisturbed, inv):
    inv.profile("big", undisturbed.publish("acme/big", Model(padding=6 * 2**20)))
    undisturbed.disk.free = 66 * 2**20
    assert "70 MiB is needed, and 66 MiB is free" in inv("switch-profile", "big", code=2).err


def test_a_model_larger_than_ram_and_vram_is_refused(undisturbed, inv):
    with undisturbed.disk("/opt/llama/models/huge.gguf").open("wb") as file:
        file.write(Model().file())
        file.truncate(40 * 2**30)
    inv.profile("huge", "MODEL=huge.gguf")
    assert "of RAM or more" in inv("switch-profile", "huge", code=2).err


def test_a_lost_gpu_is_refused(undisturbed, inv):
    undisturbed.card.is_off_the_bus = True
    assert "the GPU is lost" in inv("switch-profile", "large", code=2).err


def test_it_warns_from_the_same_figures_as_fit(undisturbed, inv):
    inv.profile("vast", "CTX=4096K\nEXTRA_ARGS=--no-such-flag")  # so that it is never loaded
    (warning,) = (note for note in inv.json("fit", "vast", code=1)["notes"] if "VRAM" in note)
    assert warning in inv("switch-profile", "vast", code=2).out


def test_an_answer_in_progress_is_completed(deployed, inv):
    client = deployed.client(tokens=1400, stream=True)
    deployed.wait(1)
    inv("restart")
    assert [answer["usage"]["completion_tokens"] for answer in client.answers] == [1400]


@pytest.mark.full
def test_an_answer_that_outlasts_the_wait_refuses_the_change(world, inv):
    world.deploy("CTX=16K")
    server, client = world.server, world.client(tokens=15000, ignore_eos=True)
    world.wait(1)
    assert "--now" in inv("restart", code=2).err
    assert (world.server, client.failures) == (server, [])
    inv("restart", "--now")
    assert client.failures


def test_a_hung_server_is_not_waited_for_beyond_the_stall_time(deployed, inv):
    inv("watchdog.pause")
    deployed.fault("wedge")
    started = deployed.now
    assert inv.json("restart")["verdict"] == "ok"
    assert deployed.now - started < 200
