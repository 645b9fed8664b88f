"""Benchmarking the node's own server."""

from collections.abc import Callable
from dataclasses import replace

from ..errors import Exit, Failure, Problem, refusal
from ..probe.checks import DEFAULT_UBATCH, PASSIVE, Idle
from ..probe.health import Health
from ..probe.probe import Probe
from ..progress import report
from ..servers import heal
from ..servers.base import chosen
from ..servers.deployed import DeployedServer
from ..servers.verify import always, health_of, verify
from ..stack.hold import Hold
from ..state import lock
from ..verdict import Verdict
from .measure import BenchTarget, Observation, measure
from .results import Benchmark
from .spec import BenchSpec, Capacity


class NodeTarget(BenchTarget):
    """A model of the node's own server. The caller holds the `server` lock, and has verified it."""

    def __init__(
        self,
        server: DeployedServer,
        model: str = "",
        watch: "Callable[[NodeTarget], None] | None" = None,
    ) -> None:
        """Take the model that is named, or else the first. It is loaded if need be.

        `watch` is called while requests run, and may end the benchmark by raising.
        """
        self._watch = watch
        self.server = server
        self.health: Health | None = None  # from the last probe
        instance = chosen(server.instances(PASSIVE), model)[0]
        self.model = instance.name
        if instance.name:
            require_ok(verify(server, instance.name, always))
            instance = server.instance(instance.name, PASSIVE)
        probe = Probe(instance).examine(PASSIVE)
        evidence, container = probe.evidence, instance.container
        if not container or not evidence.context:
            cause = f"the server does not give its context size: {evidence.detail}"
            raise Failure(Exit.CHECK_FAILED, Problem("", cause, "Run health."))
        self.instance = instance
        self.evidence = evidence
        self.api = instance.api
        self.stall = instance.stall
        self.kind = probe.kind
        slot = evidence.context
        whole = container.number("-c", "--ctx-size") or slot
        if self.kind != "chat":  # an input must fit one physical batch
            slot = min(slot, container.number("-ub", "--ubatch-size") or DEFAULT_UBATCH)
        self.capacity = Capacity(evidence.slots or 1, slot, max(whole, slot))

    def probe(self) -> Verdict:
        self.health = verify(self.server, self.model, always)
        return self.health.verdict

    def observe(self) -> Observation:
        if self._watch:
            self._watch(self)
        container = self.instance.container
        now = self.server.find().container
        own = self.instance.processes()
        assert container
        if not (own and now and now.running and container.started_at.startswith(now.started_at)):
            return Observation(trouble=f"the server died: {container.last_error() or 'see `logs`'}")
        card = self.instance.gpu.read()
        on_card = any(map(own.has_open, self.server.node.devices)) or not self.evidence.checks_gpu
        trouble = "" if on_card else "the server is no longer on the GPU"
        return Observation(card.used if card else None, trouble)

    def benchmark(self, spec: BenchSpec, build: str) -> Benchmark:
        levels, verdict = measure(self, spec)
        card = self.evidence.card
        return Benchmark(
            self.instance.profile, build, levels, verdict, card.total if card else None
        )

    def benchmark_and_heal(self, spec: BenchSpec, build: str, hold: Hold) -> Benchmark:
        """Also heal a server that the benchmark has left faulty, and add its new verdict."""
        benchmark = self.benchmark(spec, build)
        if not self.health or not self.health.is_curable:
            return benchmark
        report(
            "healing", f"the server is {benchmark.verdict.name} after the run, so it is restarted"
        )
        return replace(benchmark, healing=heal.restart(self.server, hold).verdict)


def require_idle_and_healthy(server: DeployedServer) -> None:
    lock.wait_until_free("watchdog")  # a pass that had begun may be asking the model
    probes = [Probe(model).examine([*PASSIVE, Idle()]) for model in server.instances(PASSIVE)]
    is_idle = all(probe.is_undecided or probe.verdict.name == "asleep" for probe in probes)
    require_ok(verify(server, stays_in_queue=always) if is_idle else health_of(server, probes))


def require_ok(health: Health) -> None:
    if (verdict := health.verdict).name == "busy":
        hint = (
            "Its clients would distort the results, and be slowed down. Try again when it is idle."
        )
        raise refusal("", "the server is busy", hint)
    if verdict.name != "ok":
        cause = f"nothing was measured: the server is {verdict}"
        raise Failure(Exit.CHECK_FAILED, Problem("", cause, health.fix or "Read the server's log."))
