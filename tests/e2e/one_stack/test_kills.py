"""A switch that is interrupted after the new server has started, and before it is verified."""

import signal

import pytest

# It stands before the real docker, and freezes the runner once a server has been started.
FREEZER = """#!/bin/sh
/usr/bin/docker "$@" || exit
case " $* " in *" up "*) if rm /run/armed 2>/dev/null; then
    kill -STOP $PPID; echo $PPID > /run/frozen
fi; esac
"""
PROFILES = {2048: "small", 8192: "large"}


@pytest.fixture
def frozen(serving):
    """A switch to the other profile. Gives the operator's process, and the profile that served."""
    old = PROFILES[serving.context()]
    serving.node.put("/usr/local/sbin/docker", FREEZER)
    serving.node("chmod +x /usr/local/sbin/docker; rm -f /run/frozen; touch /run/armed")
    with serving.inv.start("switch-profile", "large" if old == "small" else "small") as switch:
        serving.node.wait_until("test -s /run/frozen")
        yield switch, old
        switch.kill()
    serving.node("rm /usr/local/sbin/docker")


def whole_profile(lab):
    """The profile that serves once the change is over. Nothing may be left half done."""
    lab.node.wait_until("! systemctl list-units --no-legend 'llamaops-change-*' | grep -q .")
    result = lab.inv.json("validate-reboot")
    assert (result["verdict"], result["profile"]) == ("ok", PROFILES[lab.context()])
    assert lab.inv.json("deploy", "--check")["changed"] == 0
    return result["profile"]


def test_the_change_goes_on_without_the_operator(serving, frozen):
    switch, old = frozen
    switch.kill()
    serving.node("kill -CONT $(cat /run/frozen)")
    assert whole_profile(serving) != old


def test_systemd_restores_the_old_release_when_the_runner_is_killed(serving, frozen):
    switch, old = frozen
    serving.node("kill -KILL $(cat /run/frozen)")
    assert (switch.wait(200), whole_profile(serving)) == (3, old)


def test_the_boot_restores_the_old_release_after_a_power_cut(serving, frozen):
    serving.cut_power()
    assert whole_profile(serving) == frozen[1]
    assert serving.history()[-1]["outcome"] == "interrupted"


def test_ctrl_c_detaches_the_lock_holds_and_cancel_restores_the_old_release(serving, frozen):
    switch, old = frozen
    assert any("starting" in line for line in switch.stdout)
    switch.send_signal(signal.SIGINT)
    assert "detached; the change continues" in switch.stdout.read()
    assert "locked by switch-profile" in serving.inv("stop", code=2).err
    with serving.inv.start("cancel") as cancel:
        cancel.stdout.readline()  # it has signalled, and replays the change so far
        serving.node("kill -CONT $(cat /run/frozen)")
        assert "the old release answers" in cancel.stdout.read()
    assert (cancel.returncode, whole_profile(serving)) == (0, old)


def test_rollback_works_on_a_full_disk(serving):
    state, before = "/var/lib/llamaops", serving.context()
    serving.inv("switch-profile", "large" if before == 2048 else "small")
    serving.node(
        f"cp -a {state} copy; mount -t tmpfs -o size=40m tmpfs {state}; cp -a copy/. {state}"
    )
    serving.node(f"cat /dev/zero > {state}/filler", check=False)
    serving.inv("rollback")
    assert serving.context() == before
    serving.node(f"rm {state}/filler; cp -a {state}/. after; umount {state}; cp -a after/. {state}")
