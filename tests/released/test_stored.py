"""A node's state and an operator's folder of format 1 open whole.

The first version's node was a hand-built stack. It was taken over, switched, rolled back, timed and
tuned, and was saved during an incident, with an alert undelivered and the watchdog paused.
The second version's node has an API key, has upgraded itself, and serves two models.
"""

import json

import pytest

from llamaops.agent import wire
from llamaops.agent.adopt import backup
from llamaops.agent.bench.results import Benchmark
from llamaops.agent.bench.trials import Trial
from llamaops.agent.state import access, deployers, history, last_verdict, settings, store
from llamaops.agent.state.period import Period
from llamaops.agent.state.releases import Release
from llamaops.agent.upgrades import record
from llamaops.agent.watchdog import budget, incident, metrics, outbox, restarts, scheduler
from llamaops.config import for_agent, inventory, profiles, secrets
from tests.released.conftest import FIRST, SECOND, VERSIONS, unpack

OF_BOTH = {
    "etc/llamaops/node.json": settings.NodeSettings,
    "etc/llamaops/secrets.json": settings.Secrets,
    "var/lib/llamaops/releases/*.json": Release,
    "var/lib/llamaops/benchmarks/*.json": Benchmark,
    "var/lib/llamaops/last-start.json": restarts.Start,
    "run/llamaops/**/standing.json": last_verdict.LastVerdict,
    "run/llamaops/**/lookout.json": scheduler.ScheduleState,
}
DOCUMENTS = {
    FIRST: OF_BOTH
    | {
        "var/lib/llamaops/release-0/manifest.json": backup.Saved,
        "var/lib/llamaops/trials/*.json": Trial,
        "var/lib/llamaops/restart-budget.json": budget.Budget,
        "var/lib/llamaops/incident.json": incident.Incident,
        "var/lib/llamaops/outbox.json": outbox.Outbox,
        "var/lib/llamaops/pause.json": Period,
        "var/lib/llamaops/counts.json": metrics.Counts,
    },
    SECOND: OF_BOTH
    | {
        "etc/llamaops/access.json": access.Access,
        "etc/llamaops/deployed.json": deployers.DeployLog,
        "etc/llamaops/upgrades.json": record.Settings,
        "var/lib/llamaops/upgrades.json": record.UpgradeState,
    },
}


def holds(read, written):
    """Whether every value that was written has been read. Later fields may have been added."""
    if isinstance(written, dict):
        return all(key in read and holds(read[key], value) for key, value in written.items())
    if isinstance(written, list):
        return len(read) == len(written) and all(map(holds, read, written))
    return read == written


def assert_opens_whole(text, kind, path):
    written = json.loads(text)
    assert written.pop("format") == 1
    assert holds(wire.encode(store.loads(text, kind, path)), written)


@pytest.mark.parametrize("version", VERSIONS)
def test_each_document_of_the_node(version, tmp_path):
    state = unpack(version, "node", tmp_path)
    for pattern, kind in DOCUMENTS[version].items():
        paths = list(state.glob(pattern))
        assert paths, pattern
        for path in paths:
            assert_opens_whole(path.read_text(), kind, path)


@pytest.mark.parametrize("version", VERSIONS)
def test_the_history(version, tmp_path):
    path = unpack(version, "node", tmp_path) / "var/lib/llamaops/history.jsonl"
    lines = path.read_text().strip().splitlines()
    assert len(lines) >= 5
    for line in lines:
        assert_opens_whole(line, history.Entry, path)


def test_the_operators_folder_gives_the_settings_that_the_node_has(tmp_path):
    state, folder = unpack(FIRST, "node", tmp_path), unpack(FIRST, "operator", tmp_path) / "adopted"
    node = inventory.load(folder / "inventory/hosts.yml").nodes["lxc1004"]
    stored = store.load(state / "etc/llamaops/node.json", settings.NodeSettings)
    assert for_agent.node_settings(node) == stored
    release = store.load(state / "var/lib/llamaops/releases/5.json", Release)
    assert profiles.named(node.folder, "daily").args == release.args
    assert for_agent.desired_stack(node).template == release.template


def test_a_folder_that_init_made(tmp_path):
    folder = unpack(FIRST, "operator", tmp_path) / "new"
    node = inventory.load(folder / "inventory/hosts.yml").nodes["lxc1004"]
    key = (folder / "inventory/secrets/lxc1004.key").read_text().strip()
    assert secrets.for_node(node).api_key == key
    assert profiles.named(node.folder, node.settings.llama_profile).path.is_relative_to(folder)
    tasks = {}
    exec((folder / "tasks.py").read_text(), tasks)
    assert "deploy" in tasks["namespace"].task_names
