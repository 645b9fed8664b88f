"""What a person reads: a short plan, a result with the address, and details only on request."""

import re

from tests.sim.hand_built import build_by_hand
from tests.sim.models import Model
from tests.support import write

SERVING = re.compile(r"serving +http://[\d.]+:8089/v1, model qwen3.6, with no API key")


def test_a_first_deploy_is_a_plan_and_a_result(world, inv):
    lines = inv("deploy").out.splitlines()
    assert len(lines) <= 25
    assert " plan " in lines[0]
    assert SERVING.search(lines[-5])
    assert "validate-reboot" in lines[-2]
    assert re.match(r"\d+ changed \(\d+ new files\)", lines[-1])
    assert SERVING.search(inv("status").out)
    assert inv.json("status")["url"] in lines[-4]


def test_a_takeover_of_21_profiles_is_as_short(world, inv):
    build_by_hand(world)
    for number in range(19):
        text = world.disk.read("/opt/llama/configs/daily.env")
        world.disk.write(f"/opt/llama/configs/p{number}.env", f"{text}CTX={1024 + number}\n")
    inv("adopt")
    assert len(inv.json("profiles")["profiles"]) > 21
    printed = inv("deploy", "--yes").out
    assert len(printed.splitlines()) <= 25, printed
    assert re.search(r"serving +http://[\d.]+:8089/v1, model lab/SmolLM2", printed)


def test_new_files_are_counted_then_named_then_shown(world, inv):
    name, content = "/opt/llama/configs/large.env", "+ CTX=8192"
    check, diff = inv("deploy", "--check").out, inv("deploy", "--diff").out
    assert " plan " in diff.splitlines()[0]
    assert (name in check, name in diff, content in diff) == (False, True, False)
    assert content in inv("deploy", "--diff", "--verbose").out
    assert name in inv("deploy", "--verbose").out


def test_a_download_has_a_progress_bar_only_on_a_terminal(deployed, inv):
    for name in ("one", "two"):
        model = Model(padding=2**20)
        inv.profile(name, deployed.publish(f"acme/{name}", model, bytes_a_second=2**15))
    on_a_terminal = inv("switch-profile", "one", env={"TERM": "xterm", "COLUMNS": "120"}).out
    assert re.search(r"━.* \d+% about \d+ s left", on_a_terminal)
    piped = inv("switch-profile", "two").out
    assert " s left" in piped
    assert not re.search("[━\r\x1b]", piped)


def test_sync_names_the_files_that_it_skips(deployed, inv):
    write(inv.folder / "files/models/own.gguf", "weights")
    assert "files/models/own.gguf" in inv("sync").text
    assert not deployed.disk("/opt/llama/models/own.gguf").exists()


def test_status_names_the_mistake_in_an_edited_env(deployed, inv):
    deployed.disk.append("/opt/llama/.env", "CTX=lots\n")
    assert re.search(r"\.env has a mistake.*\n.*\.env:\d+: CTX", inv("status").out)


def test_provision_names_the_driver_first_and_the_next_step_last(bare_world, inv):
    bare_world.pve.boot()
    assert "install the NVIDIA driver 580.178.04" in inv("provision", "--diff").out
    assert "Run provision --reboot" in inv("provision", "--yes", code=1).out
    assert "Run deploy." in inv("provision", "--yes", "--reboot").out.splitlines()[-2]
