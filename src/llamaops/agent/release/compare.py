"""`upgrade --compare`: the old build is timed just before it stops, and the new one after its gate."""

from ..bench import archive, speed_change
from ..bench.node import NodeTarget, require_idle_and_healthy
from ..bench.results import Benchmark
from ..bench.spec import BenchSpec
from ..errors import Exit, Failure, Problem, refusal
from ..probe.health import Health
from ..probe.judge import USUAL_SHARE
from ..progress import report
from ..servers.deployed import DeployedServer
from ..stack import served
from ..state.releases import Release
from .transaction import Transaction

SPEC = BenchSpec(cases=("short", "long"), runs=5)


class BuildComparison:
    """Benchmarks the old build when it is created, and the new one later. The caller holds the lock."""

    def __init__(self, tx: Transaction, new: Release, most_loss: float) -> None:
        node = self.node = tx.node
        self.tx = tx
        self.most_loss = most_loss
        self.changes: tuple[speed_change.SpeedChange, ...] = ()
        require_idle_and_healthy(DeployedServer(node))
        old = served.release(node)
        if not old or [it.profile for it in old.members] != [it.profile for it in new.members]:
            cause = f"the server does not run {new.profile}, which {node.env_file} names"
            raise refusal("", cause, "Run restart, so that both builds are timed on one profile.")
        self.old = {it.profile: self._time_old(it) for it in reversed(old.members)}
        self._usual = {it.profile: old.own_baseline(it.profile) for it in old.members}

    def require_fast_enough(self, new: Release, health: Health) -> None:
        baselines = self.tx.baselines(new)
        for member in reversed(new.members):  # so that the first ones are left loaded
            old = self.old[member.profile]
            report("timing", f"{member.profile} on {member.image}")
            target = NodeTarget(DeployedServer(self.node, baselines), member.profile)
            found = archive.save(target.benchmark(SPEC, str(member.image)))
            name = str(new.image) if len(self.old) == 1 else f"{member.profile} on {new.image}"
            self._require_undisturbed(found)
            if found.trouble:
                cause, hint = f"failed its benchmark: {found.trouble}", "Choose another build."
                raise Failure(Exit.UNHEALTHY, Problem(name, cause, hint, lasting=True))
            shifts = speed_change.compare(old, found)
            report("compared", f"{name} with {old.build}", tuple(map(str, shifts)))
            self.changes = (*shifts, *self.changes)
            if lost := speed_change.losses(shifts, self.most_loss):
                much = f"more than {100 * self.most_loss:g}% " if self.most_loss else ""
                cause = f"is {much}slower than {old.build}"
                hint = "Choose another build, or allow the loss with --max-loss."
                problem = Problem(name, cause, hint, tuple(map(str, lost)), lasting=True)
                raise Failure(Exit.UNHEALTHY, problem)
        for model in () if self.tx.request.accept_slower else health.models or (health,):
            self._require_usual_speed(str(new.image), model)

    def _require_usual_speed(self, name: str, model: Health) -> None:
        """The old server may have lost speed, so the new one is held to its baseline too.

        That is not a lasting fault: the old server is now restarted, and a next try is fair.
        """
        usual = self._usual.get(model.profile, 0)
        if model.speed and model.speed < usual * min(1 - self.most_loss, USUAL_SHARE):
            cause = (
                f"gives {model.speed:.1f} tok/s, where {model.profile} usually gives {usual:.1f}"
            )
            hint = "The old server was slow too. Try again, or allow the loss with --max-loss."
            raise Failure(Exit.UNHEALTHY, Problem(name, cause, hint))

    def _time_old(self, member: Release) -> Benchmark:
        report("timing", f"{member.profile} on {member.image}")
        target = NodeTarget(DeployedServer(self.node), member.profile)
        found = archive.save(target.benchmark_and_heal(SPEC, str(member.image), self.tx.hold))
        if found.trouble:
            healing = found.healing
            restarted = f"; it was restarted, and is {healing.name}" if healing else ""
            code = Exit.UNHEALTHY if healing and not healing.healthy else Exit.REFUSED
            cause = f"the old build failed its benchmark: {found.trouble}{restarted}"
            raise Failure(code, Problem("", cause, "Upgrade without --compare."))
        self._require_undisturbed(found)
        if self.tx.request.unattended and self.tx.hold.waiting().requests:
            raise refusal("", "clients used the server while it was timed", "Try again later.")
        return found

    def _require_undisturbed(self, found: Benchmark) -> None:
        """Clients can disturb a benchmark if they could not be held."""
        was_shared = found.verdict.name == "busy" or any(it.shared for it in found.levels)
        if self.tx.request.unattended and was_shared:
            raise refusal("", "clients used the server while it was timed", "Try again later.")
