"""Release 0: the hand-built stack, saved before a takeover so that it can be put back."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path

from ..clock import polling
from ..gpu.kinds import gpu_of
from ..images import images
from ..models.cache import SERVERS_CACHE
from ..profile.recognise import kind_of
from ..progress import report
from ..stack import neighbours, other_restarters, server
from ..state import access, lock, owned, releases, store
from ..state.settings import AGENT, NodeSettings
from ..system import files, folders
from ..system.commands import ANY_STATUS, run
from ..system.files import read_text, write_text
from ..system.systemd import UNITS, unit_state, unit_states
from . import definition, discover
from .discover import OUR_UNITS, Stack

FOLDER = store.STATE / "release-0"
MANIFEST = FOLDER / "manifest.json"
PLAIN_AS_COMPOSE = FOLDER / "compose.json"  # in case the kept container is pruned
ORIGINAL_IMAGE = "llamaops-hand-built:original"
SERVER_IMAGE = (
    "llamaops-hand-built:server"  # the original image, with llama-server as its entry point
)
# During a takeover, neither the old units nor ours are enabled. This one then covers a reboot.
BRIDGE = UNITS / "llamaops-takeover.service"
BRIDGE_TEXT = f"""\
[Unit]
Description=Start or recover llama-server during a takeover
ConditionPathExists=!{UNITS}/multi-user.target.wants/llama-compose.service
Wants=docker.service
After=docker.service network.target

[Service]
Type=oneshot
ExecStart={AGENT} boot

[Install]
WantedBy=multi-user.target
"""
MAX_FILE_BYTES = 5 * 2**20
UNIT_TIMEOUT = 60  # seconds
CRON_COMMENT = "# stopped by llamaops: "


@dataclass(frozen=True)
class Unit:
    name: str
    enabled: bool
    resumes: bool  # whether a rollback starts it. A one-shot restart at boot is not run again.


@dataclass(frozen=True)
class Saved:
    stack: Stack
    model: str
    units: tuple[Unit, ...]
    crons: tuple[str, ...]
    given_back: bool = False  # a rollback has restored it


def load() -> Saved | None:
    return store.load(MANIFEST, Saved)


def save(container: str, models_dir: str, model: str, purpose: str) -> None:
    """Save the running hand-built stack as release 0, without changing it."""
    with lock.hold("change", purpose):
        stack = discover.find(container)
        store.STATE.mkdir(mode=0o700, exist_ok=True)
        _set_aside(FOLDER)
        restarters = stack.restarters()
        for path in (*_files_of(stack, Path(models_dir)), *restarters):
            folders.copy(path, _copy_of(path))
        for config in Path(stack.folder).glob("configs/*.env"):  # saved, so they may be replaced
            store.remember_written(config, text := read_text(config) or "")
            owned.add_file(config, text)
        if stack.is_plain:
            write_text(PLAIN_AS_COMPOSE, json.dumps(definition.read(stack).document), 0o600)
        _keep_image(stack)
        units = tuple(_unit(path) for path in restarters if path.parent == UNITS)
        crons = tuple(str(path) for path in restarters if path.parent != UNITS)
        files.sync_all()
        store.save(
            MANIFEST, Saved(replace(stack, env={}, exported={}), model, units, crons), mirrored=True
        )
        _mark_as_serving(stack)
        report("kept", f"the hand-built files, units and image as release 0, in {FOLDER}")


def stop_restarters(saved: Saved) -> None:
    """Disable the units and cron lines that start the stack. Timers go first, as they start units."""
    write_text(BRIDGE, BRIDGE_TEXT)
    run("systemctl", "enable", BRIDGE.name)
    for unit in sorted(saved.units, key=lambda unit: not unit.name.endswith(".timer")):
        run("systemctl", "disable", "--now", "--", unit.name, timeout=180)
        if unit.name in OUR_UNITS:  # it is saved, so ours may replace it
            owned.add_file(UNITS / unit.name, read_text(_copy_of(UNITS / unit.name)) or "")
    for cron in map(Path, saved.crons):
        lines = (read_text(cron) or "").splitlines(keepends=True)
        quiet = (
            CRON_COMMENT + line
            if other_restarters.starts_or_restarts(line, saved.stack.names)
            else line
            for line in lines
        )
        _write_like(cron, "".join(quiet))
    names = (*(unit.name for unit in saved.units), *saved.crons)
    report(
        "stopped", f"what started or restarted the old server ({len(names)} units and cron files)"
    )


def remove_stack(saved: Saved, node: NodeSettings) -> None:
    """Remove the hand-built container, its Compose files and its `.env`, which may be a link.

    A plain container has no file to be made from again, so it is only stopped and renamed.
    """
    name = saved.stack.container
    if not saved.stack.is_plain:
        run("docker", "rm", "--force", name, timeout=120, accept=ANY_STATUS)
    elif not server.named(_kept_name(name)) and server.named(name):
        run("docker", "update", "--restart=no", name)
        run("docker", "stop", "-t", "0", name, timeout=120)
        run("docker", "rename", name, _kept_name(name))
    for path in (*map(Path, saved.stack.compose_files), node.env_file):
        path.unlink(missing_ok=True)
    server.HAND_BUILT_RECORD.unlink(missing_ok=True)


def restore_stack(saved: Saved, node: NodeSettings) -> None:
    stack = saved.stack
    _mark_as_serving(stack)
    neighbours.forget(keep=stack.neighbours)
    for path in (node.compose_file, node.env_file, *map(Path, stack.compose_files)):
        path.unlink(missing_ok=True)
        owned.forget("file", path)
        if os.path.lexists(_copy_of(path)):
            folders.copy(_copy_of(path), path)
    if node.env_file.is_symlink():  # restore the file that the link points to
        _restore_configs(stack)
    if "@" not in stack.image_name and not stack.image_name.startswith("sha256:"):
        run("docker", "tag", ORIGINAL_IMAGE, stack.image_name)
    start(saved)


def start(saved: Saved) -> None:
    """Start the hand-built stack from its files as they are."""
    stack, up = saved.stack, ("up", "--detach", "--no-build", "--pull=never", "--no-deps")
    if stack.is_plain:
        _start_plain(stack, up)
        return
    run(*stack.compose(), *up, stack.service, timeout=300)
    if stack.neighbours:
        ran = run(*stack.compose(), *up, *stack.neighbours, timeout=300, accept=ANY_STATUS)
        if ran.status:
            report("warning", "its other services did not start", ran.tail())


def _start_plain(stack: Stack, up: tuple[str, ...]) -> None:
    if server.named(kept := _kept_name(stack.container)):
        run("docker", "rename", kept, stack.container)
    if server.named(stack.container):
        run("docker", "update", f"--restart={stack.restart_policy}", stack.container)
        run("docker", "start", stack.container, timeout=300)
    else:
        run("docker", "compose", "--file", PLAIN_AS_COMPOSE, *up, timeout=300)


def _kept_name(container: str) -> str:
    return f"{container}-release-0"


def restore_units(saved: Saved, node: NodeSettings) -> None:
    """Restore the hand-built profiles, units and cron lines, and remove the units of llamaops."""
    _restore_configs(saved.stack)
    owned.remove(node.secrets_file)
    servers_cache = folders.walk(Path(node.models_dir, SERVERS_CACHE), enters=lambda _: True)
    for path in filter(owned.is_untouched, servers_cache):
        owned.remove(path)
    access.delete()
    run("systemctl", "disable", "--no-reload", "--now", OUR_UNITS[0], accept=ANY_STATUS)
    for name in OUR_UNITS:  # without --now, which would stop the server too
        run("systemctl", "disable", "--no-reload", name, accept=ANY_STATUS)
        if owned.has(UNITS / name):
            owned.remove(UNITS / name)
    for unit in saved.units:
        folders.copy(_copy_of(UNITS / unit.name), UNITS / unit.name)
    for cron in map(Path, saved.crons):
        _write_like(cron, (read_text(cron) or "").replace(CRON_COMMENT, ""))
    remove_bridge()
    run("systemctl", "daemon-reload")
    for unit in saved.units:
        if unit.enabled:
            run("systemctl", "enable", "--", unit.name)
        if unit.resumes:
            run("systemctl", "start", "--no-block", "--", unit.name)
    _await_units(saved)
    container = server.inspect()
    if not container or not container.running:  # a unit can take the stack down as it starts
        start(saved)
    elif gpu_of(node).loss_in(container.id):  # the reload has taken the GPU from it
        run("docker", "restart", saved.stack.container, timeout=120)


def _await_units(saved: Saved) -> None:
    """Wait until no unit is starting or stopping. A unit bound to a missing device does both."""
    names, calm = [unit.name for unit in saved.units if unit.resumes], 0
    for _ in polling(UNIT_TIMEOUT, 0.3):
        states = unit_states(names).values()
        calm = 0 if any(it.active in ("activating", "deactivating") for it in states) else calm + 1
        if calm == 2:
            return


def remove_bridge() -> None:
    for path in (UNITS / "multi-user.target.wants" / BRIDGE.name, BRIDGE):
        path.unlink(missing_ok=True)


def retire_releases(saved: Saved) -> None:
    """Commit a rollback to release 0. The node is then as it was before the takeover."""
    store.save(MANIFEST, replace(saved, given_back=True), mirrored=True)
    _set_aside(releases.RELEASES)


def _files_of(stack: Stack, models: Path) -> list[Path]:
    def is_the_operators(folder: Path) -> bool:
        bulky = folder == models or folder.name in (".git", "build") or (folder / ".git").exists()
        return not bulky

    found = [*map(Path, stack.compose_files), Path(stack.env_file)]
    found += folders.walk(Path(stack.folder), enters=is_the_operators)
    ordinary = (path for path in found if path.is_symlink() or path.is_file())
    return [path for path in ordinary if path.lstat().st_size <= MAX_FILE_BYTES]


def _restore_configs(stack: Stack) -> None:
    configs = Path(stack.folder, "configs")
    for path in configs.glob("*.env"):
        if owned.has(path) or _copy_of(path).exists():
            owned.remove(path)
    for copy in _copy_of(configs).glob("*.env"):
        folders.copy(copy, configs / copy.name)


def _keep_image(stack: Stack) -> None:
    run("docker", "tag", stack.image_id, ORIGINAL_IMAGE)
    config = (images.describe(stack.image_id) or {})["Config"]
    if config.get("Entrypoint") == [stack.program]:
        run("docker", "tag", stack.image_id, SERVER_IMAGE)
        return
    made = run("docker", "create", "--entrypoint", stack.program, stack.image_id).out.strip()
    changes = (f"--change=ENTRYPOINT {json.dumps([stack.program])}", "--change=CMD []")
    run("docker", "commit", *changes, made, SERVER_IMAGE, timeout=600)
    run("docker", "rm", made)


def _unit(path: Path) -> Unit:
    state = unit_state(path.name)
    once = state.sub == "exited" and other_restarters.restarts(path)
    return Unit(path.name, state.enabled, resumes=state.active == "active" and not once)


def _mark_as_serving(stack: Stack) -> None:
    env = {"HOST": stack.host, "PORT": stack.port, "LLAMA_API_KEY": stack.api_key}
    store.save(
        server.HAND_BUILT_RECORD,
        server.HandBuiltServer(
            stack.container,
            env | {"PROFILE": "hand-built", "KIND": kind_of(stack.recognised.values)},
        ),
    )


def _copy_of(path: Path) -> Path:
    return FOLDER / "files" / path.relative_to("/")


def _write_like(path: Path, text: str) -> None:
    """Rewrite a cron file with its owner and mode. cron ignores the file if those change."""
    if path.exists():
        files.rewrite(path, text)


def _set_aside(folder: Path) -> None:
    if folder.exists():
        earlier = len(list(folder.parent.glob(f"{folder.name}.earlier-*")))
        folder.rename(f"{folder}.earlier-{earlier + 1}")
