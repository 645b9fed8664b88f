from tests.support import inv, inv_at_terminal

BOOT_ID = "cat /proc/sys/kernel/random/boot_id"
POSTBOOT = "journalctl -b -o cat -u llama-postboot-restart"


def test_a_reboot_needs_consent(deployed):
    before = deployed.node(BOOT_ID)
    assert "--yes" in inv("validate-reboot", "--reboot", "host", code=2).err
    assert (
        inv_at_terminal("validate-reboot", "--reboot", "guest", answers={"Go on?": "n"}).code == 2
    )
    assert deployed.node(BOOT_ID) == before


def test_after_a_host_reboot_the_server_answers_and_nothing_is_restarted(deployed):
    before = deployed.pve(BOOT_ID), deployed.node(BOOT_ID)
    result = inv("validate-reboot", "--reboot", "host", "--yes", "--json").json
    assert (result["verdict"], result["broken"]) == ("ok", None)
    assert [link["name"] for link in result["links"]][::18] == ["card", "speed"]
    assert deployed.pve(BOOT_ID) != before[0]
    assert deployed.node(BOOT_ID) != before[1]
    assert "left alone: ok" in deployed.node(POSTBOOT)
    assert "restarting" not in deployed.node(POSTBOOT)


def test_the_postboot_unit_cures_a_slow_boot(deployed):
    inv("lab.fault", "slow-boot")
    assert inv("validate-reboot", "--reboot", "guest", "--yes", "--json").json["verdict"] == "ok"
    journal = deployed.node(POSTBOOT)
    assert "restarting: slow" in journal
    assert "restarted: ok" in journal


def test_the_postboot_unit_can_always_restart(deployed, operator):
    operator.node["llama_postboot_always_restart"] = True
    operator("deploy")
    started = deployed.started()
    deployed.node("llamaops-agent postboot")
    assert deployed.started() != started
    inv("deploy")


def test_missing_uvm_nodes_are_named_and_repaired_with_consent(deployed):
    inv("lab.fault", "uvm-missing")
    result = inv("validate-reboot", "--json", code=1).json
    assert (result["verdict"], result["broken"]) == ("gpu-lost", "host device nodes")
    assert "/dev/nvidia-uvm is missing" in result["links"][-1]["detail"]
    assert "an empty file" in inv("health", code=1).out

    assert "restart container 1004" in inv("deploy", code=2).err
    assert deployed.pve("ls /dev").count("nvidia-uvm") == 0
    assert inv("deploy", "--yes", "--json").json["verdict"] == "ok"
