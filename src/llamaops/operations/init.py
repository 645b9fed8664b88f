"""`init`: an operator's folder, with an inventory of one node."""

import re
import secrets
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from llamaops.agent import clock
from llamaops.agent.errors import refusal
from llamaops.agent.proxmox import guest, machines, preflight
from llamaops.agent.proxmox import pve as proxmox
from llamaops.agent.state.settings import DEFAULT_GPU
from llamaops.config import for_agent, inventory, profiles, scaffold, schema
from llamaops.config.files import Folder, read_text
from llamaops.config.groups import NODES, PROXMOX
from llamaops.config.inventory import Inventory
from llamaops.config.scaffold import NewFile
from llamaops.config.values import NAME_FORM
from llamaops.operations.run import Run

DEFAULT_VMID = 1004


@dataclass(frozen=True)
class Answers:
    proxmox: str  # empty for a plain machine
    address: str  # empty to go through `pct exec`
    vmid: int = DEFAULT_VMID
    name: str = ""
    user: str = "root"
    ssh_args: str = ""
    profile: str = ""  # empty if `adopt` will choose it
    api_key: bool = False
    gpu: str = ""  # empty for what the host has
    found: dict[str, Any] = field(default_factory=dict)  # settings that were read from the host

    @property
    def node(self) -> str:
        return self.name or (f"lxc{self.vmid}" if self.proxmox else "llama")


def files(root: Path, answers: Answers) -> list[NewFile]:
    """Return the files of a new folder. A bad answer is refused before anything is written."""
    folder = root / "inventory"
    new = [
        NewFile(root / "tasks.py", scaffold.TASKS),
        NewFile(root / ".gitignore", scaffold.IGNORED),
        NewFile(folder / scaffold.SCHEMA, scaffold.editor_schema()),
    ]
    settings = answers.found | ({"llama_gpu": answers.gpu} if answers.gpu else {})
    if answers.profile:
        profile = profiles.named(Folder(folder), answers.profile, "--profile")
        new.append(
            NewFile(
                folder / "profiles" / profile.path.name, read_text(profile.path, profiles.LIMIT_KIB)
            )
        )
        settings["llama_profile"] = profile.name
    if answers.api_key and not (folder / "hosts.yml").exists():
        key_files, setting = scaffold.api_key(folder, answers.node, secrets.token_urlsafe(32))
        new, settings = new + key_files, settings | setting
    text = scaffold.inventory(_document(answers, settings))
    _load(text)
    return [*new, NewFile(folder / "hosts.yml", text)]


def trial(root: Path, answers: Answers) -> Inventory:
    """Return the inventory that these answers would give, without writing it."""
    return _load(scaffold.inventory(_document(answers, {}))).moved_to(root)


def with_facts(run: Run, answers: Answers) -> Answers:
    """Add the cards of the host, and its storage and bridge where the usual ones do not exist."""
    node = run.inventory.nodes[answers.node]
    host = run.inventory.host_of(node)
    agent = run.on(host or node)
    cards = agent.call(machines.free_cards, answers.gpu.lower())
    found = for_agent.gpu_settings(cards)
    if host and str(answers.vmid) not in agent.call(proxmox.containers):
        keys = ("lxc_storage", "lxc_template_storage", "lxc_bridge")
        found |= agent.call(preflight.proposals, {key: node.variables[key] for key in keys})
    if answers.gpu and not cards.devices:
        del found["llama_gpu"]
    for key, value in found.items():
        run.say(host or node, "found", f"{key}: {value}")
    return replace(answers, found=found)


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
                next_step = "provision --check"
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
        node |= {"lxc_host": "pve", "lxc_vmid": answers.vmid}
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
        ("--vmid", "lxc_vmid", answers.vmid),
        ("--gpu", "llama_gpu", answers.gpu or DEFAULT_GPU),
        ("--user", "ansible_user", answers.user),
        ("--ssh-args", "ansible_ssh_common_args", answers.ssh_args),
    ):
        if cause := schema.mistake_in(key, value):
            raise refusal(flag, cause, schema.description(key))
    if not re.fullmatch(NAME_FORM, answers.node):
        cause = f"{answers.node} is not a plain host name"
        raise refusal("--name", cause, "Use letters, digits, dots and dashes.")
