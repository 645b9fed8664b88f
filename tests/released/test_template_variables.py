"""The variables and filters that an operator's own templates and roles may use."""

import pytest

from llamaops.agent.gpu.nvidia import devices, driver, toolkit
from llamaops.agent.gpu.nvidia.cards import Module
from llamaops.agent.proxmox.config import ContainerConfig
from llamaops.agent.proxmox.pve import ProxmoxFacts
from llamaops.agent.resources.files import File
from llamaops.agent.state.settings import Secrets
from llamaops.config import for_agent, inventory, nvidia, plans, provisioning
from tests.released.conftest import FIRST, SECOND, pinned, unpack
from tests.support import write

INVENTORY_KEYS = pinned(SECOND, "inventory-keys")
EVERYWHERE = "inventory_hostname my_own"
AGENT = """agent_path agent_program agent_state agent_settings_path agent_settings
    agent_secrets_path agent_secrets"""
SYNC = """edits profiles[0].name profiles[0].env
    extra_files[0].path extra_files[0].text extra_files[0].mode extra_files[0].show"""
OF_ROLES = {
    **dict.fromkeys(("agent", "llama", "boot", "sync", "watchdog"), f"{AGENT} {SYNC} api_key"),
    "nvidia": "cards devices vmids",
    "passthrough": """devices config_digest lacking.style lacking.entries lacking.allows
        lacking.mounts lacking.unused_majors lacking.lacking""",
    "driver": "build_packages block_nouveau install_driver module.version module.flavour",
    "persistence": "lacks_unit",
    "container": "options ssh_keys",
    "python": "",
    "guest": """download_tools in_container loaded_version lacks_toolkit toolkit_key
        docker_packages no_cgroups no_cgroups_test""",
}
FILTERS = {"dotenv": "'a $b'", "compose": '"a $$b"', "unit": '"a $$b"', "quote": "'a $b'"}


def using(variables):
    """A template that fails if one of them is undefined."""
    return "used " + "".join(f"{{{{ {name} | string | length }}}} " for name in variables.split())


@pytest.fixture
def folder(tmp_path):
    folder = unpack(FIRST, "operator", tmp_path) / "adopted"
    write(
        folder / "inventory/group_vars/all.yml", "my_own: a $b\nlxc_ssh_public_key_file: key.pub\n"
    )
    write(folder / "inventory/key.pub", "ssh-ed25519 AAAA me\n")
    return folder


def hosts(folder):
    loaded = inventory.load(folder / "inventory/hosts.yml")
    return loaded.proxmox["pve"], loaded.nodes["lxc1004"]


def every_plan(host, node):
    card = driver.DriverFacts((), "6.14", None, None, None, False, True, False, False)
    driver_plan = driver.DriverPlan(Module("580.95.05", "open"))
    guest = toolkit.GuestFacts("580.95.05", False, False, False, False, 0, True, False)
    container = ProxmoxFacts(ContainerConfig(""), False, (devices.device("/dev/nvidia0", None),))
    return (
        plans.for_node(node, for_agent.desired_stack(node), Secrets())
        + plans.for_driver(host, [node])
        + plans.for_passthrough(node, container)
        + nvidia.for_driver(host, card, driver_plan)
        + nvidia.for_persistence(host, card, driver_plan)
        + provisioning.for_container(host, node, None)
        + provisioning.for_python(node)
        + nvidia.for_guest(node, guest, in_container=True)
    )


def test_an_overridden_role_and_its_templates_have_their_variables(folder):
    for role, variables in OF_ROLES.items():
        write(folder / f"templates/{role}.j2", using(f"{variables} {EVERYWHERE} {INVENTORY_KEYS}"))
        tasks = f"resources: [{{file: {{path: /{role}, template: {role}.j2}}}}]"
        write(folder / f"roles/{role}/tasks.yml", tasks)
    resources = [step.resource for step in every_plan(*hosts(folder)).steps]
    files = {it.path: it.content for it in resources if isinstance(it, File)}
    assert {path[1:] for path, text in files.items() if text.startswith("used ")} == set(OF_ROLES)


def test_the_templates_of_a_release_have_their_variables_and_filters(folder):
    filtered = " ".join(f"{{{{ my_own | {name} }}}}" for name in FILTERS)
    common = f"{EVERYWHERE} {INVENTORY_KEYS}"
    write(folder / "templates/compose/Dockerfile.j2", f"{using(common)}{filtered}")
    write(folder / "templates/compose/compose.yaml.j2", using(f"image command devices {common}"))
    write(folder / "templates/env/profile.env.j2", using("values.MODEL derived.PROFILE"))
    _, node = hosts(folder)
    offer = for_agent.desired_stack(node)
    assert offer.template.startswith("used ")
    assert offer.profiles["daily"].startswith("used ")
    assert for_agent.dockerfile(node).endswith(" ".join(FILTERS.values()))
