"""What is refused while the old server goes on serving, and how models are fetched."""

import threading
import time
from subprocess import run

import pytest

from lab import downloads, layout
from tests.e2e.conftest import MODEL_FILE
from tests.support import eventually, inv, start_inv

CACHE = "/opt/llama/models"


@pytest.fixture
def undisturbed(deployed):
    """A client asks throughout the test, and none of its requests may fail."""
    outcomes, ended = [], threading.Event()

    def poll():
        for _ in range(1000):
            try:
                with deployed.chat("Hello", 1) as reply:
                    outcomes.append(reply.status)
            except OSError as error:
                outcomes.append(error)
            if ended.wait(0.3):
                return

    started, client = deployed.started(), threading.Thread(target=poll)
    client.start()
    yield deployed
    ended.set()
    client.join()
    assert set(outcomes) == {200}
    assert deployed.started() == started


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("MODEL=absent.gguf", "there is no such file"),
        ("MODEL=lab/SmolLM2-135M-Instruct-GGUF:Q2_K", "has no whole Q2_K model"),
        ("EXTRA_ARGS=--no-such-flag", "invalid argument: --no-such-flag"),
        ("LLAMA_ARG_TOP_K=many", "LLAMA_ARG_TOP_K"),
        ("DEVICE=CUDA7", "invalid device: CUDA7"),
        ("PORT=22", "port 22 is in use"),
    ],
)
def test_a_profile_that_cannot_start_is_refused(undisturbed, operator, line, said):
    operator.profile("bad", line)
    assert said in operator("switch-profile", "bad", code=2).err


def test_a_model_that_the_hub_lacks_is_refused(undisturbed):
    assert "has no such model" in inv("switch-profile", "qwen3.6-mtp", code=2).err


def test_a_full_disk_is_refused(undisturbed, operator):
    operator.profile("big", undisturbed.publish("lab/big"))
    small = f"{CACHE}/models--lab--big"
    undisturbed.node(f"mount --mkdir -t tmpfs -o size=100m tmpfs {small}")
    assert "202 MiB is needed, and 100 MiB is free" in operator("switch-profile", "big", code=2).err
    undisturbed.node(f"umount {small}")


def test_a_model_larger_than_ram_and_vram_is_refused(undisturbed, operator):
    undisturbed.node(f"truncate -s 4T {CACHE}/huge.gguf")
    operator.profile("huge", "MODEL=huge.gguf")
    assert "of RAM or more" in operator("switch-profile", "huge", code=2).err
    undisturbed.node(f"rm {CACHE}/huge.gguf")


def test_a_download_resumes_and_is_checked(deployed, operator):
    operator.profile(
        "private", deployed.publish("lab/private", f"ln {MODEL_FILE} . && echo hf_t0ken > .token")
    )
    deployed.node("echo 5000000 > /srv/hub/lab/private/.rate")
    assert "HF_TOKEN" in operator("switch-profile", "private", code=2).err
    token, partial = (
        {"HF_TOKEN": "hf_t0ken"},
        f"{CACHE}/models--lab--private/blobs/*.downloadInProgress",
    )

    with start_inv("switch-profile", "private", "--inventory", operator.path, env=token) as first:
        eventually(lambda: deployed.node(f"find {partial} -size +2M", check=False))
        assert "hf_t0ken" not in deployed.node(
            "ps axww; grep -r '' /run/llamaops /var/lib/llamaops/*.jsonl"
        )
        assert "the server is untouched" in inv("cancel").out
        assert "cancelled" in first.communicate()[0]
    assert first.returncode == 2

    deployed.node(f"rm /srv/hub/lab/private/.rate; printf x | dd of=$(echo {partial}) conv=notrunc")
    ran = operator("switch-profile", "private", env=token, code=2)
    assert "MiB, from " in ran.out
    assert "does not match its checksum" in ran.err


def test_the_old_server_is_guarded_during_a_download(deployed, operator):
    slowly = f"ln {MODEL_FILE} . && echo 500000 > .rate"
    operator.profile("distant", deployed.publish("lab/distant", slowly))
    switch = start_inv("switch-profile", "distant", "--inventory", operator.save())
    assert "fetching" in switch.stdout.readline()
    started = deployed.started()
    deployed.node(f"kill {deployed.container()['State']['Pid']}")
    eventually(lambda: deployed.started() != started)
    eventually(lambda: inv("status", "--json", code=None).json["verdict"] == "ok")
    assert switch.poll() is None
    inv("cancel")
    switch.communicate()
    deployed.node("rm /var/lib/llamaops/restart-budget*")


def test_a_split_model_is_fetched_whole_and_restarts_need_no_hub(deployed, operator, tmp_path):
    llama = downloads.llama_cpp("9222")
    split = [
        llama / "bin/llama-gguf-split",
        "--split-max-size",
        "80M",
        downloads.chat_model(llama),
        tmp_path / "m-Q8_0",
    ]
    run(split, check=True, capture_output=True)
    operator.profile("split", deployed.publish("lab/split", "mkdir Q8_0"))
    run(
        [
            "scp",
            "-F",
            layout.SSH_CONFIG,
            *tmp_path.glob("*.gguf"),
            "lxc1004:/srv/hub/lab/split/Q8_0",
        ],
        check=True,
    )
    assert operator("switch-profile", "split").out.count("fetching") == 2

    deployed.node("systemctl stop lab-hub")
    inv("restart")
    inv("switch-profile", "lab-small")
    deployed.node("systemctl start lab-hub")


def test_a_stream_in_progress_is_completed_and_a_long_one_refuses_the_change(deployed, operator):
    with deployed.chat("Write a long essay.", 300, stream=True, ignore_eos=True) as stream:
        stream.readline()
        restart = start_inv("restart")
        received = stream.read().decode()
    restart.communicate()
    assert received.count("data: ") > 290
    assert received.endswith("data: [DONE]\n\n")
    assert restart.returncode == 0

    operator.node["llama_drain_seconds"] = 1
    operator("deploy")
    with deployed.chat("Write a long essay.", 1900, stream=True, ignore_eos=True) as stream:
        time.sleep(1)
        assert "--now" in inv("restart", code=2).err
        inv("restart", "--now")
    inv("deploy")
