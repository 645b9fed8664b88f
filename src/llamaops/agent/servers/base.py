"""A server: a list of one or more models, and the ways to heal them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from .. import clock
from ..clock import Moment
from ..errors import Exit, Failure, Problem, did_you_mean, refusal
from ..gpu.kinds import gpu_of
from ..probe.api import Api
from ..probe.health import Health
from ..probe.instance import Instance
from ..probe.judge import Evidence
from ..probe.probe import Check, Probe
from ..stack.server import Container
from ..state import last_verdict, releases, settings, speeds
from ..state.last_verdict import LastProbe, LastVerdict
from ..state.settings import EngineSettings, NodeSettings
from ..system.commands import ANY_STATUS, run
from ..system.redact import command_name
from ..verdict import Cause


@dataclass(frozen=True)
class Remedy:
    action: str  # restart, unload, reload or restart-docker
    words: str
    apply: Callable[[], None]  # raises Failure if it cannot be done

    @property
    def is_restart(self) -> bool:
        return self.action not in ("unload", "reload")

    @property
    def verb(self) -> str:
        return "restarting" if self.is_restart else f"{self.action}ing"


class Server(ABC):
    """A kind of server needs `find` and `restarts`. The rest has defaults."""

    own_checks: tuple[Check, ...] = ()  # these follow any list of checks that asks a question

    def __init__(
        self,
        node: NodeSettings,
        baselines: Mapping[str, float] | None = None,
        key: str | None = None,
    ) -> None:
        self.node = node
        self.baselines = self.stored_baselines() if baselines is None else baselines
        self.key = (
            settings.secrets().api_key if key is None else key
        )  # of a server that is not ours

    @property
    def watched(self) -> EngineSettings:
        assert self.node.engine, "only a server that llamaops did not deploy has these settings"
        return self.node.engine

    @abstractmethod
    def find(self) -> Instance:
        """Return the server as a whole. If it does not run, the instance's evidence says why."""

    @abstractmethod
    def restarts(self, probe: Probe) -> Iterator[Remedy]:
        """Yield the ways to restart the server. A later one is offered only if it can still help."""

    def models(self, whole: Probe) -> list[Instance]:
        """List the models of a server that has several. An empty list makes it one instance."""
        return []

    def stored_baselines(self) -> Mapping[str, float]:
        """Return each profile's usual speed."""
        return {}

    def restart_command(self) -> tuple[str, ...] | None:
        """Return the command that would restart the process, as far as the machine shows that."""
        return None

    def wait_for_process(self, seconds: float) -> None:
        """Wait for a server that something else is starting.

        It gets at least the stall time, and more while it reads files.
        """
        moved = clock.monotonic()
        most_loaded = 0
        while clock.monotonic() - moved < max(seconds, self.node.stall_seconds):
            model = self.find()
            evidence = model.look(model.found)
            if evidence.process == "stopped" or evidence.service not in (
                "closed",
                "silent",
                "loading",
            ):
                return
            if (loaded := model.processes().bytes_loaded()) > most_loaded + 2**20:
                moved = clock.monotonic()
                most_loaded = loaded
            clock.sleep(1)

    def load_again(self, before: Instance) -> None:  # noqa: B027
        """Load a model after a remedy, if its users had it loaded."""

    def find_damage(self, health: Health) -> Cause | None:
        """Look for damaged files after a restart that has not helped."""
        return None

    def health(self, probe: Probe) -> Health:
        profile = probe.instance.profile
        ours = not self.node.engine
        return Health.of(probe.evidence, profile, self.baselines.get(profile), ours=ours)

    def instances(
        self, checks: Sequence[Check], wait: float = 0, stall_share: float = 1
    ) -> list[Instance]:
        """Run those of the checks that concern the whole server, and list its models."""
        whole = Probe(self.find(), wait, stall_share)
        whole.examine(check for check in checks if check.is_server_wide)
        return self.models(whole) or [replace(whole.instance, found=whole.evidence)]

    def instance(
        self, name: str, checks: Sequence[Check], wait: float = 0, stall_share: float = 1
    ) -> Instance:
        """Find a model again. If it is gone, the result has another name."""
        found = self.instances(checks, wait, stall_share)
        return next((it for it in found if it.name == name), found[0])

    def remedies(self, probe: Probe) -> Iterator[Remedy]:
        """Yield the remedies for a model, mildest first."""
        model = probe.instance
        if model.unload_remedy:
            yield Remedy(model.unload_remedy, model.name or model.model, model.unload)
        yield from self.restarts(probe)

    def save(self, probe: Probe) -> None:
        """Save the verdict, and the counters that tell real traffic from this probe."""
        model, evidence, verdict = probe.instance, probe.evidence, probe.verdict
        asked = last_probe(model)
        prompt_speed = model.prompt_speed
        if any(answer.reply.status for answer in evidence.answers):
            work = probe.queue.read_workload(2)
            task = model.read_log().last_task
            asked = LastProbe(Moment.now(), work.decodes if work else None, task)
            if work and verdict.name == "ok":
                prompt_speed = work.prompt_speed
        start = model.container.started_at if model.container else ""
        speed = evidence.speeds[-1] if evidence.speeds else None
        is_candidate = releases.PENDING.exists()  # it gets a sample if it commits
        if model.container and verdict.name in ("ok", "slow") and not is_candidate:
            speeds.add(model.profile, "probe", speed, f"{start} {verdict.name}")
        cards = evidence.card.each if evidence.card else ()
        now = Moment.now()
        earlier = last_verdict.load(model.name)
        last_right = now if verdict.name == "ok" else earlier.last_right if earlier else None
        last = LastVerdict(verdict, now, speed, start, asked, prompt_speed, cards, last_right)
        last_verdict.save(last, model.name, model.all_names)

    def new_instance(
        self, api: Api, container: Container | None = None, **facts: object
    ) -> Instance:
        """Return an instance with this node's settings, and the facts as its evidence."""
        node = self.node
        gpu = gpu_of(node)
        found = Evidence(checks_gpu=node.engine.check_gpu if node.engine else gpu.has_card)
        return Instance(
            api,
            replace(found, **facts),  # type: ignore[arg-type]
            node.stall_seconds,
            node.probe,
            profile=container.profile if container else "",
            container=container,
            gpu=gpu,
        )

    def restart_by_command(self) -> Remedy:
        """Return the remedy that runs watchdog_restart_command."""
        argv = self.watched.restart

        def restart() -> None:  # its arguments and its output stay out of the log and the alerts
            if status := run(*argv, timeout=600, accept=ANY_STATUS).status:
                hint = "Run watchdog_restart_command by hand, to see why."
                raise Failure(
                    Exit.CHECK_FAILED, Problem(command_name(argv), f"exited {status}", hint)
                )

        return Remedy("restart", f"with `{command_name(argv)}`", restart)


def last_probe(model: Instance) -> LastProbe | None:
    """Return the last probe since the model's process started, if there was one."""
    last = last_verdict.load(model.name)
    is_of_this_start = last and model.container and last.start == model.container.started_at
    return last.asked if last and is_of_this_start else None


def chosen(instances: list[Instance], model: str) -> list[Instance]:
    """Return the instance that --model names, or all of them. A server that is not up is kept."""
    if not model or not (instances[0].name or Probe(instances[0]).is_undecided):
        return instances
    known = {it.name or it.profile: it for it in instances}
    if model not in known:
        hint = f"{did_you_mean(model, list(known))}It serves: {', '.join(known)}."
        raise refusal("--model", f"the server has no model {model}", hint)
    return [known[model]]
