"""`render --target kubernetes`: each node's manifests. Only the models' headers are fetched."""

from pathlib import Path

from llamaops.agent.errors import Failure
from llamaops.agent.fit import sources
from llamaops.agent.fit.estimate import FreeMemory, together
from llamaops.agent.profile import members
from llamaops.agent.state.releases import Release
from llamaops.config import for_agent, kubernetes
from llamaops.config.inventory import Host
from llamaops.operations.run import Run


def render(
    run: Run, nodes: list[Host], profile: str, accept_loss: tuple[str, ...], out: Path
) -> list[Path]:
    """Write each node's manifests under OUT/NODE."""
    files: dict[Path, bytes] = {}
    for node in nodes:
        release = kubernetes.release_of(node, profile)
        rendered = kubernetes.files(node, release, _ram_for(run, node, release), accept_loss)
        files |= {out / node.name / name: data for name, data in rendered.items()}
    for path, data in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return list(files)


def _ram_for(run: Run, node: Host, release: Release) -> int:
    """Return the most RAM that `fit` expects, or 0 if a model's header cannot be read from here."""
    room = FreeMemory(has_card=for_agent.gpu(node).has_card)
    try:
        hub = for_agent.hub(node)
        each = {it.profile: sources.of_hub(it.values, hub, room) for it in release.members}
    except Failure as failure:
        hint = "Add a memory request in an overlay. `fit --file` gives its size."
        run.say(
            node,
            "warning",
            f"the pod asks for no memory: {failure.problems[0].place} {failure.problems[0].cause}",
            (hint,),
        )
        return 0
    return together(each, members.most_loaded(release.values) or 1).most_ram
