"""One model of a router. It is asked on its own port, which the router does not notice."""

from dataclasses import dataclass, field, replace

from ..clock import polling
from ..errors import Exit, Failure, Problem
from ..probe import router
from ..probe.api import Api
from ..probe.instance import Instance
from ..probe.judge import Evidence
from ..probe.probe import Probe
from ..probe.router import Listed
from ..profile import members
from ..stack.children import Child
from ..state import last_verdict
from ..system.processes import Processes

SPAWN_SECONDS = 1  # between a model's listing as `loading` and its process
UNLOAD_TIMEOUT = 40  # seconds


@dataclass
class RouterModel(Instance):
    container: Child | None = None
    router_api: Api = field(default_factory=lambda: Api(""))

    @staticmethod
    def of(model: Instance, whole: Probe, listed: list[Listed]) -> "RouterModel":
        """Add what the router says to the instance of one of its children."""
        entry = next(it for it in listed if it.name == model.name)
        others = sum(it.is_resident for it in listed if it is not entry)
        limit = whole.evidence.most_models
        deployed = members.names(whole.instance.container.env) if whole.instance.container else []
        made = replace(
            RouterModel(**vars(model)),
            model=entry.id,
            router_api=whole.instance.api,
            group=whole.instance.profile,
            all_names=tuple(it.name for it in listed),
            loaded_models=others + 1,
            has_room=not limit or others < limit,
            is_deployed=not deployed or model.name in deployed,
        )
        return replace(made, found=made._evidence(entry, is_member=model.name in deployed))

    @property
    def unload_remedy(self) -> str:
        return "reload"

    @property
    def client_api(self) -> Api:
        return self.router_api

    def load(self) -> None:
        """Have the router load the model, unless it has. This can evict another."""
        if not self._resident_args():
            router.load(self.router_api, self.model)

    def unload(self) -> None:
        has_died_unnoticed = not self.processes() and self._resident_args()
        self._stop_its_process()
        if has_died_unnoticed:
            # Build 9222 keeps an order to stop a dead process, and applies it to the next one,
            # even after that has answered. So use the order up on a process that nobody needs.
            self.load()
            self._stop_its_process()

    def siblings(self) -> Processes:
        return self.container.siblings() if self.container else Processes(())

    def _stop_its_process(self) -> None:
        """Return once that process has ended. A client's request may have started the next."""
        before = self._resident_args()
        router.unload(self.router_api, self.model)
        if before and all(self._resident_args() == before for _ in polling(UNLOAD_TIMEOUT, 0.3)):
            raise Failure(Exit.UNHEALTHY, Problem(self.name, "does not unload", "Run restart."))

    def _resident_args(self) -> list[str]:
        """Return the arguments of the model's process, or none if it is unloaded.

        Each process has another port. If the router gives no list, nothing counts as changed.
        """
        try:
            listed = router.models(self.router_api)
        except router.ListingError:
            return self.container.args if self.container else []
        return next((it.args for it in listed if it.id == self.model and it.is_resident), [])

    def _evidence(self, entry: Listed, *, is_member: bool) -> Evidence:
        child, found = self.container, self.found
        assert child, "a router's model is described from its arguments"
        if child.option("--device", "-dev") == "none":  # a small model may be kept off the card
            found = replace(found, checks_gpu=False)
        if entry.is_resident:
            if any(child.processes() for _ in polling(SPAWN_SECONDS, 0.2)):
                return found
            detail = f"the router lists it as {entry.state}, but it has no process"
            return replace(found, process="exited", detail=detail)
        # A bad exit is a fault, unless it was an eviction or the model has never worked.
        last = last_verdict.load(self.name)
        has_worked = last and (last.asked or last.verdict.is_fault)
        if entry.failed and self.has_room and (is_member or has_worked):
            error = child.last_error()
            detail = f"its process has ended: {error}" if error else "its process has ended"
            return replace(found, process="exited", detail=detail)
        return replace(found, service="unloaded")
