"""Faults that /health does not see, with the real watchdog timer."""

from tests.support import eventually, inv

LOG = "cat /var/log/llama-gpu-watchdog.log"


def restarts(lab):
    return lab.node(LOG, check=False).count("restarting")


def healed(lab, restarts_by_then):
    return eventually(
        lambda: restarts(lab) == restarts_by_then and " ok: " in lab.node(LOG).splitlines()[-1]
    )


def test_garbage_is_named_and_healed(deployed):
    before = restarts(deployed)
    inv("lab.fault", "garbage")
    assert deployed.get("/health") == {"status": "ok"}
    assert inv("health", "--json", code=1).json["verdict"] == "garbage"
    healed(deployed, before + 1)
    assert inv("health", "--json").json["verdict"] == "ok"


def test_a_server_stopped_by_hand_is_left_and_one_that_is_down_is_started(deployed):
    before = restarts(deployed)
    deployed.node("docker stop llama-server; systemctl start llama-gpu-watchdog")
    assert inv("health", "--json", code=1).json["verdict"] == "stopped"
    assert inv("deploy", "--json").json["changed"] == 0
    assert restarts(deployed) == before

    deployed.node("docker start llama-server")
    inv("health")
    deployed.node(f"kill {deployed.container()['State']['Pid']}")  # it exits 0, so Docker leaves it
    healed(deployed, before + 1)


def test_traffic_brings_a_probe_only_where_it_costs_no_cached_prompt(deployed, operator):
    def probed_after_traffic():
        deployed.chat("Hello", 1).close()
        task = max(slot.get("id_task", 0) for slot in deployed.get("/slots"))
        deployed.node("systemctl start llama-gpu-watchdog; systemctl start llama-gpu-watchdog")
        return max(slot.get("id_task", 0) for slot in deployed.get("/slots")) > task

    assert not probed_after_traffic()
    operator.profile("lab-small", "PARALLEL=2")
    operator("deploy")
    assert probed_after_traffic()
    inv("deploy")


def test_the_watchdog_gives_up_when_its_budget_is_spent(deployed, operator):
    deployed.spoil()
    operator.node["watchdog_restart_budget"] = 1
    operator("deploy")
    deployed.node("rm -f /var/lib/llamaops/restart-budget*; : > /var/log/llama-gpu-watchdog.log")
    for _ in range(2):
        inv("lab.fault", "garbage")
        inv("health", code=1)
        deployed.node("systemctl start llama-gpu-watchdog; systemctl start llama-gpu-watchdog")
    log = deployed.node(LOG)
    assert (log.count("restarting"), log.count("giving up")) == (1, 1)
    assert inv("health", "--json", code=1).json["verdict"] == "garbage"
