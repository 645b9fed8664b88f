"""`render`: every file that a first deploy would write, in a folder, with no connection."""

from pathlib import Path, PurePosixPath

from llamaops.agent.errors import refusal
from llamaops.agent.gpu import kinds
from llamaops.agent.proxmox.config import ContainerConfig
from llamaops.agent.proxmox.pve import ProxmoxFacts
from llamaops.agent.resources.containers import ConfigLines
from llamaops.agent.resources.converge import Plan
from llamaops.agent.resources.files import File
from llamaops.agent.stack.release_files import compose_file
from llamaops.agent.state.settings import Secrets
from llamaops.agent.system.files import write_text
from llamaops.config import for_agent, plans
from llamaops.config.inventory import Host, Inventory


def render(inventory: Inventory, nodes: list[Host], out: Path) -> list[Path]:
    """Write each host's files under OUT/HOST, without secrets."""
    files = {
        out / host / file.path.lstrip("/"): file
        for node in nodes
        for host, wanted in _files(inventory, node).items()
        for file in wanted
    }
    for file in files.values():
        if ".." in PurePosixPath(file.path).parts:
            raise refusal(
                file.path, f"would be written outside {out}", "Give a path with no .. in it."
            )
    for path, file in files.items():
        write_text(path, file.content, int(file.mode, 8))
    return list(files)


def _files(inventory: Inventory, node: Host) -> dict[str, list[File]]:
    if node.settings.watchdog_engine:
        return {node.name: _written_by(plans.for_guard(node, Secrets()))}
    desired, stack = for_agent.desired_stack(node), for_agent.node_settings(node)
    files = {
        node.name: [
            *_written_by(plans.for_node(node, desired, Secrets())),
            File(
                str(stack.compose_file), content=compose_file(desired.template, desired.first_image)
            ),
            File(str(stack.env_file), content=desired.profiles[desired.first_profile]),
        ]
    }
    if for_agent.builds_image(node):
        dockerfile = File(f"{stack.stack_dir}/build/Dockerfile", content=for_agent.dockerfile(node))
        files[node.name].append(dockerfile)
    if host := inventory.host_of(node):
        wanted = kinds.devices(stack.devices, on_this_host=False)
        bare = ProxmoxFacts(ContainerConfig(""), guest_running=False, devices=wanted)
        plan = plans.for_driver(host, inventory.guests_of(host)) + plans.for_passthrough(node, bare)
        files[host.name] = _written_by(plan)
    return files


def _written_by(plan: Plan) -> list[File]:
    resources = [step.resource for step in plan.steps]
    additions = [
        File(f"{lines.label}.additions", content=lines.content)
        for lines in resources
        if isinstance(lines, ConfigLines) and lines.content.strip()
    ]
    return [resource for resource in resources if isinstance(resource, File)] + additions
