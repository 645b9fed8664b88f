"""What every llama-server on this machine has in common, whoever runs it."""

import math
from dataclasses import replace

from ..probe import router
from ..probe.api import Api
from ..probe.health import Health
from ..probe.instance import Instance
from ..probe.probe import Probe
from ..probe.ready import Ready
from ..profile import ids, members
from ..stack import children
from ..stack.server import Container
from ..state import last_verdict
from .base import Server
from .router import RouterModel


class LlamaServer(Server):
    def running(self, container: Container, name: str = "") -> Instance:
        """Return the instance of a process that runs."""
        baseline = self.baselines.get(container.profile, 0)
        instance = self.new_instance(
            Api(container.url, container.api_key, container.network),
            container,
            process="running",
            baseline=baseline,
            floor=max(self.node.floor_share * baseline, container.min_speed),
            kind=container.kind,
            most_models=members.most_loaded(container.env),
        )
        last = last_verdict.load(name)
        return replace(instance, name=name, prompt_speed=last.prompt_speed if last else 0)

    def models(self, whole: Probe) -> list[Instance]:
        """List a router's models, in the profile's order."""
        container = whole.instance.container
        if whole.evidence.kind != "router" or not container or not whole.is_undecided:
            return []
        try:
            listed = router.models(whole.instance.api, ids.of_members(container.env))
        except router.ListingError as error:
            whole.record(obstacle=str(error))
            return []
        order = {name: place for place, name in enumerate(members.names(container.env))}
        listed.sort(key=lambda entry: order.get(entry.name, len(order)))
        models: list[Instance] = []
        for entry in listed:
            child = children.describe(container, entry.name, entry.args)
            models.append(RouterModel.of(self.running(child, entry.name), whole, listed))
        return models

    def load_again(self, before: Instance) -> None:
        if not before.name:
            return
        model = self.instance(before.name, [Ready()], math.inf)
        if model.name == before.name and model.has_room:  # or a client's model has taken its place
            model.load()

    def health(self, probe: Probe) -> Health:
        health = super().health(probe)
        container = probe.instance.container
        if not health.is_curable or not container:
            return health
        from . import causes  # only a faulty server needs its imports

        cause = causes.lasting(self.node, container, health.verdict.name)
        return health.because(cause) if cause else health
