"""A server's later life: upgrades by the real timer, a lost guest, and an uninstall."""

import json

from lab import control

IMAGE = "127.0.0.1:5000/llama-lab:nightly"
# Lets the server run a tenth of the time.
THROTTLE = """\
import os, signal, sys, time
server = os.getpid()
if not os.fork():
    while True:
        os.kill(server, signal.SIGSTOP); time.sleep(0.009); os.kill(server, signal.SIGCONT); time.sleep(0.001)
os.execv("/app/llama-server", ["/app/llama-server", *sys.argv[1:]])
"""
END_PROBATION = """\
flock /run/llamaops/upgrade.lock sed -i 's/"ends": .*,/"ends": 0,/' /run/llamaops/upgrades.json
systemctl start llama-auto-upgrade-probation.service"""
BUILDS = {
    "good": ["/app/llama-server", "--seed", "1"],
    "slower": ["python3", "-c", THROTTLE],
    "broken": ["/app/llama-server", "--grammar", 'root ::= "????"'],
}


def publish(lab, build):
    """Move the tag that the node follows, in the registry."""
    if not lab.node(f"docker images --quiet llama-lab:{build}"):
        dockerfile = f"FROM llama-lab:b9222\nENTRYPOINT {json.dumps(BUILDS[build])}\n"
        lab.node(f"docker build --quiet --tag llama-lab:{build} -", dockerfile)
    push(lab, build)


def push(lab, tag):
    lab.node(f"docker tag llama-lab:{tag} {IMAGE} && docker push {IMAGE} && docker rmi {IMAGE}")


def test_the_timer_keeps_a_good_build_and_rejects_two_others_for_good(lab):
    control.reset()
    control.add_registry()
    push(lab, "b9222")
    lab.inv.node |= {
        "llama_image": IMAGE,
        "llama_auto_upgrade": "*:*:0/3",
        "llama_auto_upgrade_max_loss": 0.7,  # this model's speed is not steady
        "watchdog_probe_interval": 2,
    }
    lab.inv.profile("small", "CTX=1024")
    lab.deploy_a_watchdog_to_run()
    for build, verdict in zip(BUILDS, ("upgraded", *["upgrade rejected"] * 2), strict=True):
        publish(lab, build)
        if build == "slower":
            assert "is on probation" in lab.inv.json("status", code=None)["upgrades"]
            lab.node(END_PROBATION)
        lab.node.wait_until("test -e /run/llamaops/outbox.json")
        assert lab.run_the_watchdog_until("upgrade") == [("upgrade", verdict)]
        assert lab.container()["Config"]["Entrypoint"] == BUILDS["good"]

    lab.node("systemctl stop llama-auto-upgrade.timer")
    started, history = lab.started(), lab.history()
    assert [it["outcome"] for it in history[1:]] == ["ok", *["rolled back"] * 3]
    assert ["slower than" in history[3]["reason"], "garbage" in history[4]["reason"]] == [True] * 2
    for build in ("slower", "broken"):
        publish(lab, build)
        lab.node("systemctl start llama-auto-upgrade.service")
    assert (lab.started(), lab.history()) == (started, history)
    assert len(lab.node("docker images --quiet llamaops-server").split()) == 2
    assert "release 2: small" in str(lab.inv.json("history", "--speed")["marks"])


def test_a_new_guest_gets_what_the_lost_one_served_and_then_outlives_llamaops(lab, operator):
    control.reset()
    operator("deploy")
    operator("switch-profile", "large")
    served = operator.json("upgrade", "--ref", "master")["image"]
    operator("sync", "--pull")
    control.reset()
    assert (operator.json("deploy")["profile"], operator.json("status")["image"]) == (
        "large",
        served,
    )

    operator("uninstall", "--yes")
    lab.cut_power()
    lab.await_the_server()
    assert "Paris" in lab.chat("What is the capital of France?", 16).read().decode()
    left = "grep -rls llamaops-agent /etc; ls /usr/local/sbin/llama*; systemctl list-timers 'llama*' -q"
    assert lab.node(f"({left}) 2>/dev/null", check=False) == ""

    started = lab.started()
    assert operator.json("deploy")["verdict"] == "ok"
    assert lab.started() == started
    operator("uninstall", "--purge", "--yes")
    assert lab.node("ls /opt /var/lib/llamaops; docker ps -aq", check=False).count("llama") == 0
