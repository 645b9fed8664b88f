"""The node's side of `uninstall`. It removes what llamaops installed, and nothing else."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from ..adopt import backup
from ..errors import refusal
from ..images import build_cache, tags
from ..probe.health import Health
from ..progress import report
from ..servers.deployed import DeployedServer
from ..servers.drain import drained_for_a_stop
from ..servers.verify import always, verify
from ..stack import edits, hold, model_use, neighbours, release_files, server
from ..state import access, disk, history, lock, owned, releases, settings, store
from ..state.ownership import mark_of
from ..state.settings import AGENT, NodeSettings
from ..system import folders
from ..system.commands import ANY_STATUS, run
from ..system.files import read_text
from ..system.systemd import UNITS
from ..watchdog import logfile

BOOT_UNIT = UNITS / "llama-compose.service"
OTHER_UNITS = (
    "llama-auto-upgrade",
    "llama-auto-upgrade-probation",
    "llama-gpu-watchdog",
    "llama-agent-repair",
    "llama-compose-fallback",
    "llama-postboot-restart",
    backup.BRIDGE.stem,
)
# After a purge, this holds the operator's own files that llamaops had saved.
SAVED = Path("/var/backups/llamaops")


@dataclass(frozen=True)
class Removal:
    """What is removed. The order of `paths` lets an interrupted run be repeated."""

    units: tuple[str, ...]
    paths: tuple[str, ...]
    images: tuple[str, ...]
    keeps_stack: bool  # its unit is replaced by a plain one
    removes_stack: bool
    staying: tuple[str, ...] = ()  # after a purge, in the stack's folder and the models folder

    def __bool__(self) -> bool:
        return bool(self.units or self.paths or self.images or self.keeps_stack)


def find(given: NodeSettings, purge: bool) -> Removal:
    """List what would go. Use the inventory's settings if `node.json` is missing. Writes nothing."""
    node = _settings(given)
    if releases.PENDING.exists():
        raise refusal("", "a change is under way, or was interrupted", "Run attach, or restart.")
    if purge and server.is_hand_built():
        raise refusal("", "the server is the hand-built one again", "Leave out --purge.")
    units = [it for name in OTHER_UNITS for it in _units_that_call_the_agent(name)]
    removes_stack = purge and release_files.are_ours(node)
    keeps_stack = release_files.are_ours(node) and not purge and _calls_the_agent(BOOT_UNIT)
    if not keeps_stack and (_calls_the_agent(BOOT_UNIT) or (purge and owned.has(BOOT_UNIT))):
        units += filter(Path.exists, [BOOT_UNIT])
    is_searched = purge and not node.engine
    leaving = _containers() if removes_stack else []
    paths = _stack_files(node, leaving) if is_searched else []
    staying = _staying(node, paths) if is_searched else ()
    paths += [Path(node.metrics_file)] if node.metrics_file and settings.SETTINGS.exists() else []
    if purge:
        paths += [*logfile.files(), store.STATE]
    else:
        paths.append(disk.RESERVE)
    paths += [store.mirror(AGENT), AGENT, *settings.files()]
    images = tags.own_images() if is_searched else []
    return Removal(
        tuple(it.name for it in units),
        tuple(str(it) for it in paths if it.exists() or it.is_symlink()),
        tuple(image.id for image in images if set(image.containers) <= set(leaving)),
        keeps_stack,
        removes_stack,
        staying,
    )


def remove(given: NodeSettings, purge: bool, plain_unit: str, who: str) -> Health | None:
    """Remove it all. Return the health of a server that stays running."""
    node, purpose, health = _settings(given), f"uninstall by {who}", None
    with lock.hold("change", purpose), ExitStack() as turning_away:
        found = find(node, purge)
        if found.removes_stack:
            turning_away.enter_context(drained_for_a_stop(node))
        for unit in found.units:  # the timers come first, so that they start nothing meanwhile
            run("systemctl", "disable", "--now", "--no-reload", unit, timeout=180)
        with lock.hold("server", purpose, wait=lock.LONG_WAIT):
            if found.removes_stack:
                edits.back_up(node, releases.current())
                access.write_deployed(node)  # this backs up an edited secrets.env
                neighbours.forget(keep=())
                server.remove()
                turning_away.close()
            _replace_units(found, plain_unit)
            if found.keeps_stack and (running := server.inspect()) and running.running:
                # A reload of systemd can take the GPU.
                health = verify(DeployedServer(node), stays_in_queue=always)
            hold.remove_all(node.drain_seconds)
            history.add(history.Entry(who, "uninstall", "ok"))
            _remove_files(node, found, purge)
    folders.remove(store.RUNTIME)
    return health


def _replace_units(found: Removal, plain_unit: str) -> None:
    for unit in found.units:
        owned.remove(UNITS / unit)
    if found.keeps_stack:
        owned.write(BOOT_UNIT, plain_unit)
        server.STOPPED.unlink(missing_ok=True)
    run("systemctl", "daemon-reload")
    for unit in found.units:
        run("systemctl", "reset-failed", unit, accept=ANY_STATUS)


def _remove_files(node: NodeSettings, found: Removal, purge: bool) -> None:
    if purge and not node.engine:
        for image in tags.unused(needed=()):
            if image.id in found.images:
                image.remove()
        build_cache.prune()
    saved = (*store.STATE.glob(f"{backup.FOLDER.name}*"), store.BACKUPS) if purge else ()
    for folder in filter(Path.exists, saved):
        report("kept", f"{folder} as {folders.move_into(folder, SAVED)}")
    tops = (Path(node.stack_dir), settings.SETTINGS.parent)
    for path in map(Path, found.paths):
        folders.remove(path)
        with suppress(OSError):  # the first folder that is not empty ends this
            for parent in path.parents:
                if Path(node.models_dir) in parent.parents or any(map(parent.is_relative_to, tops)):
                    parent.rmdir()


def _settings(given: NodeSettings) -> NodeSettings:
    return store.load(settings.SETTINGS, NodeSettings) or given


def _calls_the_agent(unit: Path) -> bool:
    """Tell our units from those of a hand-built stack, which may have the same names."""
    return str(AGENT) in (read_text(unit) or "")


def _units_that_call_the_agent(name: str) -> list[Path]:
    service, timer = UNITS / f"{name}.service", UNITS / f"{name}.timer"
    return list(filter(Path.exists, (timer, service))) if _calls_the_agent(service) else []


def _containers() -> list[str]:
    """Return the short IDs of the stack's containers."""
    return [*neighbours.all_containers(), *([it.id[:12]] if (it := server.inspect()) else [])]


def _stack_files(node: NodeSettings, leaving: list[str]) -> list[Path]:
    """List our files in the stack's folder and the models folder.

    A copied file that was edited stays. So does a model that something outside the stack uses.
    """
    uses, models = model_use.Uses(node), model_use.own_models()
    uses.add_programs(but=leaving)
    used = [model for model in models if uses.include(model)]
    needed = {it for model in used for it in (*model.links, model.file.parents[1] / "refs/main")}
    tops = [Path(top).resolve() for top in (node.stack_dir, node.models_dir)]
    marks = {Path(entry.name): entry.mark for entry in owned.entries("file")}
    files = [
        path
        for path, mark in marks.items()
        if mark == mark_of(path) and any(map(path.parent.resolve().is_relative_to, tops))
    ]
    parts = [part for model in models if model not in used for part in model.parts]
    of_release = [it for it in node.release_files if releases.current() or owned.has(it)]
    return [path for path in dict.fromkeys((*of_release, *parts, *files)) if path not in needed]


def _staying(node: NodeSettings, going: list[Path]) -> tuple[str, ...]:
    gone = {path.parent.resolve() / path.name for path in going}
    tops = (Path(top).resolve() for top in (node.stack_dir, node.models_dir))
    found = {path for top in tops for path in folders.walk(top, enters=lambda _: True)}
    return folders.summary(sorted(found - gone))
