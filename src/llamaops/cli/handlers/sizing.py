"""The tasks that size a model for a node: `add-profile` and `fit`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from llamaops.agent.errors import refusal
from llamaops.agent.fit.estimate import FreeMemory, together
from llamaops.agent.fit.proposal import Proposal
from llamaops.agent.profile import members
from llamaops.cli.fleet import Fleet
from llamaops.cli.output.estimates import print_added, print_estimate, print_proposed
from llamaops.cli.output.terminal import Result
from llamaops.config import candidates, new_profile, profiles
from llamaops.config.files import shown
from llamaops.config.for_agent import profile_defaults
from llamaops.config.inventory import Host
from llamaops.config.location import locate
from llamaops.operations import fit as estimates
from llamaops.operations.run import Run


def add_profile(
    fleet: Fleet,
    model: str,
    name: str | None,
    vram: tuple[int, ...] | None,
    ram: int | None,
    local: bool,
) -> Result:
    if fleet.host and local:
        raise refusal("--host", "cannot be used with --local", "Give --vram and --ram.")
    named, folder = new_profile.model_named(model), locate(fleet.inventory).folder
    name = new_profile.name_for(named) if name is None else name
    file = candidates.new_file(folder, name, "--name")

    def write(_: str, proposal: Proposal) -> Result:
        if not replace(file, text=new_profile.text(file.path.stem, proposal)).write():
            raise refusal(shown(file.path), "exists now", "Choose a new name with --name.")
        return print_added(fleet.terminal, file.path, proposal)

    return _with_proposal(
        fleet, named, FreeMemory.on_cards(vram or (), ram), write, from_here=local
    )


def fit(
    fleet: Fleet,
    name: str,
    set_: list[str] | None,
    vram: tuple[int, ...] | None,
    ram: int | None,
    file: str | None,
    local: bool,
    model: str = "",
) -> Result:
    if fleet.host and (file or local):
        raise refusal("--host", "cannot be used with --file or --local", "Give --vram and --ram.")
    folder = locate(fleet.inventory).folder
    free = FreeMemory.on_cards(vram or (), ram)
    if profiles.names_a_model(folder, name):
        if set_ or file or model:
            hint = "Write its profile with add-profile, and name that."
            raise refusal("fit", "takes --set, --file and --model only with a profile", hint)
        show = partial(print_proposed, fleet.terminal, name)
        return _with_proposal(fleet, new_profile.model_named(name), free, show, from_here=local)
    profile = profiles.named_or_at(folder, name)
    if model and model not in profile.models:
        hint = f"Choose from {', '.join(profile.models)}."
        raise refusal("--model", f"{profile.name} has no model {model}", hint)
    if model and "MODELS" in profile.values:
        profile = profiles.member(folder, profile, model)
    if file and "MODELS" in profile.values:
        raise refusal("--file", f"is one model, and {profile.name} has several", "Add --model.")
    profile = candidates.with_settings(profile, set_ or [])
    most = members.most_loaded(profile.values)

    if not fleet.host:
        on_all_cards = profile.with_defaults({"DEVICE": ""})
        each = {
            key: found
            for key, values in on_all_cards.models.items()
            if (found := estimates.without_node(values, free, file, from_hub=local))
        }
        if len(each) == len(profile.models):
            return print_estimate(fleet.terminal, profile.name, together(each, most))

    def action(run: Run, node: Host) -> Result:
        models = profile.with_defaults(profile_defaults(node)).models
        each = {key: estimates.on_node(run, node, it, free) for key, it in models.items()}
        return print_estimate(fleet.terminal, node.name, together(each, most))

    return fleet.each(action)


def _with_proposal(
    fleet: Fleet,
    model: str | Path,
    free: FreeMemory,
    use: Callable[[str, Proposal], Result],
    *,
    from_here: bool,
) -> Result:
    """Size a model for the node. With --vram, no node is asked about a local file, or if there is none."""
    needs_no_node = isinstance(model, Path) or not locate(fleet.inventory).path.exists()
    if from_here and not free.vram:
        raise refusal("--local", "needs the card's size", "Add --vram, as in --vram 12G.")
    if from_here or (free.vram and needs_no_node and not fleet.host):
        return use(new_profile.name_for(model), estimates.propose_here(model, free))

    def action(run: Run, node: Host) -> Result:
        return use(node.name, estimates.propose_on(run, node, model, free))

    return fleet.only(action, "a model's name")
