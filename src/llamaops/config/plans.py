"""The plan of each host for `deploy`. Python makes the decisions, and roles list the resources."""

from dataclasses import replace

from llamaops.agent.gpu.kinds import KINDS
from llamaops.agent.proxmox import passthrough
from llamaops.agent.proxmox.pve import ProxmoxFacts
from llamaops.agent.resources.converge import Plan
from llamaops.agent.resources.files import File
from llamaops.agent.state import settings, store
from llamaops.agent.state.change import DesiredStack
from llamaops.config import extras, for_agent, own_compose, roles
from llamaops.config.for_agent import device_paths, node_settings
from llamaops.config.inventory import Host
from llamaops.remote import program


def for_node(
    node: Host, desired: DesiredStack, kept: settings.Secrets, *, force: bool = False
) -> Plan:
    decided = (
        _synced(node, desired, force)
        | _agent(node, replace(kept, api_key=""))
        | _secrets(node, kept)
        | _upgrades(node)
        | {"profile_files": [f"{name}.env" for name in desired.profiles]}
    )
    upgrades = ["upgrades"] if node.settings.llama_auto_upgrade else []
    names = ("agent", "llama", "boot", "sync", "watchdog", *upgrades, "cleanup")
    names += node.settings.llama_extra_roles
    return roles.plan(node.folder, names, node.variables | decided)


def key_apart(node: Host, plan: Plan) -> tuple[Plan, Plan]:
    """Split a plan in two: everything else, and secrets.env, which the release transaction changes."""
    path = str(node_settings(node).secrets_file)
    key = tuple(
        it for it in plan.steps if isinstance(it.resource, File) and it.resource.path == path
    )
    return replace(plan, steps=tuple(it for it in plan.steps if it not in key)), Plan(key, {})


def with_gate(node: Host, plan: Plan, gate: settings.GateSettings | None) -> Plan:
    """Keep the current release's settings in node.json. The release transaction changes those."""
    paths = (str(settings.SETTINGS), str(store.mirror(settings.SETTINGS)))
    text = store.dumps(node_settings(node).with_gate(gate))
    steps = (
        replace(step, resource=replace(step.resource, content=text))
        if isinstance(step.resource, File) and step.resource.path in paths
        else step
        for step in plan.steps
    )
    return replace(plan, steps=tuple(steps))


def secrets_env(node: Host, plan: Plan) -> str | None:
    files = (step.resource for step in key_apart(node, plan)[1].steps)
    return next((file.content for file in files if isinstance(file, File)), None)


def for_takeover(node: Host, kept: settings.Secrets) -> Plan:
    """Plan only what a first release needs. None of it touches a hand-built stack."""
    decided = _agent(node, replace(kept, api_key="")) | _secrets(node, kept)
    return roles.plan(node.folder, ("agent", "llama"), node.variables | decided)


def for_guard(node: Host, kept: settings.Secrets) -> Plan:
    """Plan a node of another engine, which gets only the agent and the watchdog."""
    names = ("agent", "watchdog", *node.settings.llama_extra_roles)
    return roles.plan(node.folder, names, node.variables | _agent(node, kept))


def _secrets(node: Host, kept: settings.Secrets) -> dict[str, object]:
    files = [{"name": name, "text": text} for name, text in own_compose.secret_files(node).items()]
    return {"api_key": kept.api_key, "secret_files": files}


def _upgrades(node: Host) -> dict[str, object]:
    if not (schedule := node.settings.llama_auto_upgrade):
        return {"upgrades_are_off": True}
    from llamaops.agent.upgrades import record

    build_spec = for_agent.build_spec(node, for_agent.builds_image(node))
    loss = node.settings.llama_auto_upgrade_max_loss
    given = record.Settings(schedule, loss, build_spec, for_agent.hub_endpoint(node))
    return {
        "upgrades_are_off": False,
        "upgrade_settings_path": str(record.SETTINGS),
        "upgrade_settings": store.dumps(given),
    }


def _agent(node: Host, kept: settings.Secrets) -> dict[str, object]:
    return {
        "agent_path": str(settings.AGENT),
        "agent_program": program.source(),
        "agent_state": str(store.STATE),
        "agent_settings_path": str(settings.SETTINGS),
        "agent_settings": store.dumps(node_settings(node)),
        "agent_secrets_path": str(settings.SECRETS),
        "agent_secrets": store.dumps(kept),
    }


def for_sync(node: Host, desired: DesiredStack, *, force: bool) -> Plan:
    return roles.plan(node.folder, ("sync",), node.variables | _synced(node, desired, force))


def _synced(node: Host, desired: DesiredStack, force: bool) -> dict[str, object]:
    return {
        "profiles": [{"name": name, "env": env} for name, env in desired.profiles.items()],
        "extra_files": extras.read(node.folder),
        "edits": "replace" if force else "refuse",
    }


def for_driver(host: Host, guests: list[Host]) -> Plan:
    """Plan the kernel modules and device files of a host.

    With no guests, the host is the node itself.
    """
    variables: dict[str, object] = {"vmids": [node.settings.lxc_vmid for node in guests]}
    plan = Plan((), {})
    for name, kind in KINDS.items():
        nodes = (node for node in guests or [host] if node.settings.llama_gpu == name)
        if paths := tuple(dict.fromkeys(path for node in nodes for path in device_paths(node))):
            variables = kind(paths).role_variables() | variables
            plan += roles.plan(host.folder, kind.host_roles, host.variables | variables)
    own_roles = host.settings.llama_extra_roles if guests else ()
    return plan + roles.plan(host.folder, own_roles, host.variables | variables)


def for_passthrough(node: Host, facts: ProxmoxFacts) -> Plan:
    decided = {
        "devices": device_paths(node),
        "lacking": passthrough.plan(facts.config, facts.devices, facts.groups),
        "config_digest": facts.config.digest,
    }
    return roles.plan(node.folder, ("passthrough",), node.variables | decided)
