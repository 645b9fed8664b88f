"""The stack's files: what a release puts on disk, and how the disk and the process differ from it."""

import json
import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePath

from ..errors import Failure, refusal
from ..models import cache
from ..profile import dotenv, members
from ..profile.command import compose_command
from ..profile.types import HUB_MODEL
from ..resources.base import Outcome, diff
from ..resources.files import File
from ..state import access, owned, releases, settings, store
from ..state.releases import Image, Model, Release
from ..state.settings import NodeSettings
from ..system.files import read_text, write_text
from ..system.systemd import UNITS
from ..verdict import Cause
from . import presets, safe_text, server
from .safe_text import profile_diff

# Placeholders in the Compose template. Only the node knows how an image spells its flags.
IMAGE, COMMAND = "@IMAGE@", "@COMMAND@"
OWN_PART = "---\n# The rest is the operator's own file. Compose merges it into the part above.\n"
SECRETS_FOLDER = "secrets.d"  # for the operator's own services
_CACHE = re.compile(r"""^ +(- )?["']?LLAMA_CACHE[:=] *["']?/models(?=["']?$)""", re.MULTILINE)
# A router offers every model in its cache, so a profile with MODELS gets a cache that has none.
_WITHIN_MODELS = f"/{cache.SERVERS_CACHE}${{MODELS:+/none}}"
MAX_EXTRA_BYTES = 5 * 2**20


def compose_file(template: str, image: Image) -> str:
    def command(match: re.Match[str]) -> str:
        return "\n".join(match[1] + line for line in compose_command(image.dialect))

    with_image = template.replace(IMAGE, json.dumps(image.tag))
    with_image = _CACHE.sub(rf"\g<0>{_WITHIN_MODELS}", with_image, count=1)
    return re.sub(rf"^( *){COMMAND}$", command, with_image, flags=re.MULTILINE)


def template_of(compose: str, release: Release) -> str | None:
    """Reverse `compose_file`. Return None if the image or the command line has been edited."""
    command = re.search(r"\$\{MODEL_FLAG\} .*(\n +\$\{.*)*", release.compose)
    template = compose.replace(command[0], COMMAND) if command else compose
    template = template.replace(json.dumps(release.image.tag), IMAGE)
    template = re.sub(r"(?<=/models)[\w/-]*\$\{MODELS:\+[\w/-]+\}", "", template)
    whole = IMAGE in template and re.search(rf"^( *){COMMAND}\n(?!\1)", template, re.MULTILINE)
    return template if whole else None


def write(node: NodeSettings, release: Release, secrets_env: str | None = None) -> None:
    _write_files(node, release, access.deployed(node) if secrets_env is None else secrets_env)
    select_models(node, release)


def write_back(node: NodeSettings, release: Release) -> None:
    """Write a release that has run before. The models' disk may be full, and has no reserve."""
    _write_files(node, release, access.deployed(node))
    write_settings(release)
    with suppress(OSError):
        select_models(node, release)


def write_settings(release: Release) -> None:
    """Give the node the settings of its current release. If that fails, the next deploy does it."""
    node = store.load(settings.SETTINGS, NodeSettings)
    if node and release.settings not in (None, node.gate):
        with suppress(OSError):
            for path in (settings.SETTINGS, store.mirror(settings.SETTINGS)):
                owned.write(path, store.dumps(node.with_gate(release.settings)))


def _write_files(node: NodeSettings, release: Release, secrets_env: str) -> None:
    """A link, as from .env into configs/, is replaced and not followed."""
    access.write(node, secrets_env)
    for path, text in ((node.compose_file, release.compose), (node.env_file, release.env_file)):
        if path.is_symlink() or read_text(path) != text:
            owned.add_file(path, text)
            write_text(path, text, follow_link=False)


def select_models(node: NodeSettings, release: Release) -> None:
    """Prepare the models folder, so that an offline server loads exactly this release's files."""
    for model in _named_on_the_hub(node, release):
        cache.select(Path(node.models_dir), model)
    presets.write(node, release)
    with suppress(OSError):
        _prepare_configs(node, release)


def add_models(node: NodeSettings, release: Release) -> None:
    """Do that part of `select_models` which cannot disturb a running server."""
    for model in _named_on_the_hub(node, release):
        if not cache.servers_ref(Path(node.models_dir), model.name).exists():
            cache.select(Path(node.models_dir), model)
    presets.write(node, release)


def _named_on_the_hub(node: NodeSettings, release: Release) -> list[Model]:
    """List the models that the server looks up in its cache. A router gets paths."""
    folder, name = Path(node.models_dir), release.values.get("MODEL", "")
    own = (release.model or cache.find(folder, name)) if HUB_MODEL.fullmatch(name) else None
    return list(filter(None, (own, cache.find_draft(folder, release.values))))


def _prepare_configs(node: NodeSettings, release: Release) -> None:
    """Let each profile in configs/ find the models that are here, so that a switch by hand works."""
    for path in Path(node.stack_dir).glob("configs/*.env"):
        other = Release("", read_text(path) or "", "", "", release.image)
        if other.values.get("MODEL") != release.values["MODEL"] or not members.names(other.values):
            add_models(node, other)


def refresh_configs() -> None:
    """Do that for profiles that have just been copied to configs/."""
    if release := releases.current():
        _prepare_configs(settings.installed(), release)


def write_config(node: NodeSettings, release: Release) -> None:
    """Update the running profile's copy in configs/, so that it can be copied back by hand."""
    path = f"{node.stack_dir}/configs/{release.profile}.env"
    config = File(path, content=release.env, edits="refuse")
    with suppress(Failure, OSError):  # a hand edit there is left for `sync`
        if (actual := config.actual()) != config.expected():
            config.fix(actual)


def are_ours(node: NodeSettings) -> bool:
    """Return whether the stack on disk is one of llamaops's. Either record may have been lost."""
    return bool(releases.current()) or owned.has(node.compose_file)


def lost_releases(node: NodeSettings) -> Cause | None:
    """Say so if llamaops has put a stack here, and the record of its releases has gone since."""
    is_changing = releases.PENDING.exists() or server.is_hand_built()
    if releases.current() or is_changing or not node.compose_file.exists() or not are_ours(node):
        return None
    fix = "Run deploy, which starts again from the inventory."
    return Cause(f"no release in {releases.RELEASES} can be read, so nothing can be restored", fix)


def refuse_if_foreign(node: NodeSettings) -> None:
    """Refuse a first deploy if a stack that is not ours is already there."""
    if releases.current():
        return
    if server.is_hand_built():
        folders = f"{store.STATE} and {settings.SETTINGS.parent}"
        hint = f"Run adopt. If you have removed that stack, remove {folders} too."
        raise refusal("", "this node's server is a hand-built stack", hint)
    signs = [*Path(node.stack_dir).glob("*compose*.y*ml"), node.env_file, node.secrets_file]
    signs += UNITS.glob("llama-*.*")
    found = [str(it) for it in sorted(signs) if os.path.lexists(it) and not owned.has(it)]
    if server.inspect() and not are_ours(node):
        found.append(f"the Docker container {server.CONTAINER}")
    if found:
        cause = "there is a stack here that llamaops did not put there; it is untouched"
        raise refusal("", cause, "Run adopt to take it over, or choose another llama_dir.", found)


def refuse_if_moved(before: NodeSettings, now: NodeSettings) -> None:
    for key, old, new in (
        ("llama_dir", before.stack_dir, now.stack_dir),
        ("llama_models_dir", before.models_dir, now.models_dir),
    ):
        if Path(old).resolve() != Path(new).resolve():
            hint = f"Set it back, or move the folder and leave a link at {old}, which the kept releases use."
            raise refusal("", f"{key} is {new}, but the node has it at {old}", hint)


def is_extra(path: PurePath) -> bool:
    """Return whether a file in the stack's folder is one of the operator's own, which `sync` copies."""
    *folders, name = path.parts
    ours = str(path) == "compose.yaml" or folders[:1] in (
        ["configs"],
        ["models"],
        ["slots"],
        [SECRETS_FOLDER],
    )
    private = (
        name.startswith((".env", "secrets.env"))
        or name.endswith((".log", ".bak", ".gguf"))
        or re.fullmatch(r"\..+\.tmp\.\d+", name)  # left by a write that was killed
        or {".git", "build"} & set(folders)
    )
    return not ours and not private


def compose_diff(before: str, after: str, release: Release) -> list[str]:
    return safe_text.compose_diff(before, after, ours=release.compose.partition(OWN_PART)[0])


def differences(
    node: NodeSettings, release: Release, secrets_env: str | None = None
) -> list[Outcome]:
    """Return what starting this release would change."""
    key = access.deployed_key(node) if secrets_env is None else access.key_in(secrets_env)
    compose, env = (read_text(path) or "" for path in (node.compose_file, node.env_file))
    env_changes = (
        [] if dotenv.values(env) == release.values else profile_diff(env, release.env_file)
    )
    outcomes = [
        Outcome(
            str(node.compose_file),
            tuple(compose_diff(compose, release.compose, release)),
            new=not compose,
        ),
        Outcome(str(node.env_file), tuple(env_changes), new=not env),
    ]
    if members.names(release.values):
        path = presets.path_of(node, release.values)
        before, after = read_text(path) or "", presets.text_of(node, release)
        lines = diff(before, after) if after else ["is written once its models are here"]
        outcomes.append(Outcome(str(path), tuple(lines), new=not before))
    container = server.inspect()
    if container and container.running:
        reason = mismatch(container, release, key)
    else:
        reason = None if server.was_stopped(container) else "it is not running"
    if reason and not any(outcome.differences for outcome in outcomes):
        outcomes.append(Outcome(server.CONTAINER, (reason,)))
    return outcomes


def mismatch(container: server.Container, release: Release, key: str) -> str | None:
    """Say how a container differs from a release, if it does."""
    if container.image != release.image.id:
        return "it runs another image"
    if container.args != release.args:
        shown = partial(safe_text.words, known=release.args)
        changed = diff("\n".join(container.args), "\n".join(release.args), shown)
        return f"its arguments are not those of {release.profile}: {', '.join(changed[:6])}"
    if (running := container.env.get("LLAMA_API_KEY", "")) != key:
        if not key:
            return "it has an API key, which will be removed: anyone can then use the server"
        return f"it was started with {'another' if running else 'no'} API key"
    if others := [
        name for name, value in release.values.items() if container.env.get(name, "") != value
    ]:
        return f"it was started with another {', '.join(others)}"
    return None
