"""Faults below Docker, in an unprivileged guest, with real device nodes and a real reboot."""

from lab import control
from tests.e2e.harness import BOOT_ID, CONFIG


def finding(lab):
    (found,) = lab.inv.json("doctor", code=1)["findings"]
    return found["layer"], found["message"]


def test_a_healthy_lab_has_advice_only(serving):
    findings = serving.inv.json("doctor")["findings"]
    assert [(it["severity"], it["layer"]) for it in findings] == [
        ("advice", "container config"),
        ("advice", "container"),
    ]
    assert "no API key" in findings[1]["message"]


def test_missing_uvm_nodes_are_named_and_repaired(serving):
    control.fault("uvm-missing")
    layer, message = finding(serving)
    assert (layer, "/dev/nvidia-uvm is missing" in message) == ("host nodes", True)
    assert "an empty file" in serving.inv("health", code=1).out
    assert serving.inv.json("deploy", "--yes")["verdict"] == "ok"


def test_a_library_mismatch_is_repaired_by_provision(serving):
    control.fault("driver-mismatch")
    control.fault("crash")  # and no container starts now
    layer, message = finding(serving)
    assert (layer, "libraries are 580.82.09" in message) == ("libraries", True)
    assert serving.inv.json("provision", "--yes")["verdict"] == "ok"


def test_a_host_reboot_brings_back_a_lost_card_and_the_server_needs_no_restart(serving):
    control.fault("gpu-off-bus")
    layer, message = finding(serving)
    assert (layer, "GPU is lost" in message) == ("card", True)
    before = serving.pve(BOOT_ID)
    result = serving.inv.json("validate-reboot", "--reboot", "host", "--yes")
    assert (result["verdict"], result["broken"]) == ("ok", None)
    assert serving.pve(BOOT_ID) != before
    assert "left alone: ok" in serving.node("journalctl -b -o cat -u llama-postboot-restart")


def test_a_config_that_is_changed_while_deploy_waits_for_its_lock_is_refused(serving):
    before = serving.pve(f"cat {CONFIG}")
    serving.pve.put(CONFIG, before.replace("c 510:*", "c 234:*"))
    lock = "/run/lock/lxc/pve-config-1004.lock"
    agents = "pgrep -f llamaops.agent.ready"  # the host sees the guest's too
    waited_for = f"{agents} | xargs -I PID ls -l /proc/PID/fd | grep -q {lock}"
    serving.pve.put(
        "/run/meanwhile",
        f"for i in $(seq 2000); do {waited_for} && break; sleep 0.1; done\n"
        f"echo 'tags: new' >> {CONFIG}\n",
    )
    serving.pve(f"mkdir -p /run/lock/lxc; systemd-run --collect flock {lock} sh /run/meanwhile")
    assert "someone else changed it" in serving.inv("deploy", "--yes", code=2).err
    assert "510" not in serving.pve(f"cat {CONFIG}")
    serving.pve.put(CONFIG, before)
