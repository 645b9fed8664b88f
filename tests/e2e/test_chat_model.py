"""The real chat model: the try-it page, with the watchdog on its timer, and then a slow boot."""

import json
import os
import re
import subprocess

import pytest

from lab import control
from tests.e2e.manual import commands
from tests.support import CHECKOUT, eventually


@pytest.fixture(scope="module")
def transcript(lab):
    """Types the page. Returns what each line printed, and what the hosts held after it."""
    lab.inv.node |= {"llama_profile": "lab-small", "llama_floor_share": 0, "watchdog_interval": 4}
    shipped = (CHECKOUT / "inventory/profiles/lab-small.env").read_text()
    lab.inv.profile("lab-small", f"{shipped}THREADS=1")
    lab.inv.profile("lab-large", "CTX=8192")  # the lookup model, to save half a minute
    env = os.environ | {"LLAMAOPS_INVENTORY": str(lab.inv.save())}
    said, files = {}, {}
    for line in commands("lab.md", "Try it"):
        if waiting := re.match(r"sleep \d+ && ", line):  # for as long as this machine takes
            lab.node.wait_until("grep -qs ended /srv/inbox.jsonl")
            line = line[waiting.end() :]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(["sh", "-c", line], cwd=CHECKOUT, env=env, timeout=900, **output)
        assert done.returncode == 0, done.stdout
        task = line.removeprefix("./inv ").partition(" ||")[0]
        said[task] = done.stdout
        if task in ("lab.reset", "deploy --diff"):
            files[task] = lab.pve.snapshot(), lab.node.snapshot()
    return said, files


def test_the_page_does_what_it_says(transcript, lab):
    said, files = transcript
    assert "/opt/llama/compose.yaml" in said["deploy --diff"]
    assert files["deploy --diff"] == files["lab.reset"]
    assert "lab-small answers on the GPU" in said["deploy"]
    assert "lab-large answers on the GPU" in said["switch-profile lab-large"]
    assert "lab-small answers on the GPU" in said["rollback"]
    assert said["health"].count("garbage") >= 2  # from health, and from doctor
    assert re.search(r"watchdog +restart +ok", said["history"])
    assert lab.context() == 2048
    with lab.chat("What is the capital of France?", 16) as reply:
        assert "Paris" in json.load(reply)["choices"][0]["message"]["content"]


def test_a_users_next_turn_finds_its_prompt_cached_after_a_probe(transcript, lab):
    def turn(messages):
        with lab.chat("", 4, messages=messages) as reply:
            return json.load(reply)

    messages = [{"role": "user", "content": f"{'one two three ' * 50}\nWhat comes next?"}]
    first = turn(messages)
    eventually(lambda: lab.get("/slots")[0]["params"]["n_predict"] != 4)  # the watchdog's probe
    lab.run_the_watchdog()  # which returns when that pass has ended
    second = turn([*messages, first["choices"][0]["message"], {"role": "user", "content": "And?"}])
    assert second["timings"]["cache_n"] >= first["usage"]["prompt_tokens"]


def test_the_postboot_unit_cures_a_slow_boot(transcript, lab):
    lab.inv.node |= {"llama_floor_share": 0.2, "watchdog_interval": 3600}
    lab.inv("deploy")
    # LXCFS shows a guest only its own use of the CPU. Here the other labs' would explain the speed.
    lab.node("cp /proc/stat /srv/stat")
    own_cpu = "[Service]\nBindReadOnlyPaths=/srv/stat:/proc/stat\n"
    lab.node.put("/etc/systemd/system/llama-postboot-restart.service.d/cpu.conf", own_cpu)
    control.fault("slow-boot")
    assert lab.inv.json("validate-reboot", "--reboot", "guest", "--yes")["verdict"] == "ok"
    journal = lab.node("journalctl -b -o cat -u llama-postboot-restart")
    assert "restarting: slow" in journal
    assert "restarted: ok" in journal
