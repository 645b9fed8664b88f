"""`fit` and `add-profile`: a model's memory, from a local file, from the model hub, or on a node."""

from pathlib import Path

from llamaops.agent.fit import proposal, sources
from llamaops.agent.fit.estimate import Estimate, FreeMemory
from llamaops.agent.fit.proposal import Proposal
from llamaops.agent.fit.sizing import Machine
from llamaops.config import for_agent
from llamaops.config.files import typed
from llamaops.config.inventory import Host
from llamaops.operations.run import Run


def without_node(
    values: dict[str, str], free: FreeMemory, file: str | None, *, from_hub: bool
) -> Estimate | None:
    """Return None if a node is needed: the model is no local file, and the hub was not asked for."""
    model = Path(values["MODEL"])
    if file or (model.is_absolute() and model.is_file()):
        return sources.of_file(typed(file or str(model)), values, free)
    return sources.of_hub(values, for_agent.hub(None), free) if from_hub else None


def on_node(run: Run, node: Host, values: dict[str, str], free: FreeMemory) -> Estimate:
    settings, hub = for_agent.node_settings(node), for_agent.hub(node)
    return run.on(node).call(sources.on_node, settings, values, hub, free)


def propose_here(model: str | Path, free: FreeMemory) -> Proposal:
    """Size a model for the memory that is given, with no node."""
    machine = Machine(free, {"DEVICE": ""})
    if isinstance(model, Path):
        return proposal.for_file(model, machine)
    return proposal.for_hub_model(model, for_agent.hub(None), machine)


def propose_on(run: Run, node: Host, model: str | Path, free: FreeMemory) -> Proposal:
    settings, defaults = for_agent.node_settings(node), for_agent.profile_defaults(node)
    machine = run.on(node).call(proposal.this_machine, settings, free, defaults)
    if isinstance(model, Path):
        return proposal.for_file(model, machine)
    return run.on(node).call(proposal.for_hub_model, model, for_agent.hub(node), machine)
