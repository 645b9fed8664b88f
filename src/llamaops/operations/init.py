"""`init`: an operator's folder, with an inventory of one node."""

import re
import secrets
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from llamaops.agent import clock
from llamaops.agent.commands import survey
from llamaops.agent.commands.survey import Place, Survey
from llamaops.agent.errors import refusal
from llamaops.agent.profile import reader
from llamaops.agent.proxmox import guest, preflight
from llamaops.agent.proxmox import pve as proxmox
from llamaops.agent.state.settings import DEFAULT_GPU
from llamaops.config import first_day, for_agent, inventory, profiles, scaffold, schema
from llamaops.config.files import Folder, read_text
from llamaops.config.groups import NODES, PROXMOX
from llamaops.config.inventory import Host, Inventory
from llamaops.config.scaffold import NewFile
from llamaops.config.values import NAME_FORM
from llamaops.operations.run import Run

DEFAULT_VMID, DEFAULT_PROFILE = 1004, "qwen3.6-mtp"


@dataclass(frozen=True)
class Answers:
    proxmox: str  # empty for a plain machine
    address: str  # empty to go through `pct exec`
    vmid: int | None = None  # None for a free one
    name: str = ""
    user: str = "root"
    ssh_args: str = ""
    profile: str = ""  # empty for one that fits the host
    api_key: bool = False
    gpu: str = ""  # empty for what the host has
    found: dict[str, Any] = field(default_factory=dict)  # settings that suit the host
    edits: dict[str, str] = field(default_factory=dict)  # to the first profile, for this host

    @property
    def container(self) -> int:
        return DEFAULT_VMID if self.vmid is None else self.vmid

    @property
    def node(self) -> str:
        return self.name or (f"lxc{self.container}" if self.proxmox else "llama")


def files(root: Path, answers: Answers) -> list[NewFile]:
    """Return the files of a folder for a new server. A bad answer is refused before anything is written."""
    folder = root / "inventory"
    profile = profiles.named(Folder(folder), answers.profile or DEFAULT_PROFILE, "--profile")
    text = read_text(profile.path, profiles.LIMIT_KIB)
    edits = {key: value for key, value in answers.edits.items() if key in profile.values}
    if profile.values | edits != profile.values:
        text = profiles.with_values(text, reader.read(text, "") | edits, {})
    new = [NewFile(folder / "profiles" / profile.path.name, text)]
    settings = answers.found | {
        "llama_profile": profile.name,
        "llama_model_name": first_day.MODEL_NAME,
    }
    settings |= {} if "llama_image" in settings else first_day.build()
    if answers.api_key and not (folder / "hosts.yml").exists():
        key_files, setting = scaffold.api_key(folder, answers.node, secrets.token_urlsafe(32))
        new, settings = new + key_files, settings | setting
    *basics, hosts = basic_files(root, answers, settings)
    return [*basics, *new, hosts]


def basic_files(root: Path, answers: Answers, settings: dict[str, Any]) -> list[NewFile]:
    """Return the files that every new folder has. The inventory is the last."""
    settings = settings | ({"llama_gpu": answers.gpu} if answers.gpu else {})
    text = scaffold.inventory(_document(answers, settings))
    _load(text)
    return [
        NewFile(root / "tasks.py", scaffold.TASKS),
        NewFile(root / ".gitignore", scaffold.IGNORED),
        NewFile(root / "inventory" / scaffold.SCHEMA, scaffold.editor_schema()),
        NewFile(root / "inventory/hosts.yml", text),
    ]


def trial(root: Path, answers: Answers) -> Inventory:
    """Return the inventory that these answers would give, without writing it."""
    return _load(scaffold.inventory(_document(answers, {}))).moved_to(root)


def with_facts(run: Run, answers: Answers) -> Answers:
    """Add what suits the host: its cards, a container, a first model and a build."""
    node = run.inventory.nodes[answers.node]
    host = run.inventory.host_of(node)
    machine = run.on(host or node).call(survey.of_this_machine, answers.gpu.lower())
    found = for_agent.gpu_settings(machine.cards)
    if answers.gpu and not machine.cards.devices:
        del found["llama_gpu"]
    place, told = Place(0), {}
    if host:
        place, settings = _container_for(run, host, node, answers, machine)
        found, told = found | settings, {"lxc_vmid": place.vmid}
        answers = replace(answers, vmid=place.vmid)
    found |= first_day.build(machine.image_tag)
    cores, memory = (
        min(place.cores or machine.cores, machine.cores),
        place.memory_mib or machine.free_mib,
    )
    model = first_day.first_model(machine.vram_mib, memory, place.disk_gib or machine.free_disk_gib)
    model = first_day.FirstModel(answers.profile) if answers.profile else model
    for key, value in (told | found | {"llama_profile": model.profile}).items():
        run.say(host or node, "proposes", f"{key}: {value}")
    threads = dict.fromkeys(("THREADS", "THREADS_BATCH"), str(cores))
    return replace(answers, found=found, profile=model.profile, edits=model.edits | threads)


def _container_for(
    run: Run, host: Host, node: Host, answers: Answers, machine: Survey
) -> tuple[Place, dict[str, Any]]:
    """Return the node's container, and the settings that it needs."""
    agent, insists = run.on(host), answers.vmid is not None
    place = agent.call(survey.place_for, answers.container, answers.node, insists=insists)
    if place.exists:
        return place, {"lxc_hostname": place.hostname} if place.hostname else {}
    usual = {
        key: node.variables[key] for key in ("lxc_storage", "lxc_template_storage", "lxc_bridge")
    }
    other = agent.call(preflight.proposals, usual)
    sizes = first_day.sizes(
        machine, agent.call(survey.free_disk_gib, (usual | other)["lxc_storage"])
    )
    cores, memory, disk = sizes.values()
    return replace(place, cores=cores, memory_mib=memory, disk_gib=disk), other | sizes


def test_connection(run: Run) -> str:
    """Connect to each host, and return the command to run next."""
    next_step = "deploy --diff"
    for node in run.inventory.nodes.values():
        if host := run.inventory.host_of(node):
            vmid, containers = node.settings.lxc_vmid or 0, run.on(host).call(proxmox.containers)
            run.say(host, "ok", "a Proxmox host answers")
            if str(vmid) not in containers or not run.on(host).call(guest.init_pid, vmid):
                run.say(
                    node,
                    "note",
                    f"container {vmid} {'is stopped' if str(vmid) in containers else 'does not exist yet'}",
                )
                next_step = "provision --reboot"
                continue
        run.on(node).call(clock.boot_id)
        run.say(node, "ok", "it answers")
    return next_step


def _document(answers: Answers, settings: dict[str, Any]) -> dict[str, Any]:
    _check(answers)
    shared = {"ansible_user": answers.user}
    shared |= {"ansible_ssh_common_args": answers.ssh_args} if answers.ssh_args else {}
    node: dict[str, Any] = {"ansible_host": answers.address} if answers.address else {}
    document: dict[str, Any] = {"all": {"vars": shared}}
    if answers.proxmox:
        document[PROXMOX] = {"hosts": {"pve": {"ansible_host": answers.proxmox}}}
        node |= {"lxc_host": "pve", "lxc_vmid": answers.container}
    return document | {NODES: {"hosts": {answers.node: node | settings}}}


def _load(text: str) -> Inventory:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "hosts.yml")
        path.write_text(text, encoding="utf-8")
        return inventory.load(path)


def _check(answers: Answers) -> None:
    """Refuse a bad answer by its flag, since the inventory that would hold it is not written yet."""
    if not answers.proxmox and not answers.address:
        hint = "Give the Proxmox host's address or ssh alias."
        raise refusal("init", "needs --proxmox or --address", hint)
    for flag, key, value in (
        ("--proxmox", "ansible_host", answers.proxmox or None),
        ("--address", "ansible_host", answers.address or None),
        ("--vmid", "lxc_vmid", answers.container),
        ("--gpu", "llama_gpu", answers.gpu or DEFAULT_GPU),
        ("--user", "ansible_user", answers.user),
        ("--ssh-args", "ansible_ssh_common_args", answers.ssh_args),
    ):
        if cause := schema.mistake_in(key, value):
            raise refusal(flag, cause, schema.description(key))
    if not re.fullmatch(NAME_FORM, answers.node):
        cause = f"{answers.node} is not a plain host name"
        raise refusal("--name", cause, "Use letters, digits, dots and dashes.")
