"""The node's side of `bench`."""

from contextlib import closing
from dataclasses import replace

from ..bench import archive
from ..bench.node import NodeTarget, require_idle_and_healthy
from ..bench.results import Benchmark
from ..bench.spec import BenchSpec
from ..errors import refusal
from ..servers import request_log
from ..servers.deployed import DeployedServer
from ..stack import served
from ..stack.hold import Hold
from ..state import history, lock, settings


def run(spec: BenchSpec, who: str, model: str = "") -> Benchmark:
    """Benchmark the server with both locks held, and save the result on the node."""
    node, purpose = settings.installed(), f"bench by {who}"
    with lock.hold("change", purpose), lock.hold("server", purpose, wait=lock.LONG_WAIT):
        if not (release := served.release(node)):
            raise refusal("", "this node has no release yet", "Run deploy, or use bench --url.")
        deployed = DeployedServer(node)
        request_log.catch_up(deployed)
        require_idle_and_healthy(deployed)
        target = NodeTarget(deployed, model)
        with closing(Hold(node)) as hold:
            result = archive.save(target.benchmark_and_heal(spec, str(release.image), hold))
        entry = history.Entry(who, "bench", "failed" if result.trouble else "ok", release.number)
        history.add(
            replace(entry, profile=result.profile, image=result.build, reason=result.trouble)
        )
    return result
