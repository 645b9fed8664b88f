"""Stacks as people really run them: whatever they had is kept, or is named before anything changes."""

import pytest

from tests.sim import dri
from tests.sim.docker import Container, Image
from tests.sim.models import Model
from tests.sim.process import Process
from tests.sim.scheduler import Signal
from tests.support import SAMPLES

COMPOSE = "/opt/llama/docker-compose.yml"
ARGUMENTS = "-m /models/a.gguf --host 0.0.0.0 --port 8080"


@pytest.fixture
def node(world):
    for name in ("llama-lab:b9222", "ghcr.io/ggml-org/llama.cpp:server-cuda"):
        world.node.docker.tag(Image(), name)
    world.node.docker.tag(Image(backend="ROCm"), "ghcr.io/ggml-org/llama.cpp:server-rocm")
    for name in ("own", "a"):
        world.disk.write(f"/opt/llama/models/{name}.gguf", Model().file())
    return world


def run_sample(world, name, more=""):
    text = (SAMPLES / "stacks" / name).read_text().replace("8080:8080", "8089:8080")
    world.disk.write(COMPOSE, text.replace("command: -", "command: --host 0.0.0.0 -") + more)
    world.in_the_stack("docker", "compose", "up", "-d")
    world.wait(10)
    return world.server and world.server.container


def running(world):
    return sorted(it.name for it in world.node.docker.containers if it.is_running)


def test_a_ui_in_the_same_project_keeps_running_and_keeps_the_servers_name(node, inv):
    more = "    env_file: [.env]\n  old: {image: 'llama:b9222', entrypoint: [python3]}\n"
    node.disk.write("/opt/llama/.env", "UI_KEY=s3cret-value\n")
    old = run_sample(
        node,
        "with-a-ui.yml",
        more,
    )
    node.node("docker", "stop", "llama-old-1")
    adopted = inv("adopt")
    assert "the service old is not running" in adopted.out
    files = [it for it in inv.folder.rglob("*") if it.is_file() and "s3cret" in it.read_text()]
    assert files == [inv.path.parent / "secrets/lxc1004/open-webui.env"]

    taken = inv("deploy", "--diff").text + inv("deploy", "--yes").text
    assert "- restart: unless-stopped" in taken
    assert "s3cret" not in adopted.text + taken
    assert set(old.networks["llama_default"]) < set(node.server.container.networks["llama_default"])
    assert node.server.api.options["--alias"] == "own.gguf"
    assert node.node.docker.find("llama-open-webui-1").env["UI_KEY"] == "s3cret-value"
    assert running(node) == ["llama-open-webui-1", "llama-server"]
    assert inv.json("deploy")["changed"] == 0

    inv("rollback", "--to", "0")
    assert running(node) == ["llama-llama-1", "llama-open-webui-1"]


def test_variables_capabilities_and_networks_are_kept(node, inv):
    node.add_a_second_card()
    node.node.docker.external.add("shared")
    run_sample(node, "dropped-settings.yml")
    inv("adopt")
    inv("deploy", "--yes")
    service = inv.json("config")["config"]["services"]["llm"]
    assert (service["cap_add"], service["environment"]["CUDA_VISIBLE_DEVICES"]) == (
        ["IPC_LOCK"],
        "1",
    )
    assert "llm" in node.server.container.networks["shared"]


def test_a_setting_that_the_operator_removes_is_named_in_the_plan(node, inv):
    node.add_a_second_card()
    node.node.docker.external.add("shared")
    run_sample(node, "dropped-settings.yml")
    inv("adopt")
    file = inv.path.parent / "compose/lxc1004.yaml"
    file.write_text(file.read_text().replace("    cap_add:\n    - IPC_LOCK\n", ""))
    assert "cap_add" in inv("deploy", code=2).out
    assert "- cap_add: IPC_LOCK" in inv("deploy", "--diff").out


@pytest.mark.parametrize(
    ("sample", "used"), [("two-cards.yml", [0, 1]), ("dropped-settings.yml", [1])]
)
def test_a_server_stays_on_the_cards_that_it_used(node, inv, sample, used):
    node.node.docker.external.add("shared")
    node.add_a_second_card()
    old = run_sample(node, sample)
    cards = [node.card.addresses[it] for it in used]
    assert node.server.cards == cards
    inv("adopt")
    inv("deploy", "--yes")
    assert (node.server.container is old, node.server.cards) == (False, cards)
    inv("rollback", "--to", "0")
    assert (node.server.container.command, node.server.cards) == (old.command, cards)


def test_comments_stay_with_their_settings(node, inv):
    text = "# For long days.\nSIZE=4096  # it just fits\n\n# HF_TOKEN_OLD=s3cret\nUNUSED=1 # why\n"
    for path in (".env", "configs/daily.env"):
        node.disk.write(f"/opt/llama/{path}", text)
    sample = (SAMPLES / "stacks/with-a-ui.yml").read_text()
    node.disk.write(COMPOSE, sample.replace("-c 2048", "-c ${SIZE}"))
    node.in_the_stack("docker", "compose", "up", "-d")
    node.wait(10)
    inv("adopt")
    profile = (inv.path.parent / "profiles/daily.env").read_text()
    assert profile.startswith(
        "# For long days.\nCTX=4096  # it just fits\n\n# HF_TOKEN_OLD=***\n# why\n"
    )


def test_a_plain_container_is_taken_over_and_given_back(node, inv):
    docker, mounts = node.node.docker, {"/models": "/opt/llama/models"}
    plain = Container("llm", docker.image("llama:b9222"), "llama:b9222", ARGUMENTS.split())
    plain.mounts, plain.ports, plain.restart_policy = mounts, {8080: 8089}, "always"
    plain.env = {"CUDA_VISIBLE_DEVICES": "0"}
    docker.call(lambda: docker.start(docker.create(plain)))
    node.wait(10)
    inv("adopt")
    inv("deploy", "--yes")
    node.cut_power()
    node.wait(60)
    assert (running(node), node.server.env["CUDA_VISIBLE_DEVICES"]) == (["llama-server"], "0")
    inv("rollback")
    assert (node.server.container, plain.name, plain.restart_policy) == (plain, "llm", "always")


@pytest.mark.parametrize("card", [dri.Card])
def test_a_stack_on_rocm_keeps_its_card_and_its_image(node, inv):
    old = run_sample(node, "rocm.yml")
    del inv.node["llama_gpu"]
    inv("adopt")
    assert inv.json("deploy", "--yes")["verdict"] == "ok"
    new = node.server.container
    assert new.image == old.image
    assert (node.server.cards, new.env["HSA_OVERRIDE_GFX_VERSION"]) == (
        [node.card.address],
        "11.0.0",
    )
    inv("rollback", "--to", "0")
    assert node.server.container.command == old.command


def test_a_router_becomes_one_profile_for_each_model(node, inv):
    old = run_sample(node, "router.yml")
    node.chat(tokens=5, model="own")
    inv("adopt")
    inv("deploy", "--yes")
    assert (node.router.limit, list(node.router.models)) == (1, ["own", "a"])
    assert node.router.loaded == []  # as at its own start
    assert node.chat(tokens=5, model="a")
    assert inv.json("deploy")["changed"] == 0
    inv("rollback", "--to", "0")
    assert node.server.container.command == old.command


def test_llama_swap_is_named(node, inv):
    argv, said = "llama-swap --config c.yaml", "llama-swap runs here"
    docker = node.node.docker
    container = docker.create(Container("llm", Image(), "any", []))
    container.process = Process(node.node, argv.split(), Signal().wait)
    container.process.container = container
    error = inv("adopt", code=2).err
    assert said in error
    assert "watchdog_engine" not in error


def test_a_value_that_came_from_a_shell_is_kept_and_shared_secrets_stay_out_of_git(node, inv):
    run_sample(node, "with-a-ui.yml", "x-shared: {DB_PASSWORD: s3cret}\n")
    node.node.docker.find("llama-open-webui-1").env["OPENAI_API_BASE_URL"] = "from-a-shell"
    inv("adopt")
    text = (inv.path.parent / "compose/lxc1004.yaml").read_text()
    assert ("from-a-shell" in text, "s3cret" in text) == (True, False)


def test_a_neighbour_that_reads_the_env_file_is_refused(node, inv):
    run_sample(node, "with-a-ui.yml", "    volumes: ['./.env:/app/.env']\n")
    assert "open-webui: mounts .env" in inv("adopt", code=2).err
