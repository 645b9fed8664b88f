"""A router's children: one llama-server process for each loaded model."""

from dataclasses import dataclass, field
from itertools import pairwise

from ..profile import members
from ..profile.recognise import kind_of, recognise
from ..state import store
from ..system import processes
from ..system.processes import Processes
from .server import Container

SHARED_LOG = 4  # how many times more lines are read, since all children write into one log


@dataclass(frozen=True)
class Child(Container):
    """A model's process. Its lines are in the router's log, each after its port."""

    router: Container | None = field(default=None, repr=False)

    @property
    def whole(self) -> Container:
        return self.router or self

    @property
    def log_prefix(self) -> str:
        return f"[{self.env['PORT']:>5}] "

    @property
    def network(self) -> int:
        return self.router.pid if self.router and self.router.address is not None else 0

    def processes(self) -> Processes:
        own = ("--port", self.env["PORT"])
        pids = self.router.processes().pids if self.router else ()
        return Processes(tuple(pid for pid in pids if own in pairwise(processes.argv(pid))))

    def siblings(self) -> Processes:
        """Return the router, and the processes of its other models."""
        own, pids = self.processes().pids, self.router.processes().pids if self.router else ()
        return Processes(tuple(pid for pid in pids if pid not in own))

    def start_log(self) -> str:
        return "\n".join(self.last_lines(500))

    def last_lines(self, count: int = 15) -> tuple[str, ...]:
        lines = self.router.last_lines(max(SHARED_LOG * count, 1000)) if self.router else ()
        prefix = self.log_prefix
        return tuple(it.removeprefix(prefix) for it in lines if it.startswith(prefix))[-count:]


def describe(router: Container, name: str, args: list[str]) -> Child:
    """Describe a model of a router, from the arguments that the router lists for it."""
    values = recognise(args, {}).values
    port = values.pop("PORT", "0")  # a new one at each load
    env = members.of(router.env).get(name)
    # A model that is not a profile is known by its settings, since a baseline belongs to those.
    profile = name if env else f"{name} ({store.digest(repr(sorted(values.items())))[:6]})"
    env = (env or {}) | {"PROFILE": profile, "HOST": "127.0.0.1", "PORT": port}
    env |= {"KIND": kind_of(values), "LLAMA_API_KEY": router.env.get("LLAMA_API_KEY", "")}
    return Child(
        router.id,
        router.image,
        args,
        running=True,
        pid=router.pid,
        started_at=f"{router.started_at} {port}",
        restarts=0,
        ending="",
        stopped_by_hand=False,
        env=env,
        router=router,
    )
