"""An Ansible YAML inventory's groups and hosts, and each host's variables by Ansible's precedence."""

from dataclasses import dataclass, field
from pathlib import Path

from llamaops.agent.errors import did_you_mean, refusal
from llamaops.config import yamlfile
from llamaops.config.yamlfile import Located

_SECTIONS = ("hosts", "vars", "children")
_SUFFIXES = ("", ".yml", ".yaml", ".json")


@dataclass
class Group:
    hosts: list[str] = field(default_factory=list)
    parents: set[str] = field(default_factory=set)
    variables: Located = field(default_factory=Located)


class Groups:
    def __init__(self, path: Path) -> None:
        self._folder = path.parent
        self._groups = {"all": Group()}
        self._hosts: dict[str, Located] = {}
        self._files: dict[Path, Located] = {}
        document = yamlfile.load(path)
        for name in document:
            self._add(name, document.section(name), ancestors=("all",) if name != "all" else ())

    @property
    def names(self) -> list[str]:
        return list(self._groups)

    def members(self, group: str) -> list[str]:
        return [host for host in self._hosts if group in self._groups_of(host)]

    def variables(self, host: str) -> Located:
        """Later wins: groups from `all` down, the same in group_vars/, the host, host_vars/."""
        groups = self._groups_of(host)
        merged = Located(self._hosts[host].place)
        for layer in (
            *(self._groups[group].variables for group in groups),
            *(self._from_files("group_vars", group) for group in groups),
            self._hosts[host],
            self._from_files("host_vars", host),
        ):
            merged.overlay(layer)
        return merged

    def _add(self, name: str, body: Located, ancestors: tuple[str, ...]) -> None:
        if ancestors and (name in ancestors or name in self._lineage(ancestors[-1])):
            raise refusal(body.place, f"the group {name} contains itself", "Remove it from there.")
        for key in body:
            if key not in _SECTIONS:
                hint = f"{did_you_mean(key, _SECTIONS)}A group holds hosts, vars and children."
                raise refusal(body.where(key), f"{key} does not belong directly in {name}", hint)
        group = self._groups.setdefault(name, Group())
        group.parents.update(ancestors[-1:])
        group.variables.overlay(body.section("vars"))
        hosts, children = body.section("hosts"), body.section("children")
        for host in hosts:
            group.hosts.append(host)
            self._hosts.setdefault(host, Located(hosts.where(host))).overlay(hosts.section(host))
        for child in children:
            self._add(child, children.section(child), (*ancestors, name))

    def _lineage(self, group: str) -> set[str]:
        return {group}.union(*map(self._lineage, self._groups[group].parents))

    def _depth(self, group: str) -> int:
        return max((self._depth(parent) + 1 for parent in self._groups[group].parents), default=0)

    def _groups_of(self, host: str) -> list[str]:
        def rank(name: str) -> tuple[int, int, str]:
            priority = str(self._groups[name].variables.get("ansible_group_priority", 1))
            return self._depth(name), int(priority) if priority.isdigit() else 1, name

        direct = (name for name, group in self._groups.items() if host in group.hosts)
        return sorted(set().union(*map(self._lineage, direct)), key=rank)

    def _from_files(self, kind: str, name: str) -> Located:
        """The first of NAME, NAME.yml, NAME.yaml and NAME.json; a folder counts with all its files."""
        stem = self._folder / kind / name
        if stem not in self._files:
            self._files[stem] = Located()
            candidates = (Path(f"{stem}{suffix}") for suffix in _SUFFIXES)
            found = next(filter(Path.exists, candidates), stem)
            inside = sorted(found.rglob("[!.]*[!~]")) if found.is_dir() else []
            for file in [file for file in inside if file.suffix in _SUFFIXES] or [found]:
                if file.is_file() and not file.read_bytes().startswith(b"$ANSIBLE_VAULT"):
                    self._files[stem].overlay(yamlfile.load(file))
        return self._files[stem]
