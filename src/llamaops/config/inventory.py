"""The inventory: its Proxmox hosts and its nodes, checked."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from llamaops.agent.errors import Failure, Problem, did_you_mean, refusal, refuse_if_any
from llamaops.config import defaults, host_variables, schema
from llamaops.config.files import Folder, folder_of, shown, spelled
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
    provision_problems: tuple[Problem, ...] = ()  # in values that only `provision` reads

    @property
    def variables(self) -> dict[str, Any]:
        """Return the variables that roles and templates see."""
        return {**self.written, **vars(self.settings), "inventory_hostname": self.name}

    @property
    def through_pct(self) -> bool:
        return bool(self.settings.lxc_host and not self.settings.ansible_host)

    @property
    def uses_openssh(self) -> bool:
        return self.settings.ansible_connection in ("ssh", "ansible.builtin.ssh")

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


def load(path: Path, pattern: str | None = None) -> Inventory:
    """Read an inventory. With the `pattern` of --host, a mistake in a host that is not used is ignored."""
    if not path.exists():
        hint = (
            "Go to your folder, or name its inventory with --inventory. `llamaops init` makes one."
        )
        raise refusal(shown(path), "there is no such inventory", hint)
    groups = Groups(path, schema.KEYS.__contains__)
    folder = Folder(folder_of(path), "" if path.is_dir() else path.name)
    nodes = groups.members(spelled(NODES, groups.names))
    # An inventory that is shared with Ansible may have an unrelated `Proxmox` group.
    has_guests = any(groups.variables(name).get("lxc_host") for name in nodes)
    proxmox = groups.members(spelled(PROXMOX, groups.names) if has_guests else PROXMOX)
    if not nodes:
        hint = f"List them in the group {NODES}. Its groups are: {', '.join(groups.names[:20])}."
        raise refusal(shown(path), "has no nodes", hint)

    hosts, problems, homes = {}, dict[str, tuple[Problem, ...]](), dict[str, str]()
    shipped = defaults.of_roles(folder)
    for name in (*proxmox, *nodes):
        try:
            given, unreadable = host_variables.read(groups, name, folder)
            if isinstance(given.get("lxc_host"), str) and name in nodes:
                given["lxc_host"] = homes[name] = spelled(given["lxc_host"], proxmox)
            hosts[name] = _host(name, shipped, given, unreadable, folder, is_node=name in nodes)
        except Failure as failure:
            problems[name] = failure.problems
    used = _in_use(groups, nodes, proxmox, homes, pattern)
    checked = [hosts[name] for name in nodes if name in hosts]
    refuse_if_any(
        [
            *(problem for name in problems if name in used for problem in problems[name]),
            *_misplaced([node for node in checked if node.name in used], proxmox),
        ]
    )
    return Inventory(
        path,
        {name: hosts[name] for name in proxmox if name in hosts},
        {node.name: node for node in checked},
        groups,
    )


def _in_use(
    groups: Groups, nodes: list[str], proxmox: list[str], homes: dict[str, str], pattern: str | None
) -> set[str]:
    """Return the hosts that a pattern names, their Proxmox hosts, and the other guests of those."""
    known = {*nodes, *proxmox, *groups.names}
    words = [spelled(word.strip(), known) for word in (pattern or "all").split(",")]
    named = {*words, *(name for word in words for name in groups.members(word) if name in nodes)}
    shared = {homes[name] for name in named if name in homes}
    return named | shared | {name for name, home in homes.items() if home in shared}


def _host(
    name: str,
    shipped_defaults: Located,
    given: Located,
    unreadable: dict[str, Problem],
    folder: Folder,
    *,
    is_node: bool,
) -> Host:
    """Check a host. A bad value that most tasks do not read gives way to its default."""
    if not re.fullmatch(NAME_FORM, name):
        hint = "Use letters, digits, dots and dashes, and put its address in ansible_host."
        raise refusal(given.place, f"{name} is not a plain host name", hint)
    mistakes = schema.mistakes(given) | unreadable
    unused = {key: it for key, it in mistakes.items() if not schema.is_always_read(key, is_node)}
    refuse_if_any(it for key, it in mistakes.items() if key not in unused)
    written, given = Located(given.place), given.without(unused)
    written.overlay(shipped_defaults)
    written.overlay(given)
    settings = schema.validate(written)
    if own_roles := settings.llama_extra_roles:
        written.overlay(defaults.of_roles(folder, own_roles, given.where("llama_extra_roles")))
        written.overlay(given)
        settings = schema.validate(written)
    deferred = tuple(it for key, it in unused.items() if is_node or key.startswith("nvidia_"))
    return Host(name, settings, written, folder, deferred)


def _misplaced(nodes: list[Host], proxmox: list[str]) -> list[Problem]:
    problems, owners = [], dict[tuple[str, int], str]()
    for node in nodes:
        host, vmid, where = node.settings.lxc_host, node.settings.lxc_vmid, node.written.where
        if host is not None and host not in proxmox:
            hint = f"{did_you_mean(host, proxmox)}List it in the group {PROXMOX}."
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
