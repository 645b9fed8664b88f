"""The inventory: its Proxmox hosts and its nodes, checked."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from llamaops.agent.errors import Failure, Problem, did_you_mean, refusal, refuse_if_any
from llamaops.config import defaults, schema
from llamaops.config.files import Folder, shown, spelled
from llamaops.config.groups import NODES, PROXMOX, Groups
from llamaops.config.schema import Settings
from llamaops.config.values import NAME_FORM
from llamaops.config.yamlfile import Located
from llamaops.remote.target import Target


@dataclass(frozen=True)
class Host:
    name: str
    settings: Settings
    written: Located  # role defaults and inventory variables, as written
    folder: Folder

    @property
    def variables(self) -> dict[str, Any]:
        """Return the variables that roles and templates see."""
        return {**self.written, **vars(self.settings), "inventory_hostname": self.name}

    @property
    def through_pct(self) -> bool:
        return bool(self.settings.lxc_host and not self.settings.ansible_host)

    def by_way_of_pct(self) -> "Host":
        return replace(self, settings=replace(self.settings, ansible_host=None))

    @property
    def target(self) -> Target:
        settings = self.settings
        flags = {"-l": settings.ansible_user, "-p": settings.ansible_port}
        options = [str(word) for pair in flags.items() if pair[1] for word in pair]
        if key := settings.ansible_ssh_private_key_file:
            options += ["-o", f'IdentityFile="{key.replace("%", "%%")}"']
        options += settings.ansible_ssh_common_args
        return Target(
            self.name, settings.ansible_host or self.name, tuple(options), self.folder.inventory
        )


@dataclass(frozen=True)
class Inventory:
    path: Path
    proxmox: dict[str, Host]
    nodes: dict[str, Host]
    groups: Groups

    def moved_to(self, root: Path) -> "Inventory":
        """Return the inventory as if it were in another operator's folder, which need not exist yet."""
        folder = Folder(root / "inventory")
        proxmox, nodes = (
            {name: replace(host, folder=folder) for name, host in hosts.items()}
            for hosts in (self.proxmox, self.nodes)
        )
        return Inventory(folder.inventory / self.path.name, proxmox, nodes, self.groups)

    def host_of(self, node: Host) -> Host | None:
        return self.proxmox.get(node.settings.lxc_host or "")

    def guests_of(self, host: Host) -> list[Host]:
        return [node for node in self.nodes.values() if node.settings.lxc_host == host.name]

    def select(self, pattern: str | None) -> list[Host]:
        """Return the nodes that `--host` names: a node, a group, or a comma list of them."""
        listing = ", ".join([*self.nodes][:20]) + (", ..." if len(self.nodes) > 20 else "")
        if pattern is None:
            if len(self.nodes) > 1:
                raise refusal(
                    "--host",
                    "is needed: there are several nodes",
                    f"Choose from {listing}, or all.",
                )
            return list(self.nodes.values())
        chosen: dict[str, Host] = {}
        for word in map(str.strip, pattern.split(",")):
            word = spelled(word, {*self.nodes, *self.groups.names})
            names = [word] if word in self.nodes else self.groups.members(word)
            if not (found := {name: self.nodes[name] for name in names if name in self.nodes}):
                hint = f"{did_you_mean(word, [*self.nodes, *self.groups.names])}Its nodes are: {listing}."
                raise refusal(
                    "--host", f"{shown(self.path)} has no node or group of nodes named {word}", hint
                )
            chosen |= found
        return list(chosen.values())


def load(path: Path) -> Inventory:
    if not path.exists():
        hint = "Create one with `llamaops init`, or name another with --inventory."
        raise refusal(shown(path), "there is no such inventory", hint)
    groups, folder = Groups(path, schema.KEYS.__contains__), Folder(path.parent)
    nodes = groups.members(spelled(NODES, groups.names))
    # An inventory that is shared with Ansible may have an unrelated `Proxmox` group.
    has_guests = any(groups.variables(name).get("lxc_host") for name in nodes)
    proxmox = groups.members(spelled(PROXMOX, groups.names) if has_guests else PROXMOX)
    if not nodes:
        hint = f"List them under `{NODES}: hosts:`. Its groups are: {', '.join(groups.names[:20])}."
        raise refusal(shown(path), "has no nodes", hint)

    hosts, problems = {}, list[Problem]()
    shipped = defaults.of_roles(folder)
    for name in (*proxmox, *nodes):
        try:
            given = groups.variables(name)
            if isinstance(given.get("lxc_host"), str):
                given["lxc_host"] = spelled(given["lxc_host"], proxmox)
            hosts[name] = _host(name, shipped, given, folder)
        except Failure as failure:
            problems += failure.problems
    checked = [hosts[name] for name in nodes if name in hosts]
    refuse_if_any([*problems, *_misplaced(checked, proxmox)])
    return Inventory(
        path, {name: hosts[name] for name in proxmox}, {node.name: node for node in checked}, groups
    )


def _host(name: str, shipped_defaults: Located, given: Located, folder: Folder) -> Host:
    if not re.fullmatch(NAME_FORM, name):
        hint = "Write each host out, with its address in ansible_host and its port in ansible_port."
        raise refusal(given.place, f"{name} is not a plain host name", hint)
    written = Located(given.place)
    written.overlay(shipped_defaults)
    written.overlay(given)
    settings = schema.validate(written)
    if own_roles := settings.llama_extra_roles:
        written.overlay(defaults.of_roles(folder, own_roles, given.where("llama_extra_roles")))
        written.overlay(given)
        settings = schema.validate(written)
    return Host(name, settings, written, folder)


def _misplaced(nodes: list[Host], proxmox: list[str]) -> list[Problem]:
    problems, owners = [], dict[tuple[str, int], str]()
    for node in nodes:
        host, vmid, where = node.settings.lxc_host, node.settings.lxc_vmid, node.written.where
        if host is not None and host not in proxmox:
            hint = f"{did_you_mean(host, proxmox)}List it under `{PROXMOX}: hosts:`."
            problems.append(Problem(where("lxc_host"), f"{host} is not a Proxmox host", hint))
        elif host is not None and vmid is None:
            problems.append(
                Problem(where("lxc_host"), f"{node.name} has no lxc_vmid", "Add its container ID.")
            )
        elif host and vmid and (owner := owners.setdefault((host, vmid), node.name)) != node.name:
            problems.append(
                Problem(
                    where("lxc_vmid"), f"{vmid} is {owner}'s already", "Give each node its own."
                )
            )
    return problems
