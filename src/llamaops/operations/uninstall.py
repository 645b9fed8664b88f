"""`uninstall`: list what llamaops installed on a node, ask, and remove it."""

from llamaops.agent.commands.uninstall import BOOT_UNIT, Removal, find, remove
from llamaops.agent.progress import counted
from llamaops.agent.state import store
from llamaops.config import for_agent
from llamaops.config.inventory import Host
from llamaops.config.templates import Templates
from llamaops.operations.deploy import require_healthy
from llamaops.operations.run import Run


def uninstall(run: Run, node: Host, *, purge: bool, check: bool) -> Removal:
    """Return what was removed, or with `check` what would be."""
    settings = for_agent.node_settings(node)
    plain_unit = Templates(node.folder).file("systemd/plain-compose.service.j2", node.variables)
    if not (found := run.on(node).call(find, settings, purge)):
        run.say(node, "ok", "there is nothing of llamaops to remove")
        return found
    images = [counted(len(found.images), "image")] if found.images else []
    run.say(node, "plan", "remove these:", (*found.units, *images, *found.paths))
    if found.keeps_stack:
        run.say(node, "plan", f"replace {BOOT_UNIT.name} with one that runs Compose itself")
    _say_what_stays(run, node, purge)
    if found.staying:
        run.say(node, "kept", "these are yours, or something else uses them:", found.staying)
    if check:
        return found
    what = "the server, its models and llamaops" if found.removes_stack else "llamaops"
    run.operator.require_consent(node.name, f"remove {what} from {node.name}")
    health = run.on(node).call(remove, settings, purge, plain_unit, for_agent.operator_name())
    run.say(node, "removed", what)
    if health and health.verdict.name != "busy":
        require_healthy(node, health)
        run.say(node, "verified", f"the server is {health.verdict}")
        run.say(node, "note", "nothing guards the server now")
    return found


def _say_what_stays(run: Run, node: Host, purge: bool) -> None:
    staying = []
    if not purge:
        staying.append(f"the history and backups in {store.STATE}, from which deploy can go on")
    if not node.settings.watchdog_engine:
        if not purge:
            staying.append(f"the stack in {node.settings.llama_dir}, which starts at boot")
        if for_agent.gpu(node).has_card:
            staying.append("the driver, the passthrough, and the host's unit for the device files")
        staying.append("Docker")
    if staying:
        run.say(node, "kept", "not removed:", tuple(staying))
