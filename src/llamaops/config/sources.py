"""The files of an inventory: one file in YAML or INI, or a folder of them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from llamaops.agent.errors import Failure, refusal
from llamaops.config import ini, yamlfile
from llamaops.config.files import read_text, shown
from llamaops.config.yamlfile import Located

MAIN_FILE = "hosts.yml"
_YAML = (".yml", ".yaml", ".json")
_OTHER_FOLDERS = (
    "group_vars host_vars vars_plugins profiles secrets templates roles files compose served"
)
_STATIC_COPY = "Name a static file with --inventory. `ansible-inventory --list --yaml` writes one."


def read(path: Path, nodes_group: str) -> Iterator[Located]:
    """Yield the inventory's documents, in the order in which Ansible reads them.

    If a folder's hosts.yml lists the nodes, another file that lists them too is a different
    inventory, such as a copy or an example. It is left out, and so is a file that is no inventory.
    """
    if not path.is_dir():
        yield _document(path)
        return
    main = path / MAIN_FILE
    is_complete = main.is_file() and nodes_group in _text(main).lower()
    for file in _files(path):
        if file == main or not is_complete:
            yield _document(file)
        else:
            with suppress(Failure):
                if nodes_group not in _text(file).lower() and _has_groups(found := _document(file)):
                    yield found


def others_naming(path: Path, node: str) -> list[Path]:
    """List the other files beside an inventory that have a host of this name."""
    name = re.compile(rf"(?im)^\s*[\"']?{re.escape(node)}(?![\w.-])".encode())
    beside = (it for it in _files(path.parent) if it.parent == path.parent and it != path)
    return [file for file in beside if name.search(file.read_bytes())]


def _files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.glob("[!.]*")):
        if path.is_dir():
            if path.name not in _OTHER_FOLDERS.split() and not path.is_symlink():
                yield from _files(path)
        elif path.suffix in ("", ".ini", *_YAML) and not path.name.endswith((".schema.json", "~")):
            yield path


def _document(file: Path) -> Located:
    text = _text(file)
    if text.startswith("$ANSIBLE_VAULT"):
        raise refusal(shown(file), "is encrypted with Ansible Vault", _STATIC_COPY)
    if text.startswith("#!") and file.suffix not in _YAML:
        raise refusal(shown(file), "is a script, and llamaops runs none", _STATIC_COPY)
    has_sections = any(map(ini.SECTION.fullmatch, text.split("\n")))
    if file.suffix == ".ini" or (has_sections and file.suffix not in _YAML):
        return ini.load(file)
    document = yamlfile.load(file)
    if isinstance(document.get("plugin"), str):
        raise refusal(shown(file), "needs an inventory plugin of Ansible's", _STATIC_COPY)
    return document


def _has_groups(document: Located) -> bool:
    bodies = filter(None, document.values())
    return all(
        isinstance(it, Located) and it.keys() <= {"hosts", "vars", "children"} for it in bodies
    )


def _text(file: Path) -> str:
    return read_text(file, yamlfile.LIMIT_KIB)
