"""The keys of each task's --json. More may be added, and none may go."""

from tests.released.conftest import VERSIONS, pinned
from tests.sim.hand_built import build_by_hand
from tests.sim.world import URL

# The keys inside these are the operator's or the server's, and not the toolkit's.
OPEN_ENDED = ("values", "differences", "ignored", "settings", "recommended", "config")
BENCH = ("bench", "--cases", "short,long", "--depth", "200")


def keys(document, prefix=""):
    """Every key, with a dot between an object or a list and what is in it."""
    if isinstance(document, list):
        return {key for item in document for key in keys(item, prefix)}
    found = set()
    for name, value in document.items() if isinstance(document, dict) else ():
        found |= {prefix + name} | (
            set() if name in OPEN_ENDED else keys(value, f"{prefix}{name}.")
        )
    return found


def test_every_task_prints_the_keys_that_it_did(world, inv, tmp_path):
    released = [pinned(version, "json-keys") for version in VERSIONS]

    def check(name, *words, code=0):
        printed = keys(inv.json(*(words or [name]), code=code))
        for version in released:
            assert set(version.pop(name, "").split()) <= printed, name

    build_by_hand(world)
    check("init", "init", "--dir", tmp_path / "new", "--proxmox", "pve")
    check("adopt")
    check("deploy-check", "deploy", "--check")
    check("deploy", "deploy", "--yes")
    check("deploy-noop", "deploy")
    check("provision", "provision", "--yes")
    check("render", "render", "--out", tmp_path / "rendered")
    check("show-profile", "show-profile", "daily")
    check("switch-profile", "switch-profile", "long")
    check("refused", "switch-profile", "absent", code=2)
    check("probe", "probe", "--url", URL)
    check("fit", "fit", "daily")
    inv(*BENCH)
    check("bench", *BENCH, "--compare")
    check("bench-list", "bench", "--list")
    check("bench-show", "bench", "--show", "1")
    check("tune", "tune", "daily", "--vary", "CTX=1024", "--yes")
    check("upgrade", "upgrade", "--image", "llama:b8646", "--compare")
    inv("upgrade", "--ref", "b9222")
    check("prune", "prune", "--check")
    check("prune-yes", "prune", "--yes")
    check("doctor-before-reboot", "doctor", "--before-reboot")
    inv.profile("another")
    check("sync")
    world.disk.write("/opt/llama/notes.txt", "mine\n")
    check("sync-pull", "sync", "--pull", "--include", "notes.txt")
    for name in ("rebuild", "rollback", "attach", "cancel", "restart", "stop", "start", "status"):
        check(name)
    for name in ("health", "history", "config", "profiles", "doctor", "validate-reboot"):
        check(name)
    world.node.docker.loses_the_card = True
    world.fault("cpu-fallback")
    world.wait_until(lambda: world.remedies)
    check("watchdog.status", code=None)
    for name in ("watchdog.pause", "watchdog.resume", "watchdog.test-alert"):
        check(name)
    check("history-speed", "history", "--speed")
    world.node.docker.loses_the_card = False
    world.add_retrieval_profiles()
    inv.profile("small")
    inv.group("rag", "MODELS=small,embed\nPORT=8080")
    check("switch-profile-models", "switch-profile", "rag")
    for name in ("status", "health", "watchdog.status"):
        check(f"{name}-models", name, code=None)
    check("uninstall", "uninstall", "--purge", "--yes")
    assert not any(released)
