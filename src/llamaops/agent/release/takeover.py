"""What taking over a hand-built stack would do, or why it is refused. Writes nothing."""

from pathlib import Path

from ..adopt import backup, comparison, convert, convert_profiles, definition, discover
from ..errors import refusal
from ..profile import dotenv, members
from ..resources.base import Outcome, diff
from ..stack import project, server
from ..stack.other_restarters import describe_stopping
from ..state import lock, releases, settings, store
from ..state.change import Change
from ..state.releases import Release
from ..state.settings import NodeSettings
from ..system.files import read_text
from .candidate import candidate_for
from .plan import ReleasePlan, describe_start


def plan_takeover(
    node: NodeSettings, change: Change, container: str, secret_files: dict[str, str]
) -> ReleasePlan | None:
    """Plan the takeover of a hand-built stack. Return None if it has been taken over already."""
    store.load(settings.SETTINGS, NodeSettings)  # this refuses a node of a newer llamaops
    if releases.current():
        return None
    saved = backup.load()
    if not saved and not server.named(container) and not any(Path(node.stack_dir).glob("*ompose*")):
        return None  # the node has been rebuilt
    if (
        saved
        and server.is_hand_built()
        and not releases.PENDING.exists()
        and not discover.running_servers()
    ):
        raise refusal("", "the hand-built stack is not running", "Run start, and then deploy.")
    stack = saved.stack if saved and releases.PENDING.exists() else discover.find(container)
    if saved and saved.given_back and not change.request.force:
        cause = "this node was rolled back to its hand-built stack"
        raise refusal("", cause, "To take it over again, pass --force.")
    _refuse_if_in_the_way(node, stack, first=saved is None)
    release = candidate_for(node, change)
    replaced = ", ".join(stack.compose_files) or stack.container
    steps: tuple[str, ...] = (
        "save its files, units and image as release 0, which a rollback can restore",
        *describe_stopping(list(map(str, stack.restarters()))),
        f"replace {replaced} with {node.compose_file.name}",
        *describe_start(release),
    )
    outcomes = [
        Outcome(
            "the hand-built stack",
            ("is replaced by release 1",),
            f"take over the hand-built stack in {stack.folder}",
        ),
        Outcome(str(node.env_file), tuple(diff(_profile_keys(node), release.env))),
    ]
    if not releases.PENDING.exists():
        outcomes.append(Outcome("the server's arguments", tuple(_server_diff(stack, release))))
        resolved = project.of_release(node, release, change.secrets_env or "", secret_files)
        changes = comparison.differences(definition.read(stack), resolved, stack.container)
        outcomes += [Outcome(f"the service {name}", tuple(it)) for name, it in changes.items()]
        steps += _losses(changes)
    return ReleasePlan(outcomes, release.profile, [], None, lock.holder("change"), steps=steps)


def _losses(changes: dict[str, list[str]]) -> tuple[str, ...]:
    """Name each setting that goes or changes, so that the plan shows it even without --diff."""
    steps = []
    for name, lines in changes.items():
        gone = dict.fromkeys(line[2:].partition(":")[0] for line in lines if line.startswith("- "))
        steps += [f"change {', '.join(gone)} of {name}; --diff shows how"] if gone else []
        steps += [f"the service {name} {line}" for line in lines if line[0] not in "+-"]
    return tuple(steps)


def _refuse_if_in_the_way(node: NodeSettings, stack: discover.Stack, *, first: bool) -> None:
    if Path(stack.folder).resolve() != Path(node.stack_dir).resolve():
        raise refusal(
            "",
            f"llama_dir is {node.stack_dir}, but the stack is in {stack.folder}",
            "Run adopt again.",
        )
    if first and node.compose_file.exists() and str(node.compose_file) not in stack.compose_files:
        raise refusal(
            str(node.compose_file),
            "belongs to another project, and would be replaced",
            "Move it away.",
        )
    if first and stack.container != server.CONTAINER and server.named(server.CONTAINER):
        cause = f"another container has the name {server.CONTAINER}, which llamaops needs"
        raise refusal("", cause, "Rename or remove that container.")
    if first and node.secrets_file.exists():
        raise refusal(
            str(node.secrets_file), "has the same name as a file that llamaops writes", "Rename it."
        )


def _server_diff(stack: discover.Stack, release: Release) -> list[str]:
    """Compare the running server, as a profile would give it, with the release."""
    found = convert.convert(stack)
    running = found.profiles[found.active].values
    models = {name: found.profiles[name].values for name in members.names(running)}
    before = comparison.server_lines(running, models)
    values = dotenv.values(release.env)
    changed = diff(before, comparison.server_lines(values, members.of(values)))
    return [*changed, *(f"- {flag}" for flag in found.muted)]


def _profile_keys(node: NodeSettings) -> str:
    """Return the hand-built `.env` for a diff, with the values hidden that may be secrets."""
    values = dotenv.values(read_text(node.env_file) or "")
    return "".join(f"{key}={convert_profiles.shown(key, value)}\n" for key, value in values.items())
