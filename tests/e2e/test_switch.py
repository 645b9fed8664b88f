import re

from tests.e2e.conftest import MODEL_FILE
from tests.support import eventually, inv


def test_a_switch_is_served_and_a_later_deploy_keeps_it(deployed):
    result = inv("switch-profile", "lab-large", "--json", env={"CTX": "64"}).json
    assert (result["verdict"], result["profile"], deployed.context()) == ("ok", "lab-large", 8192)
    assert deployed.container()["Args"] == inv("show-profile", "lab-large", "--json").json["args"]
    started = deployed.started()
    assert inv("deploy", "--json").json["changed"] == 0
    assert (deployed.started(), deployed.context()) == (started, 8192)

    # The node stays ordinary, and a copy by hand is just a switch.
    deployed.node("cd /opt/llama && cp configs/lab-small.env .env && docker compose up -d")
    assert deployed.container()["Args"] == inv("show-profile", "lab-small", "--json").json["args"]
    result = inv("deploy", "--json").json
    assert (result["verdict"], result["profile"], deployed.context()) == ("ok", "lab-small", 2048)


def test_a_baseline_is_measured_at_a_releases_first_start_only(deployed, operator):
    def baseline_answers():
        return len(re.findall(r"/ +128 tokens", deployed.node("docker logs llama-server 2>&1")))

    before = inv("status", "--json").json
    operator.profile("new", "CTX=768")
    operator("switch-profile", "new")
    assert baseline_answers() >= 2
    back = inv("switch-profile", "lab-small", "--json").json
    assert baseline_answers() == 0
    assert (back["baseline"], back["release"]) == (before["baseline"], before["release"] + 2)


def test_a_profile_that_cannot_load_is_rolled_back(deployed, operator):
    operator.profile("mtp", "SPEC_TYPE=draft-mtp")
    before = deployed.node("cat /opt/llama/.env")
    ran = operator("switch-profile", "mtp", code=3)
    assert "failed the gate as down" in ran.err
    assert "MTP" in ran.err  # from the server's log
    assert "lab-small answers again" in ran.out
    assert deployed.node("cat /opt/llama/.env") == before


def test_a_release_under_its_floor_is_rolled_back(deployed, operator):
    operator.profile("demanding", "MIN_TPS=5000")
    assert "under the floor of 5000" in operator("switch-profile", "demanding", code=3).err


def test_a_release_that_is_not_on_the_gpu_is_rolled_back(deployed, operator):
    operator.profile("cpu", "DEVICE=none")
    assert "failed the gate as cpu-fallback" in operator("switch-profile", "cpu", code=3).err


def test_a_model_with_nan_weights_is_rolled_back(deployed, operator):
    spoil = (
        f"m = open('{MODEL_FILE}', 'rb').read(); n = open('/srv/hub/output_norm.weight', 'rb').read(); "
        "open('nan-Q8_0.gguf', 'wb').write(m.replace(n, bytes([255]) * len(n)))"
    )
    operator.profile("nan", deployed.publish("lab/nan", f'python3 -c "{spoil}"'))
    assert "failed the gate as garbage" in operator("switch-profile", "nan", code=3).err
    assert inv("health", "--json").json["profile"] == "lab-small"
    last = deployed.history()[-1]
    assert (last["action"], last["outcome"]) == ("switch-profile nan", "rolled back")


def test_a_sleeping_server_is_left_asleep_until_a_start_must_be_proven(deployed, operator):
    operator.profile("lab-small", "EXTRA_ARGS=--sleep-idle-seconds 4")
    operator("deploy")
    eventually(lambda: deployed.get("/props")["is_sleeping"])
    assert inv("health", "--json").json["verdict"] == "asleep"
    started = deployed.started()
    assert operator("start", "--json").json["verdict"] == "ok"
    assert deployed.started() == started
    inv("deploy")


def test_a_floor_is_lowered_only_with_consent(deployed):
    raise_baseline = (
        r"""sed -i -E 's/"lab-small": [0-9.]+/"lab-small": 9000/' /var/lib/llamaops/releases/*"""
    )
    deployed.node(f"systemctl stop llama-gpu-watchdog.timer; {raise_baseline}")
    assert "--accept-slower" in inv("restart", code=4).err
    assert inv("restart", "--accept-slower", "--json").json["baseline"] < 1000
    deployed.node("systemctl start llama-gpu-watchdog.timer")


def test_a_failed_first_deploy_ends_stopped_and_keeps_its_download(fresh, operator):
    operator.profile("lab-small", "SPEC_TYPE=draft-mtp")
    assert "the first deploy failed" in operator("deploy", code=4).err
    assert fresh.node("docker ps -aq") == ""
    assert "fetching" not in inv("deploy").out
    fresh.state = "deployed"
