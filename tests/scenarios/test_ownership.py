"""llamaops deletes, overwrites and pulls only what it has put on the node."""

import pytest
import yaml

from tests.scenarios.test_auto_upgrade import NAME, publish, upgrade
from tests.sim.docker import Image
from tests.sim.models import Model
from tests.sim.process import Process
from tests.sim.scheduler import Signal
from tests.sim.world import STATE
from tests.support import write

STACK, MODELS = "/opt/llama", "/opt/llama/models"
PURGE = ("uninstall", "--purge", "--yes")


def download(world, name):
    """Leave a download that no profile and no release names. Returns its link."""
    profile = world.inv.profile("try", f"{world.publish(f'acme/{name}')}\nEXTRA_ARGS=--no-such")
    world.inv("switch-profile", "try", code=2)
    profile.unlink()
    (link,) = world.disk.glob(f"{MODELS}/models--acme--{name}/snapshots/*/*.gguf")
    return link


def tags(world):
    return {tag for image in world.node.docker.images for tag in image.tags}


def switch_five_times(inv):
    for name in ("large", "small", "large", "small", "large"):
        inv("switch-profile", name)


@pytest.mark.parametrize("first", ["MODEL=acme/typo:Q4_K_M", "nan", "killed"])
def test_another_stack_is_refused_even_after_a_first_deploy_that_failed(world, inv, first):
    theirs = {"/srv/stack/compose.yaml": "services: {mine: {}}\n", "/srv/stack/.env": "A=b\n"}
    for path, text in theirs.items():
        world.disk.write(path, text)
    inv.profile("small", first if "=" in first else world.publish("acme/nan", Model(has_nan=True)))
    command = inv.start("deploy")
    if first == "killed":
        world.wait_until(lambda: world.server)
        world.cut_power()
    assert command.result(None).code

    inv.profile("small")
    inv.node["llama_dir"] = "/srv/stack"
    assert "/srv/stack/compose.yaml" in inv("deploy", "--force", code=2).err
    assert {path: world.disk.read(path) for path in theirs} == theirs


def test_a_purge_keeps_and_names_the_operators_files_wherever_they_are(world, inv):
    write(inv.folder / "roles/motd/tasks.yml", "resources: [{file: {path: /etc/motd, content: a}}]")
    write(inv.path.parent / "secrets/lxc1004/ui.env", "A=from the folder\n")
    world.disk.write("/etc/motd", "the old motd\n")
    world.deploy(llama_extra_roles=["motd"])
    (snapshot,) = world.disk.glob(f"{MODELS}/*/snapshots/*")
    own = [f"{snapshot}/lora.gguf", f"{snapshot.partition('/snap')[0]}/quant.gguf"]
    own += [f"{MODELS}/llamaops-presets/mine.ini", f"{STACK}/secrets.d/by-hand.env"]
    for path in (*own, "/etc/llamaops/alert.sh"):
        world.disk.write(path, "mine")
    world.disk.append("/etc/systemd/system/llama-compose.service", "# my edit\n")

    said = inv(*PURGE).out
    assert sorted(world.disk.contents(STACK)) == sorted(own)
    assert [path for path in own if path not in said] == []
    assert list(world.disk.contents("/etc/llamaops")) == ["/etc/llamaops/alert.sh"]
    saved = str(world.disk.contents("/var/backups"))
    assert "the old motd" in saved
    assert "# my edit" in saved
    assert inv.json("deploy")["verdict"] == "ok"


def test_a_secret_file_that_was_made_by_hand_is_backed_up_and_ours_is_not(deployed, inv):
    deployed.disk.write(f"{STACK}/secrets.d/ui.env", "A=by hand\n")
    for text in ("A=first\n", "A=second\n"):
        write(inv.path.parent / "secrets/lxc1004/ui.env", text)
        inv("deploy")
    backups = deployed.disk.contents(f"{STATE}/backups")
    assert [text for _, text in backups.values()] == [b"A=by hand\n"]


def test_a_download_moves_aside_a_file_that_has_its_name(deployed, inv):
    link = download(deployed, "twice")
    inv("prune", "--yes")
    deployed.disk.write(link, "mine")
    deployed.disk.write(f"{link}.1.bak", "older")
    download(deployed, "twice")
    assert [deployed.disk.read(f"{link}.{number}.bak") for number in (1, 2)] == ["older", "mine"]


def test_a_pull_names_another_services_files_and_takes_them_only_on_request(deployed, inv):
    theirs = ("secrets/db_password", "webui.env", "data/webui.db", "configs/webui.env")
    for name in theirs:
        deployed.disk.write(f"{STACK}/{name}", "PASSWORD=private")
    before = sorted(inv.folder.rglob("*"))
    said = inv("sync", "--pull").out
    assert [name for name in theirs if name not in said] == []
    assert sorted(inv.folder.rglob("*")) == before
    deployed.disk.append(f"{STACK}/data/webui.db", ", and more")
    inv("deploy", "--force")
    assert deployed.disk.read(f"{STACK}/data/webui.db").endswith("and more")

    deployed.disk.write(f"{STACK}/notes.txt", "notes")
    assert "not a file" in inv("sync", "--pull", "--include", "../../etc/group", code=2).err
    inv("sync", "--pull", "--include", f"{STACK}/notes.txt")
    assert [it.name for it in (inv.folder / "files").iterdir()] == ["notes.txt"]
    inv(*PURGE)
    assert deployed.disk.read(f"{STACK}/notes.txt") == "notes", "llamaops never wrote it"


def by_a_link_to_its_folder(world, link):
    world.disk(f"{MODELS}/mine").symlink_to(link.removeprefix(f"{MODELS}/").rpartition("/")[0])


def by_a_link_in_its_repository(world, link):
    world.disk(link).with_name("my name.gguf").symlink_to(world.disk(link).readlink())


def by_a_link_for_the_server(world, link):
    world.disk(f"{MODELS}/mine.gguf").symlink_to(link.replace(MODELS, "/models"))


def by_a_container(world, link, mount=MODELS, inside="/m"):
    command = f"-m {link.replace(mount, inside)} --port 8090"
    service = {"image": "llama:b9222", "volumes": [f"{mount}:{inside}"], "command": command}
    world.disk.write("/srv/other/compose.yaml", yaml.dump({"services": {"other": service}}))
    world.node("docker", "compose", "--file", "/srv/other/compose.yaml", "up", "-d")


def by_a_container_that_mounts_only_it(world, link):
    by_a_container(world, link, link, "/model.gguf")


def by_a_process_through_a_link_elsewhere(world, link):
    world.disk("/etc/chat.gguf").symlink_to(f"..{link}")
    Process(world.node, ["other", "-m", "/etc/chat.gguf", f"a/{'b' * 300}"], Signal().wait)


@pytest.mark.full
@pytest.mark.parametrize(
    "use",
    [
        by_a_process_through_a_link_elsewhere,
        by_a_link_to_its_folder,
        by_a_link_in_its_repository,
        by_a_link_for_the_server,
        by_a_container,
        by_a_container_that_mounts_only_it,
    ],
)
def test_a_model_stays_while_anything_uses_it(deployed, inv, use):
    used, spare = download(deployed, "used"), download(deployed, "spare")
    use(deployed, used)
    inv("prune", "--yes")
    assert (deployed.disk(used).exists(), deployed.disk(spare).exists()) == (True, False)
    assert used in inv(*PURGE).out
    assert deployed.disk(used).exists()


def test_a_model_stays_while_a_stopped_service_of_the_stack_names_it(deployed, inv):
    link = download(deployed, "used")
    service = {"image": "llama:b9222", "command": "-hf acme/used:Q4_K_M", "profiles": ["off"]}
    write(inv.path.parent / "compose/lxc1004.yaml", yaml.dump({"services": {"second": service}}))
    inv("deploy")
    assert inv.json("prune", "--yes")["removed"] == []
    assert deployed.disk(link).exists()


@pytest.mark.full
@pytest.mark.parametrize("command", [("prune", "--yes"), PURGE])
def test_only_our_tags_and_our_build_cache_go(world, inv, command):
    docker = world.node.docker
    for name in ("a/first:1", "a/second:1", "a/theirs:1"):
        docker.registry[name] = Image()
    world.node("docker", "pull", "a/theirs:1")
    world.deploy(llama_image="a/first:1")
    world.node("docker", "tag", "a/first:1", "mine:keep")
    world.node("docker", "tag", "a/first:1", "llamaops-server:mine")
    inv.node["llama_image"] = "llama:b9222"
    for name in ("a/second:1", "a/theirs:1", "llama:b8646"):
        inv("upgrade", "--image", name)
    their_cache = docker.cache_a_build("make earlier")
    building = inv.start("upgrade", "--ref", "b9222")
    world.wait(600)
    their_cache += docker.cache_a_build("apt-get update")
    building.result()
    switch_five_times(inv)

    inv(*command)
    assert {"mine:keep", "llamaops-server:mine", "a/theirs:1", "llama:b8646"} <= tags(world)
    assert not {"a/first:1", "a/second:1"} & tags(world)
    assert docker.registry["a/second:1"] not in docker.images
    assert docker.build_cache == their_cache


def test_a_rejected_upgrade_leaves_the_operators_tag_on_its_image(world):
    publish(world)
    world.deploy(llama_image=NAME, llama_auto_upgrade="daily")
    world.node.docker.tag(publish(world, answers_garbage=True), "mine:keep")
    assert upgrade(world)[0][0] == "upgrade rejected"
    assert "mine:keep" in tags(world)


@pytest.mark.full
def test_the_previous_build_stays_however_many_switches_follow(deployed, inv):
    inv.node["llama_image"] = "llama:b8646"
    inv("upgrade", "--image", "llama:b8646")
    switch_five_times(inv)
    inv("prune", "--yes")
    assert inv.json("rollback", "--to", "1")["image"] == "llama:b9222"


@pytest.mark.full
@pytest.mark.parametrize("named", [{"llama_image": "a/server:0"}, {"llama_image": None}])
def test_the_build_that_the_inventory_names_stays(world, inv, named):
    docker = world.node.docker
    docker.registry |= {f"a/server:{number}": Image() for number in range(7)}
    world.deploy(**named)
    first = world.server.container.image
    for number in range(1, 7):
        inv("upgrade", "--image", f"a/server:{number}")
    inv("prune", "--yes")
    assert first in docker.images
    assert docker.registry["a/server:1"] not in docker.images


@pytest.mark.parametrize("model", [Model(has_nan=True), None])
def test_a_purge_after_a_failed_first_deploy_leaves_nothing(world, inv, model):
    before = world.files()[1]
    inv.env["KEY"], inv.node["llama_api_key_env"] = "the-key", "KEY"
    inv.profile("small", world.publish("acme/nan", model) if model else "EXTRA_ARGS=--no-such")
    inv("deploy", code=4 if model else 2)
    inv(*PURGE)
    assert world.files()[1] == before
    assert "the-key" not in str(world.disk.contents("/var"))
    inv.profile("small")
    assert inv.json("deploy")["verdict"] == "ok"


def test_with_its_record_lost_a_purge_deletes_no_model(deployed, inv):
    deployed.disk.write(f"{STATE}/owned.jsonl", "\0\0")
    models = deployed.disk.contents(MODELS)
    assert inv.json("deploy")["changed"] == 0
    inv(*PURGE)
    assert (deployed.disk.contents(MODELS), deployed.server) == (models, None)


@pytest.mark.full
def test_two_inventories_in_one_folder_each_have_their_served_record(deployed, inv):
    other = write(inv.path.with_name("other.yml"), inv.path.read_text())
    inv("switch-profile", "large")
    inv("sync", "--pull", "--inventory", other)
    inv(*PURGE)
    assert inv.json("deploy")["profile"] == "small"
    inv(*PURGE)
    assert inv.json("deploy", "--inventory", other)["profile"] == "large"


def test_an_older_served_record_counts_only_where_it_can_be_no_others(deployed, inv):
    inv("switch-profile", "large")
    inv("sync", "--pull")
    other = write(inv.path.with_name("other.yml"), inv.path.read_text())
    assert inv.json("status", "--inventory", other)["folder_is_behind"]
    inv.path = inv.path.rename(inv.path.with_name("only.yml"))
    other.unlink()
    assert not inv.json("status")["folder_is_behind"]
