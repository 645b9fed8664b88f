"""Nothing of the operator's is lost, and the command that a message names does work."""

import pytest

from tests.sim.hand_built import SNAPSHOT, build_by_hand
from tests.sim.models import Model
from tests.support import write

MODELS = "/opt/llama/models"
BOUND_UNIT = """\
[Unit]
After=docker.service dev-nvidia0.device
BindsTo=dev-nvidia0.device
[Service]
Type=oneshot
RemainAfterExit=yes
WorkingDirectory=/opt/llama
ExecStart=/usr/bin/docker compose up -d
ExecStop=/usr/bin/docker compose down
[Install]
WantedBy=multi-user.target
"""


@pytest.mark.full
def test_prune_removes_only_downloads_that_nothing_names(deployed, inv):
    own = f"{MODELS}/models--me--mine"
    deployed.disk.write(f"{own}/blobs/abc", "mine")
    deployed.disk.write(f"{own}/snapshots/{SNAPSHOT}/mine-Q4_K_M.gguf", "mine too")
    for name in ("named", "dropped"):
        inv.profile(name, deployed.publish(f"acme/{name}"))
        inv("switch-profile", name)
    (inv.path.parent / "profiles/dropped.env").unlink()
    deployed.disk.remove("/opt/llama/configs/dropped.env")
    for name in ("small", "large") * 3:
        inv("switch-profile", name)

    before = deployed.disk.contents(MODELS)
    inv("prune", "--yes")
    gone = before.keys() - deployed.disk.contents(MODELS).keys()
    assert {path.split("/")[4] for path in gone} == {"models--acme--dropped"}


def test_a_link_from_env_to_a_profile_is_replaced_and_not_followed(deployed, inv):
    own = deployed.disk.read("/opt/llama/configs/small.env")
    deployed.disk.remove("/opt/llama/.env")
    deployed.disk("/opt/llama/.env").symlink_to("configs/small.env")
    inv("switch-profile", "large")
    assert deployed.disk.read("/opt/llama/configs/small.env") == own
    assert inv.json("sync", "--pull")["changed"] == 1  # only the record of what it serves
    assert (inv.path.parent / "served/lxc1004.yml").exists()


@pytest.mark.parametrize("length", [0, 100, 2000])
def test_a_damaged_model_is_found_before_anything_stops_and_fetched_again(deployed, inv, length):
    (blob,) = deployed.disk.glob(f"{MODELS}/*/blobs/*")
    whole, server = deployed.disk(blob).read_bytes(), deployed.server
    deployed.disk.write(blob, whole[:length])
    assert "Run restart" in inv("doctor", "--before-reboot", code=1).out

    deployed.hub.is_down = True
    inv("restart", code=2)
    assert deployed.server is server
    deployed.hub.is_down = False
    assert "fetching" in inv("restart").out
    assert deployed.disk(blob).read_bytes() == whole


def test_the_watchdog_kills_no_server_whose_model_would_not_load_again(deployed):
    (blob,) = deployed.disk.glob(f"{MODELS}/*/blobs/*")
    deployed.disk.write(blob, "")
    deployed.fault("cpu-fallback")
    deployed.wait(300)
    assert (deployed.remedies, deployed.alerts) == ([], [("began", "cpu-fallback")])
    assert "fetches it again" in deployed.inbox.alerts[0]["fix"]


@pytest.mark.parametrize("mistake", ["profile", "token"])
def test_a_command_needs_only_what_it_uses(deployed, inv, mistake):
    if mistake == "profile":
        inv.profile("broken", "BATCH=lots")
    else:
        inv.node["llama_hf_token_env"] = "UNSET"
    for words in ("switch-profile large", "restart", "start", "rollback"):
        assert "warning" in inv(*words.split()).out
    inv("status")
    if mistake == "profile":
        assert "BATCH cannot be lots" in inv("switch-profile", "broken", code=2).err


def test_a_hand_built_unit_that_stops_itself_still_gives_the_server_back(world, inv):
    build_by_hand(world).disk.write("/etc/systemd/system/llama-compose.service", BOUND_UNIT)
    inv("adopt")
    inv("deploy", "--yes")
    assert inv.json("rollback", "--to", "0")["verdict"] == "ok"
    world.wait(5)
    assert world.server.container.name == "llama-cpp"

    world.in_the_stack("docker", "compose", "down")
    assert "run start" in inv("health", code=1).out
    assert inv.json("start")["verdict"] == "ok"


def test_models_in_a_named_volume_stay_in_a_volume_that_is_in_use(world, inv):
    volume, compose = "/var/lib/docker/volumes/llama_cache/_data", "/opt/llama/docker-compose.yml"
    build_by_hand(world).disk(volume).parent.mkdir(parents=True)
    world.disk("/opt/llama/cache").rename(world.disk(volume))
    world.disk.edit(compose, "./cache:", "cache:")
    world.disk.append(compose, "volumes:\n  cache:\n")
    world.in_the_stack("docker", "compose", "up", "-d")
    world.wait_until(lambda: world.engine)
    inv("adopt")
    inv("deploy", "--yes")
    assert inv.json("config")["config"]["volumes"]["cache"]["name"] == "llama_cache"
    assert world.server.container.mounts["/root/.cache/llama.cpp"] == volume
    world.node.docker.external.add("llama_cache")
    (inv.path.parent / "compose/lxc1004.yaml").write_text(
        "services: {llama: {ports: ['8089:8080']}}"
    )
    inv("deploy")
    assert world.server.container.mounts["/models-volume"] == volume


@pytest.mark.parametrize(
    "line",
    [
        "EXTRA_ARGS=-md /models/absent.gguf",
        "EXTRA_ARGS=--lora absent.gguf",
        "EXTRA_ARGS=--chat-template-file /models/absent.jinja",
        "LLAMA_ARG_MODEL_DRAFT=/models/absent.gguf",
    ],
)
def test_a_missing_file_that_a_flag_names_is_refused_in_the_preflight(deployed, inv, line):
    inv.profile("bad", line)
    server = deployed.server
    assert "there is no such file" in inv("switch-profile", "bad", code=2).err
    assert deployed.server is server


def test_an_embedding_model_with_no_kind_is_refused_before_anything_stops(deployed, inv):
    inv.profile("embed", deployed.publish("acme/embed", Model(kind="embedding")))
    server = deployed.server
    assert "Add KIND=embedding" in inv("switch-profile", "embed", code=2).err
    assert deployed.server is server


def test_a_role_may_have_a_variable_that_the_toolkit_has_too(deployed, inv):
    tasks = 'resources:\n  - file: {path: /root/note, content: "{{ devices[0] }}"}\n'
    write(inv.folder / "roles/own/tasks.yml", tasks)
    inv.node |= {"llama_extra_roles": ["own"], "devices": ["/dev/dri/renderD128"]}
    inv("deploy")
    assert deployed.disk.read("/root/note") == "/dev/dri/renderD128"
