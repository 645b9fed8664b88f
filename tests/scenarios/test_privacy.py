"""No secret and no client's text reaches a bundle, an alert, the output, or a file that git commits."""

import subprocess
import tarfile
from contextlib import suppress

import pytest
import yaml

from tests.scenarios.test_adopt_stacks import node, run_sample  # noqa: F401
from tests.scenarios.watchdog.test_foreign_server import run_natively
from tests.sim.docker import Image
from tests.sim.world import CONFIG, STATE, WATCHDOG_LOG
from tests.support import write

COMPOSE = "/opt/llama/compose.yaml"
TUNNEL = {
    "image": "llama:b9222",
    "entrypoint": ["python3"],
    "command": ["run", "--token", "PRIVATE-1", "-x", "PRIVATE-2"],
    "environment": {"MYSQL_PWD": "PRIVATE-3", "LOGIN": "PRIVATE-4", "LEVEL": "debug"},
    "labels": {"proxy.users": "me:PRIVATE-5", "proxy.enable": "true"},
    "deploy": {"labels": {"proxy.users": "me:PRIVATE-9"}},
    "healthcheck": {"test": ["CMD", "curl", "http://localhost/ping/PRIVATE-6"]},
}


def bundle(inv):
    path = inv.folder.parent / "bundle.tar.gz"
    path.unlink(missing_ok=True)
    said = inv("doctor", "--bundle", path, code=None).text
    with tarfile.open(path) as archive:
        return said + "".join(archive.extractfile(it).read().decode() for it in archive)


def committed(folder):
    """The text of each file that `git add .` would take."""
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    listing = ["git", "-C", folder, "ls-files", "-z", "--others", "--exclude-standard"]
    names = subprocess.run(listing, capture_output=True, text=True, check=True).stdout.split("\0")
    return {name: (folder / name).read_text(errors="replace") for name in names[:-1]}


def send_private_requests(world, **options):
    for message in ({"content": "PRIVATE error"}, {"role": "user", "content": "PRIVATE error"}):
        with suppress(ConnectionError):
            world.chat(tokens=2, messages=[message], **options)


def test_the_operators_compose_file_reaches_no_bundle_and_no_output(deployed, inv):
    write(inv.path.parent / "compose/lxc1004.yaml", yaml.dump({"services": {"tunnel": TUNNEL}}))
    deployed.pve.disk.append(CONFIG, "#PRIVATE-7\nlxc.hook.start: login PRIVATE-8\n")
    said = "".join(inv(*it.split()).text for it in ("deploy --diff", "deploy --verbose", "config"))
    saved = bundle(inv)
    assert "PRIVATE" not in said + saved
    for text in (said, saved):  # what helps to find a fault is there
        assert all(word in text for word in ("llama:b9222", "MYSQL_PWD", "debug", "2048"))


@pytest.mark.full
@pytest.mark.parametrize(
    ("file", "edit"),
    [
        (".env", 'LOGIN=PRIVATE\n# PRIVATE\nLLAMA_ARG_UI_CONFIG=\'{"a": "PRIVATE"}\'\n'),
        ("compose.yaml", "  db:\n    image: a\n    environment:\n      LOGIN: PRIVATE\n"),
        ("compose.yaml", "  db:\n    image: a\n    deploy: {labels: {a: PRIVATE}}\n"),
        ("compose.yaml", "  db:\n    image: a\n    environment: [MYSQL_PWD=PRIVATE]\n"),
        ("compose.yaml", "  db: {image: a, command: run --token PRIVATE}\n"),
    ],
)
def test_a_secret_in_a_hand_edit_is_neither_shown_nor_pulled(deployed, inv, file, edit):
    deployed.disk.append(f"/opt/llama/{file}", edit)
    said = inv("deploy", code=2).text + inv("sync", "--pull", code=2).text + bundle(inv)
    said += inv("status").text
    said += inv("deploy", "--force", "--verbose").text
    assert "PRIVATE" not in said + str(committed(inv.folder))


@pytest.mark.full
@pytest.mark.parametrize("model", ["", "small"])
@pytest.mark.parametrize("flags", ["", "--verbosity 5"])
def test_a_clients_text_is_in_no_bundle_no_incident_and_no_alert(world, inv, flags, model):
    world.add_retrieval_profiles()
    world.deploy(f"EXTRA_ARGS={flags}", llama_profile="rag" if model else "small")
    send_private_requests(world, model=model)
    assert "PRIVATE" in inv("logs").out, "the server's own log has it"
    saved = bundle(inv)
    world.fault("cpu-fallback", model)
    world.await_alert("ended")
    send_private_requests(world, model=model)
    world.fault("crash", model)
    world.wait(300)
    incidents = str(world.disk.contents(f"{STATE}/incidents"))
    assert "server is listening" in saved
    assert "stop processing" in incidents
    assert "PRIVATE" not in saved + incidents + str(world.inbox.alerts) + bundle(inv)


@pytest.mark.full
def test_a_rejected_build_does_not_quote_the_clients_that_reached_it(world, inv):
    world.node.docker.registry["a/server:1"] = Image()
    world.deploy(llama_image="a/server:1", llama_auto_upgrade="daily")
    world.node.docker.registry["a/server:1"] = Image(answers_garbage=True)

    def send_many():
        for _ in range(3):
            world.client(messages=[{"content": "PRIVATE"}], times=100, pause=0.01)

    world.at_each_start(send_many)
    world.node("systemctl", "start", "--no-block", "llama-auto-upgrade.service")
    world.await_alert("upgrade")
    said = inv("rebuild", code=3).text
    assert "PRIVATE" not in said + str(world.inbox.alerts) + world.journals()


def test_a_restart_command_is_named_without_its_arguments(world, inv):
    run_natively(world)
    inv.node |= {"watchdog_engine": "llama-server", "watchdog_engine_url": "http://127.0.0.1:8089"}
    inv.node["watchdog_restart_command"] = ["docker", "restart", "--time=1", "PRIVATE"]
    inv("deploy")
    world.fault("cpu-fallback")
    world.await_alert("gave-up")
    assert "PRIVATE" not in str(world.inbox.alerts) + world.watchdog_log


def test_adopt_puts_each_secret_where_git_does_not_look_and_the_services_keep_it(node, inv):  # noqa: F811
    node.disk.write("/opt/llama/.env", "DB_PASSWORD=swordfish\n")
    tunnel = TUNNEL | {"command": [*TUNNEL["command"], "${DB_PASSWORD}"], "volumes": ["nas:/nas"]}
    cache = TUNNEL | {"command": ["serve", "${DB_PASSWORD}"]}
    more = "".join(f"  {name}: {it}\n" for name, it in (("tunnel", tunnel), ("cache", cache)))
    run_sample(node, "with-a-ui.yml", more + "volumes: {nas: {driver_opts: {o: 'pw=PRIVATE'}}}\n")
    before = node.node.docker.find("llama-tunnel-1")

    said = "".join(inv(*it.split()).text for it in ("adopt", "deploy --diff", "deploy --yes"))
    in_git = str(committed(inv.folder))
    said += inv("config").text + bundle(inv)
    assert "PRIVATE" not in said + in_git
    assert "swordfish" not in said + in_git
    assert "LEVEL: debug" in in_git
    after = node.node.docker.find("llama-tunnel-1")
    assert (after.command, after.env) == (before.command, before.env)
    assert after.labels["proxy.users"] == "me:PRIVATE-5"
    assert inv.json("deploy")["changed"] == 0


def test_a_key_in_the_arguments_of_a_start_by_hand_and_an_old_log_reach_no_bundle(deployed, inv):
    deployed.disk.append("/opt/llama/.env", "EXTRA_ARGS='--api-key PRIVATE'\n")
    deployed.in_the_stack("docker", "compose", "up", "-d")
    deployed.wait(5)
    old_line = "2026-12-01T10:00:00+0000 restarting: with `curl -u PRIVATE`, for garbage\n"
    deployed.disk.append(WATCHDOG_LOG, old_line)
    assert "PRIVATE" not in bundle(inv) + inv("status", code=None).text
