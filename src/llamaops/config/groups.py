"""An Ansible inventory's groups and hosts, and each host's variables by Ansible's precedence."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from pathlib import Path

from llamaops.agent.errors import did_you_mean, refusal
from llamaops.config import ranges, sources, yamlfile
from llamaops.config.files import folder_of
from llamaops.config.yamlfile import Located

_SECTIONS = ("hosts", "vars", "children")
PROXMOX, NODES = "proxmox", "llama_nodes"
MAX_HOSTS = 2000
_SUFFIXES = ("", ".yml", ".yaml", ".json")


@dataclass
class Group:
    parents: set[str] = field(default_factory=set)
    variables: Located = field(default_factory=Located)


class Groups:
    def __init__(self, path: Path, is_ours: Callable[[str], bool]) -> None:
        """Read an inventory. `is_ours` says which variables may be written in any letter case."""
        self._folder, self._is_ours = folder_of(path), is_ours
        self._groups = {"all": Group()}
        self._hosts: dict[str, Located] = {}
        self._direct: dict[str, set[str]] = {}  # each host's own groups
        self._files: dict[Path, Located] = {}
        self.has_vault = False  # among the files that have been read
        for document in sources.read(path, NODES):
            if [name.lower() for name in document].count("all") == 1:
                document = document.lowered("all".__eq__)
            for name in document:
                self._add(name, document.section(name), parent="all" if name != "all" else None)
        self._depths = self._measure()
        self._ranked = {host: self._rank(groups) for host, groups in self._direct.items()}

    @property
    def names(self) -> list[str]:
        return list(self._groups)

    def members(self, group: str) -> list[str]:
        return [host for host in self._hosts if group in self._ranked[host]]

    def variables(self, host: str) -> Located:
        """Merge a host's variables.

        Later wins: groups from `all` down, group_vars/, the host, host_vars/.
        """
        groups = self._ranked[host]
        merged = Located(self._hosts[host].place)
        for layer in (
            *(self._groups[group].variables for group in groups),
            *(self._from_files("group_vars", group) for group in groups),
            self._hosts[host],
            self._from_files("host_vars", host),
        ):
            merged.overlay(layer.lowered(self._is_ours))
        return merged

    def _add(self, name: str, body: Located, parent: str | None) -> None:
        if parent and (name == "all" or (name in self._groups and name in self._lineage({parent}))):
            raise refusal(body.place, f"the group {name} contains itself", "Remove it from there.")
        body = body.lowered(_SECTIONS.__contains__)
        for key in body:
            if key not in _SECTIONS:
                hint = f"{did_you_mean(key, _SECTIONS)}A group holds hosts, vars and children."
                raise refusal(body.where(key), f"{key} does not belong directly in {name}", hint)
        group = self._groups.setdefault(name, Group())
        group.parents.update([parent] if parent else [])
        group.variables.overlay(body.section("vars"))
        hosts, children = body.section("hosts"), body.section("children")
        for pattern in hosts:
            self._add_hosts(pattern, name, hosts.section(pattern), hosts.where(pattern))
        for child in children:
            self._add(child, children.section(child), name)

    def _add_hosts(self, pattern: str, group: str, variables: Located, place: str) -> None:
        pattern, port = ranges.split_port(pattern)
        for count, host in enumerate(ranges.expand(pattern, place)):
            self._direct.setdefault(host, set()).add(group)
            if max(count, len(self._direct)) > MAX_HOSTS:
                raise refusal(place, f"there are over {MAX_HOSTS} hosts", "Split the inventory.")
            if host not in self._hosts:
                self._hosts[host] = Located(place)
                self._hosts[host].update({"ansible_port": port} if port else {})
            self._hosts[host].overlay(variables)

    def _lineage(self, groups: set[str]) -> set[str]:
        """Return these groups, and all the groups that contain them."""
        found = set(groups)
        while (
            groups := {parent for name in groups for parent in self._groups[name].parents} - found
        ):
            found |= groups
        return found

    def _measure(self) -> dict[str, int]:
        """Return each group's depth: its longest path from `all`."""
        depths: dict[str, int] = {}
        parents = {name: group.parents for name, group in self._groups.items()}
        for name in TopologicalSorter(parents).static_order():
            depths[name] = max((depths[parent] + 1 for parent in parents[name]), default=0)
        return depths

    def _rank(self, direct: set[str]) -> list[str]:
        def rank(name: str) -> tuple[int, int, str]:
            priority = str(self._groups[name].variables.get("ansible_group_priority", 1))
            is_number = re.fullmatch(r"-?[0-9]{1,9}", priority)
            return self._depths[name], int(priority) if is_number else 1, name

        grouped = direct - {"all", "ungrouped"}  # Ansible takes such a host out of `ungrouped`
        return sorted(self._lineage(grouped or direct), key=rank)

    def _from_files(self, kind: str, name: str) -> Located:
        """Read the first of NAME, NAME.yml, NAME.yaml and NAME.json.

        If it is a folder, read all its files.
        """
        stem = self._folder / kind / name
        if stem not in self._files:
            self._files[stem] = Located()
            stems = [
                stem,
                *([stem.with_name(name.lower())] if name.lower() in (PROXMOX, NODES) else []),
            ]
            candidates = (Path(f"{stem}{suffix}") for stem in stems for suffix in _SUFFIXES)
            found = next(filter(Path.exists, candidates), stem)
            inside = sorted(it for it in found.rglob("[!.]*") if not it.name.endswith("~"))
            for file in [file for file in inside if file.suffix in _SUFFIXES] or [found]:
                if file.is_file() and file.read_bytes().startswith(b"$ANSIBLE_VAULT"):
                    self.has_vault = True
                elif file.is_file():
                    self._files[stem].overlay(yamlfile.load(file))
        return self._files[stem]
