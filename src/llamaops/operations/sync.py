"""`sync` and `sync --pull`. Neither side's edit is overwritten without --force."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from llamaops.agent.commands import sync as node_side
from llamaops.agent.commands.sync import NodeFile, NodeFiles
from llamaops.agent.errors import Problem, refusal, refuse_if_any
from llamaops.agent.profile import dotenv, ids, members, reader
from llamaops.agent.resources.base import Outcome, diff
from llamaops.agent.stack import release_files, safe_text
from llamaops.agent.stack.release_files import OWN_PART
from llamaops.agent.state import settings, store
from llamaops.agent.state.change import DesiredStack
from llamaops.agent.system.files import read_text, write_text
from llamaops.config import extras, files, for_agent, own_compose, plans, profiles, served
from llamaops.config.files import shown
from llamaops.config.inventory import Host
from llamaops.operations import converge
from llamaops.operations.run import Run

COMPOSE_FILE = "compose.yaml"


@dataclass(frozen=True)
class Update:
    """A file of the operator's folder, and what the node's edit makes of it."""

    file: Path
    text: str
    source: NodeFile
    conflict: bool  # it was edited here too

    @property
    def outcome(self) -> Outcome:
        before = read_text(self.file)
        if self.file.suffix in (".yaml", ".yml", ".j2"):
            lines = safe_text.compose_diff(before or "", self.text, ours="")
        else:
            lines = diff(before or "", self.text) if "\0" not in self.text else []
        return Outcome(shown(self.file), tuple(lines or ["differs"]), new=before is None)


def push(run: Run, node: Host, *, force: bool, check: bool) -> list[Outcome]:
    plan = plans.for_sync(node, for_agent.desired_stack(node), force=force)
    run.on(node).call(settings.installed)
    if skipped := extras.skipped(node.folder):
        text = f"these are never copied. Use scp to put a model in {node.settings.llama_models_dir}"
        run.say(node, "skipped", text, tuple(skipped[:10]))
    if check:
        return converge.check(run, node, plan)
    outcomes = converge.converge(run, node, plan, "sync")
    run.on(node).call(release_files.refresh_configs)
    return outcomes


def pull(run: Run, node: Host, included: list[str], *, force: bool, check: bool) -> list[Outcome]:
    desired = for_agent.desired_stack(node, _unless_a_deleted_profile(node))
    names = [it.removeprefix(f"{node.settings.llama_dir}/").removeprefix("./") for it in included]
    synced = [extra.path for extra in extras.read(node.folder)]
    held = run.on(node).call(
        node_side.node_files, desired, synced, [it for it in names if it != COMPOSE_FILE]
    )
    if held.others:
        text = "llamaops did not put these there. To pull one, add --include PATH"
        run.say(node, "skipped", text, held.others)
    updates = [
        *_profile_updates(node, desired, held),
        *_extra_updates(node, held),
        *_template_update(node, desired, held, names),
        *_served_update(run, node, desired, held),
    ]
    hint = "Merge them by hand, or take the node's with --force, which keeps yours as .bak."
    refuse_if_any(
        Problem(
            shown(update.file),
            f"was edited here, and on {node.name} too",
            hint,
            update.outcome.differences,
        )
        for update in updates
        if update.conflict and not force
    )
    outcomes = [update.outcome for update in updates]
    if not check:
        for update, outcome in zip(updates, outcomes, strict=True):
            _write(update)
            run.say(node, "pulled", outcome.label, () if outcome.new else outcome.differences)
        run.on(node).call(
            node_side.acknowledge, [c for c in (*held.configs, *held.extras) if c.text != c.base]
        )
    return outcomes


def _unless_a_deleted_profile(node: Host) -> for_agent.Warn:
    """Refuse each mistake but for a missing profile in the record, which a pull replaces."""

    def refuse(problem: Problem) -> None:
        if not problem.place.startswith(shown(served.path(node))):
            refuse_if_any([problem])

    return refuse


def _served_update(run: Run, node: Host, desired: DesiredStack, held: NodeFiles) -> list[Update]:
    if not held.served or not served.difference(desired, held.served):
        return []
    if not held.served.is_portable:
        text = f"{held.served.image} is in no registry, so a rebuilt node needs a copy of it"
        run.say(node, "note", text)
    text = served.text(node, held.served)
    return [Update(served.path(node), text, NodeFile("", text, None), conflict=False)]


def _write(update: Update) -> None:
    before = read_text(update.file)
    if before is not None and (update.conflict or update.file.suffix == ".j2"):
        write_text(update.file.with_name(f"{update.file.name}.{store.digest(before)}.bak"), before)
    write_text(update.file, update.text, update.source.mode)


def _compare(
    copy: NodeFile, ours: str | None, same: Callable[[str, str], bool]
) -> tuple[bool, bool]:
    """Return whether the node has an edit that this folder lacks, and whether this folder has one too."""

    def is_base(text: str) -> bool:
        return copy.base is not None and same(text, copy.base)

    if is_base(copy.text) or (ours is not None and same(copy.text, ours)):
        return False, False
    return True, ours is not None and not is_base(ours)


def _profile_updates(node: Host, desired: DesiredStack, held: NodeFiles) -> list[Update]:
    """Turn the node's edits into profile updates.

    An edit of `.env` goes to the profile that it came from.
    """
    updates: dict[str, Update] = {}
    for copy in filter(None, (*held.configs, held.env)):
        name = Path(copy.path).stem
        edited, conflict = _compare(copy, desired.profiles.get(name), reader.same)
        is_lost = name not in desired.profiles and held.served and name == held.served.profile
        if not edited and not is_lost:
            continue
        place = f"{node.name}: {'.env' if copy is held.env else copy.path}"
        if name in updates and not reader.same(updates[name].source.text, copy.text):
            raise refusal(
                place, f"and {copy.path} were edited differently", "Make them agree on the node."
            )
        _refuse_edited_members(copy, desired.profiles.get(name, ""), place)
        _refuse_edited_name(node, copy, place)
        source = node.folder.profiles().get(name)
        text = profiles.with_values(
            files.read_text(source, profiles.LIMIT_KIB) if source else "",
            reader.read(copy.text, place),
            for_agent.profile_defaults(node),
        )
        updates[name] = Update(node.folder.inventory / f"profiles/{name}.env", text, copy, conflict)
    return list(updates.values())


def _refuse_edited_members(copy: NodeFile, in_folder: str, place: str) -> None:
    edited, *known = (
        members.of(dotenv.values(it)) for it in (copy.text, copy.base or "", in_folder)
    )
    if edited and edited not in known:
        hint = "Make that edit in the model's own profile, and run deploy --force."
        raise refusal(place, "has an edit to its MEMBER_ keys, which cannot be pulled", hint)


def _refuse_edited_name(node: Host, copy: NodeFile, place: str) -> None:
    name, edited = node.settings.llama_model_name, dotenv.values(copy.text)
    is_one_chat_model = not members.names(edited) and ids.kind_of(edited) == "chat"
    known = (name, dotenv.values(copy.base or copy.text).get("ALIAS"))
    if name and is_one_chat_model and edited.get("ALIAS") not in known:
        hint = "Set llama_model_name to that name, or undo the edit."
        raise refusal(place, "has an edit to ALIAS, which llama_model_name would replace", hint)


def _extra_updates(node: Host, held: NodeFiles) -> list[Update]:
    updates = []
    for copy in held.extras:
        if Path(copy.path).is_absolute() or ".." in Path(copy.path).parts:
            raise refusal(
                node.name, f"names a file outside its stack: {copy.path}", "Look at the node."
            )
        file = extras.home(node.folder) / copy.path
        edited, conflict = _compare(copy, read_text(file), str.__eq__)
        if edited or not file.exists():  # only a file that was asked for can be missing here
            updates.append(Update(file, copy.text, copy, conflict))
    return updates


def _template_update(
    node: Host, desired: DesiredStack, held: NodeFiles, included: list[str]
) -> list[Update]:
    """Turn an edited compose.yaml into the operator's own Compose file, template, or both."""
    if not held.compose or not held.release:
        return []
    template = release_files.template_of(held.compose.text, held.release)
    if template is None:
        hint = (
            "Undo that part on the node: flags go in EXTRA_ARGS, and `upgrade` changes the image."
        )
        raise refusal(
            f"{node.name}: {held.compose.path}", "its command or its image was edited", hint
        )
    if COMPOSE_FILE not in included:
        _refuse_secrets(node, template, known=f"{held.compose.base}\n{desired.template}")
    texts = (template, held.compose.base or "", desired.template)
    ours, theirs = zip(*(text.partition(OWN_PART)[::2] for text in texts), strict=True)
    updates = []
    for (edited, base, in_folder), file, text in (
        (ours, _template_file(node), _as_jinja(ours[0])),
        (theirs, own_compose.path(node), theirs[0]),
    ):
        if edited not in (base, in_folder):
            updates.append(Update(file, text, held.compose, conflict=in_folder != base))
    return updates


def _refuse_secrets(node: Host, edited: str, known: str) -> None:
    doubtful = safe_text.doubtful_lines(edited).items()
    if lines := [shown_line for line, shown_line in doubtful if line not in known.splitlines()]:
        hint = (
            f"Put a secret in {shown(own_compose.secrets_folder(node))}, which git ignores. "
            f"If these lines hold none, add --include {COMPOSE_FILE}."
        )
        raise refusal(
            f"{node.name}: {COMPOSE_FILE}", "has an edit that could hold a secret", hint, lines
        )


def _as_jinja(template: str) -> str:
    source = re.sub(r"\{[{%#]", lambda opening: f"{{{{ {opening[0]!r} }}}}", template)
    return source.replace(release_files.IMAGE, "{{ image }}").replace(
        release_files.COMMAND, "{{ command }}"
    )


def _template_file(node: Host) -> Path:
    own = [
        file
        for root in node.folder.search("templates")[:2]
        if (file := root / for_agent.COMPOSE).is_file()
    ]
    default = node.folder.root / "templates" / for_agent.COMPOSE
    return next((file for file in own if file.is_relative_to(node.folder.root)), default)
