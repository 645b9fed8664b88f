"""`adopt`: read a hand-built setup, and write its settings and profiles. The hosts are only read."""

import json
import re
import shlex
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from llamaops.agent.adopt import convert, native
from llamaops.agent.adopt.backup import SERVER_IMAGE
from llamaops.agent.adopt.convert import Conversion
from llamaops.agent.adopt.convert_profiles import Profile
from llamaops.agent.adopt.native import NativeServer
from llamaops.agent.errors import Failure, refusal
from llamaops.agent.profile import members, reader
from llamaops.agent.proxmox import guest
from llamaops.agent.proxmox import pve as proxmox
from llamaops.config import for_agent, own_compose, scaffold
from llamaops.config.files import shown
from llamaops.config.inventory import Host
from llamaops.config.scaffold import NewFile
from llamaops.config.secrets import has_api_key
from llamaops.operations import init
from llamaops.operations.run import Operator, Run


@dataclass(frozen=True)
class Adoption:
    reading: Conversion | NativeServer
    profile: str
    files: list[NewFile]


def find_container(run: Run, host: Host) -> int:
    """Find the one container of a Proxmox host in which llama-server runs."""
    agent = run.on(host)
    serving = [
        int(vmid)
        for vmid in agent.call(proxmox.containers)
        if any(agent.call(guest.runs, int(vmid), it) for it in ("llama-server", "llama-swap"))
    ]
    if len(serving) != 1:
        cause = (
            f"llama-server runs in {' and '.join(map(str, serving)) or 'none'} of its containers"
        )
        raise refusal(host.name, cause, "Name one with --vmid." if serving else "Start it first.")
    return serving[0]


def read(run: Run, node: Host, container: str | None) -> Adoption:
    """Read a node's server, and return the files to write. Refuse if one exists with other content."""
    found: Conversion | NativeServer
    if not container and (outside := run.on(node).call(native.read)):
        found, notes = outside, list[str]()
        files, profile = _profile_files(node, found.profiles, native.PROFILE, found.url, notes)
        settings = _watch_settings(found)
    else:
        found = run.on(node).call(convert.read, container)
        notes, source = found.notes, f"{node.name}:{found.folder}"
        files, profile = _profile_files(node, found.profiles, found.active, source, notes)
        files, settings = files + _compose_files(node, found), _takeover_settings(found)
    settings = _node_settings(run, node) | for_agent.gpu_settings(found.gpu) | settings
    settings["llama_profile"] = profile
    if found.api_key:
        folder = node.folder.inventory
        key_files, setting = scaffold.api_key(folder, f"{node.name}-adopted", found.api_key)
        files, settings = list(dict.fromkeys(files + key_files)), settings | setting
    elif has_api_key(node):
        notes.append("the inventory gives it an API key, which its clients do not send yet")
    head = f"# Read by adopt. These override what the inventory itself says about {node.name}.\n"
    files.append(NewFile(_place_for_settings(node), head + scaffold.as_yaml(settings)))
    if taken := [
        shown(file.path) for file in files if file.is_taken() and file.path.name != ".gitignore"
    ]:
        cause = "adopt would overwrite these files with other content"
        raise refusal("", cause, "Move them away, and run this again.", taken)
    return Adoption(found, profile, files)


def _profile_files(
    node: Host, profiles: dict[str, Profile], active: str, source: str, notes: list[str]
) -> tuple[list[NewFile], str]:
    """Return the profiles' files, and the name that the running one gets."""
    files, served = {}, members.names(profiles[active].values)
    for name, profile in profiles.items():
        text = scaffold.adopted_profile(profile, source)
        try:
            reader.read(text, name)
        except Failure as failure:
            cause = failure.problems[0].cause
            if name == active or name in served:
                hint = "Start the server without that setting, and run this again."
                raise refusal(source, cause, hint) from None
            notes.append(f"the profile {name} is left out: {cause}")
            continue
        plain = re.sub(r"[^\w.+-]+", "-", name).strip(".+-") or "adopted"
        file = NewFile(node.folder.inventory / f"profiles/{plain}.env", text)
        if file.is_taken() and name not in served:  # the operator's own profile stays
            file = replace(file, path=file.path.with_stem(f"{plain}-{node.name}"))
        files[name] = file
    return list(files.values()), files[active].path.stem


def read_new(
    operator: Operator, root: Path, answers: init.Answers, container: str | None, *, search: bool
) -> tuple[Host, Adoption]:
    """Like `read`, for a folder with no inventory yet. With `search`, find the container's ID."""
    if (root / "inventory/hosts.yml").exists():
        hint = "Add the node to it and run adopt --host NODE, or choose another --dir."
        raise refusal(shown(root / "inventory/hosts.yml"), "exists already", hint)
    if search:
        with closing(Run(init.trial(root, answers), operator)) as run:
            answers = replace(answers, vmid=find_container(run, run.inventory.proxmox["pve"]))
    with closing(Run(init.trial(root, answers), operator)) as run:
        found = read(run, node := run.inventory.nodes[answers.node], container)
    return node, replace(found, files=init.basic_files(root, answers, {}) + found.files)


def _compose_files(node: Host, found: Conversion) -> list[NewFile]:
    source, folder = f"{node.name}:{found.folder}", own_compose.secrets_folder(node)
    text, secrets = scaffold.adopted_compose(json.loads(found.compose), source), []
    for name, content in found.secrets.items():
        if name.endswith(".yaml"):
            content = scaffold.adopted_compose(json.loads(content), source)
        secrets.append(NewFile(folder / name, content, secret=True))
    ignored = [NewFile(folder.with_name(".gitignore"), "*\n")] if secrets else []
    return [NewFile(own_compose.path(node), text), *ignored, *secrets]


def _node_settings(run: Run, node: Host) -> dict[str, Any]:
    # Its clients know the server by the names that it has now.
    settings: dict[str, Any] = {"llama_model_name": None} if node.settings.llama_model_name else {}
    if host := run.inventory.host_of(node):
        config = run.on(host).call(proxmox.containers)[str(node.settings.lxc_vmid)]
        settings |= {"lxc_hostname": name} if (name := config.option("hostname")) else {}
    return settings


def _watch_settings(found: NativeServer) -> dict[str, Any]:
    settings: dict[str, Any] = {"watchdog_engine": "llama-server", "watchdog_engine_url": found.url}
    if found.restart:
        settings["watchdog_restart_command"] = shlex.join(found.restart)
    else:
        settings["watchdog_observe_only"] = True
    settings |= {"watchdog_check_gpu": False} if found.gpu.devices and not found.uses_gpu else {}
    return settings | ({"llama_models_dir": found.models_dir} if found.models_dir else {})


def _takeover_settings(found: Conversion) -> dict[str, Any]:
    return {
        "llama_adopted": found.container,
        "llama_service": found.service,
        "llama_dir": found.folder,
        "llama_models_dir": found.models_dir,
        "llama_image": SERVER_IMAGE,
    }


def _place_for_settings(node: Host) -> Path:
    """Choose the host_vars file.

    Ansible reads only the first of a host's files, or else its whole folder.
    """
    stem = node.folder.inventory / "host_vars" / node.name
    others = (Path(f"{stem}{suffix}") for suffix in ("", ".yaml", ".json"))
    return (
        stem / "adopted.yml"
        if stem.is_dir()
        else next(filter(Path.exists, others), Path(f"{stem}.yml"))
    )
