"""The gate: a release passes if it is the one running, and gives right answers on the GPU at speed."""

from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import Exit, Failure, Problem
from ..probe import checks, router
from ..probe.api import QUICK_TIMEOUT, Api
from ..probe.health import Health
from ..probe.probe import Check, Probe
from ..probe.ready import Listens
from ..probe.speed import Baseline, Speed
from ..profile import ids, members
from ..servers import verify
from ..servers.deployed import DeployedServer
from ..stack import server
from ..stack.release_files import mismatch
from ..state import access, settings
from ..state.releases import Release
from ..state.settings import NodeSettings
from ..system.files import read_text
from ..verdict import Verdict

MAX_START_LINES = 2000


def verify_release(deployed: DeployedServer, release: Release, *, is_new: bool = False) -> Health:
    """Put every model through the gate. A new release gets its baseline measured."""
    listed = (*checks.gate(Baseline()), checks.Drafts()) if is_new else checks.gate(Speed())
    return verify.verify_all(deployed, [*listed, IsRelease(deployed.node, release)])


def wait_for_load(node: NodeSettings, release: Release | None) -> bool:
    """Wait for as long as the load makes progress. Return whether the server is ready."""
    sizes = {}
    for member in release.members if release else ():
        files = (Path(node.models_dir, it) for it in (member.model.files if member.model else ()))
        sizes[member.profile] = sum(file.stat().st_size for file in files if file.is_file())
    return verify.wait_for_load(DeployedServer(node, {}), sizes)


@dataclass(frozen=True)
class IsRelease(Check):
    """The server that has answered is this release, and it asks for its API key."""

    node: NodeSettings
    release: Release

    def applies(self, probe: Probe) -> bool:
        return probe.verdict.name == "ok"

    def run(self, probe: Probe) -> Verdict | None:
        reason = self._mismatch(probe)
        return (
            Verdict("unknown", f"the running server is not this release: {reason}")
            if reason
            else None
        )

    def _mismatch(self, probe: Probe) -> str | None:
        asked, now = probe.instance.container, server.inspect()
        if (
            not asked
            or not now
            or not now.running
            or not asked.started_at.startswith(now.started_at)
        ):
            return "it did not stay up"
        key = access.key_in(read_text(self.node.secrets_file))
        for api in {Api(now.url), replace(probe.instance.api, key="")} if key else ():
            if api.request("/props", QUICK_TIMEOUT).status == 200:
                return "it answers a request that has no API key"
        return (
            self._other_model(probe) or mismatch(now, self.release, key) or self._missing_name(now)
        )

    def _other_model(self, probe: Probe) -> str | None:
        loaded = probe.evidence.model_path
        for member in self.release.members:
            is_its_model = probe.instance.name in ("", member.profile)
            if is_its_model and member.model and loaded:
                is_same = Path(loaded).name == Path(member.model.files[0]).name
                return None if is_same else f"it loaded {loaded}"
        return None

    def _missing_name(self, now: server.Container) -> str | None:
        """Check that a router offers each model, and the names by which old clients ask."""
        values = self.release.values
        if not members.names(values):
            return None
        try:
            listed = router.models(Api(now.url, now.api_key))
        except router.ListingError as error:
            return str(error)
        offered = {name for model in listed for name in (model.name, *model.aliases)}
        wanted = (
            *members.names(values),
            *ids.of_members(values).values(),
            *members.aliases(values),
        )
        missing = [it for it in wanted if it not in offered]
        return f"it has no model {missing[0]}" if missing else None


def require_ok(name: str, health: Health) -> Health:
    if health.verdict.name != "ok":
        raise Failure(Exit.UNHEALTHY, rejection(name, health))
    return health


def rejection(name: str, health: Health) -> Problem:
    container = server.inspect()
    lines = _last_lines(container) if container else ()
    if faulty := next((it.profile for it in health.models if it.verdict.is_fault), ""):
        lines = _last_lines_of(faulty) or lines
    hint = "Fix the profile or the image, and try again."
    hint = f"Those are the server's last log lines. {hint}" if lines else hint
    if health.lasting_cause:
        hint = health.fix
    elif health.verdict.name == "busy":
        hint = "Other clients kept its speed from being measured. Try again when it is quieter."
    elif health.verdict.name == "slow":
        hint = "If that speed is expected, pass --accept-slower, and lower any MIN_TPS."
    cause = f"failed the gate as {health.verdict}"
    return Problem(name, cause, hint, lines, lasting=health.verdict.is_curable and not health.rival)


def _last_lines(container: server.Container) -> tuple[str, ...]:
    """A server that has never listened has heard from no client, so any of its lines can be shown."""
    lines = container.last_lines(MAX_START_LINES)
    is_whole = len(lines) < MAX_START_LINES and not any("listening" in line for line in lines)
    return lines[-15:] if is_whole else container.safe_lines()


def _last_lines_of(model: str) -> tuple[str, ...]:
    container = DeployedServer(settings.installed(), {}).instance(model, [Listens()]).container
    return container.safe_lines() if container else ()
