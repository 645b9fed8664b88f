"""Asking the node to change its server, and following the change."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from llamaops.agent.errors import Exit, Failure, Problem, refusal
from llamaops.agent.release import runner
from llamaops.agent.release.result import ChangeResult
from llamaops.agent.state.change import Change, Request
from llamaops.agent.state.releases import Image
from llamaops.agent.upgrades import newest
from llamaops.config import for_agent, profiles, values
from llamaops.config.inventory import Host
from llamaops.operations import upload
from llamaops.operations.run import Run
from llamaops.remote import program

REJOIN = "Follow it with `attach`, or end it with `cancel`."


def perform(run: Run, node: Host, request: Request) -> ChangeResult:
    return launch(run, node, _change(run, node, request))


def run_preflight(run: Run, node: Host, request: Request) -> None:
    """Run only the preflight: download, build and check, and leave the server as it is."""
    if request.action in ("switch-profile", "upgrade", "rebuild"):
        change = _change(run, node, replace(request, preflight_only=True))
        run.on(node).call(runner.launch, change, program.source())
    else:
        run.on(node)


def launch(run: Run, node: Host, change: Change) -> ChangeResult:
    """Run a change. If a damaged file from this machine fails it, send that and try again."""
    agent = run.on(node)
    with _detachable(node):
        try:
            return agent.call(runner.launch, change, program.source())
        except Failure as failure:
            if not upload.send_damaged_again(run, node, failure):
                raise
        return agent.call(runner.launch, change, program.source())


def attach(run: Run, node: Host) -> ChangeResult | None:
    agent = run.on(node)
    with _detachable(node):
        return agent.call(runner.attach)


def cancel(run: Run, node: Host) -> str:
    """Cancel the running change, and say how it ended.

    This fails only if the server is left unhealthy.
    """
    if not run.on(node).call(runner.cancel):
        return "no change is running"
    try:
        attach(run, node)
    except Failure as failure:
        if failure.code not in (Exit.REFUSED, Exit.ROLLED_BACK):
            raise
        return (
            "the server is untouched" if failure.code == Exit.REFUSED else "the old release answers"
        )
    return "it is too late to cancel: the change has passed the gate. Run rollback to undo it"


def newest_build(run: Run, node: Host) -> newest.Newest:
    return run.on(node).call(newest.for_this_node, node.settings.llama_repository)


def wanted_image(ref: str | None, name: str | None) -> Image | None:
    """Return None for the newest build."""
    if ref is None and name is None:
        return None
    if ref is not None and name is not None:
        raise refusal(
            "upgrade", "takes only one of --ref and --image", "For example: upgrade --ref v1.0.0"
        )
    flag, value, form = (
        ("--ref", ref, values.REF_FORM) if name is None else ("--image", name, values.IMAGE_FORM)
    )
    if not re.fullmatch(form, value or ""):
        raise refusal(
            flag,
            f"cannot be {value or 'empty'}",
            "Give a ref such as v1.0.0, or an image such as name:tag.",
        )
    return Image(name=name or "", ref=ref or "")


def _change(run: Run, node: Host, request: Request) -> Change:
    if request.profile:
        request = replace(request, profile=profiles.named(node.folder, request.profile).name)
    change = for_agent.change(node, request, run.warner(node))
    if request.profile:
        upload.send(run, node, profiles.named(node.folder, request.profile).uploads)
    return change


@contextmanager
def _detachable(node: Host) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        detached = Problem(node.name, "detached; the change continues on the node", REJOIN)
        raise Failure(Exit.CHECK_FAILED, detached) from None
    except Failure as failure:
        if failure.code != Exit.UNREACHABLE:
            raise
        lost = Problem(
            node.name, "the connection was lost; the change continues on the node", REJOIN
        )
        raise Failure(failure.code, lost) from None
