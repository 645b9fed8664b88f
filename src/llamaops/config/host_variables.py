"""A host's variables as Ansible would use them: with references filled in, and under our names."""

import shlex

from llamaops.agent.errors import Problem
from llamaops.config import schema
from llamaops.config.files import Folder
from llamaops.config.groups import Groups
from llamaops.config.references import Resolver, Unreadable
from llamaops.config.yamlfile import Located

# Ansible's other names for a key. If several are set, the last one wins.
SYNONYMS = {
    "ansible_host": ("ansible_host", "ansible_ssh_host"),
    "ansible_user": ("ansible_user", "ansible_ssh_user"),
    "ansible_port": ("ansible_port", "ansible_ssh_port"),
    "ansible_ssh_private_key_file": ("ansible_private_key_file", "ansible_ssh_private_key_file"),
}
SSH_ARGUMENTS = ("ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args")


def read(groups: Groups, host: str, folder: Folder) -> tuple[Located, dict[str, Problem]]:
    """Return a host's variables, and a problem for each of our keys that cannot be worked out."""
    written, given, problems = groups.variables(host), groups.variables(host), {}
    for key, names in SYNONYMS.items():
        for name in filter(written.__contains__, names):
            given[key], given.places[key] = written[name], written.where(name)
    known = written | {
        "inventory_hostname": host,
        "inventory_hostname_short": host.partition(".")[0],
        "inventory_dir": str(folder.inventory),
    }
    for key in [key for key in given if key in schema.KEYS or key in SSH_ARGUMENTS]:
        try:
            resolver = Resolver(
                known, is_command=key.endswith("_command"), has_vault=groups.has_vault
            )
            given[key] = resolver.resolve(given[key])
        except Unreadable as error:
            cause, hint = error.args
            problems[key] = Problem(given.where(key), f"{key} {cause}", hint + _for_a_secret(key))
    if str(given.get("ansible_python_interpreter")).startswith("auto"):  # Ansible would search
        del given["ansible_python_interpreter"]
    if given.keys() & {SSH_ARGUMENTS[0], SSH_ARGUMENTS[2]}:
        parts = filter(None, map(given.get, SSH_ARGUMENTS))
        lines = (shlex.join(map(str, it)) if isinstance(it, list) else str(it) for it in parts)
        given["ansible_ssh_common_args"] = " ".join(lines)
    return given, problems


def _for_a_secret(key: str) -> str:
    return f" Or use {key}_env or {key}_command." if f"{key}_command" in schema.KEYS else ""
