"""What a user does with the lab: up, down, reset and faults."""

import re
import shlex
from functools import partial
from pathlib import Path

from lab import (
    build,
    downloads,
    engines,
    image,
    layout,
    machine,
    prerequisites,
    release_build,
    states,
)
from lab.cache import exclusively
from lab.downloads import LLAMA_BUILD, OLDER_LLAMA_BUILD
from lab.shell import LabError, run, say, step

MODEL_FAULTS = ("garbage", "wedge", "freeze", "slow", "sluggish", "crash", "cpu-fallback")
SERVER_FAULTS = (*MODEL_FAULTS, "slow-boot", "slow-load")
HOST_FAULTS = ("uvm-missing", "major-moved", "gpu-off-bus", "late-keys")
FAULTS = (*SERVER_FAULTS, "driver-mismatch", *HOST_FAULTS)
ORIGIN = layout.HOME / "live.origin"  # names the build that the live machine was copied from


def up() -> None:
    _require_suitable_machine()
    if machine.is_up():
        say("already up")
        return
    pristine = _pristine()
    if not (layout.LIVE.exists() and ORIGIN.exists() and ORIGIN.read_text() == pristine.name):
        _restore(pristine)
    _boot()


def down() -> None:
    _require_suitable_machine()
    machine.halt()
    if not layout.NUMBER:
        machine.kill_numbered_labs()
    say("down")


def reset(
    *,
    privileged: bool = False,
    bare: bool = False,
    hand_built: bool = False,
    fleet: bool = False,
    gpu: str = "nvidia",
) -> None:
    if gpu not in ("nvidia", "amd", "none") or (gpu != "nvidia" and (hand_built or fleet)):
        raise LabError("--gpu takes amd or none\n  Give it alone, or with --bare or --privileged.")
    if bare and (privileged or hand_built or fleet):
        raise LabError("a bare host has no container\n  Give --bare alone.")
    _require_suitable_machine()
    machine.halt(orderly=False)  # its disks are about to be replaced
    pristine = _pristine()
    _restore(pristine, *([f"--exclude=/{layout.GUEST_ROOT.parent}"] if bare else []))
    if privileged:
        states.make_privileged()
    if bare:
        states.make_bare(pristine)
    if fleet:
        states.add_guest()
    if gpu != "nvidia":
        states.replace_card(gpu)
    _boot()
    if gpu != "nvidia":
        say(f"add `llama_gpu: {gpu}` to lxc1004 in inventory/lab.yml, or in a copy beside it")
    if fleet:
        machine.ssh("pve", "pct exec 1005 -- systemctl is-system-running --wait || :")
        say(f"lxc1005 is up too; use --inventory {layout.FLEET.relative_to(layout.CHECKOUT)}")
    if hand_built:
        with step("building a stack by hand"):
            states.build_by_hand()


def fault(name: str, model: str = "") -> None:
    if name not in FAULTS:
        raise LabError(f"{name} is not a fault\n  Choose one of: {', '.join(FAULTS)}.")
    if model and name not in MODEL_FAULTS:
        raise LabError(f"{name} is not a fault of one model\n  Run it without --model.")
    _require_up()
    command = shlex.join(filter(None, ("lab-fault", name, model)))
    say(machine.ssh("pve" if name in HOST_FAULTS else "lxc1004", command).strip())
    if name in HOST_FAULTS and "running" in machine.ssh("pve", "pct status 1004"):
        machine.wait_for("lxc1004")


def engine(name: str) -> None:
    if name not in engines.STARTERS:
        raise LabError(f"{name} is not an engine\n  Choose one of: {', '.join(engines.STARTERS)}.")
    _require_up()
    with step(f"starting {name} in lxc1004"):
        engines.STARTERS[name]()


def add_image(name: str) -> None:
    builds = {f"b{it}": partial(downloads.llama_cpp, it) for it in (OLDER_LLAMA_BUILD, LLAMA_BUILD)}
    builds[release_build.RELEASE] = partial(release_build.server)
    if name not in (known := (*builds, image.BROKEN)):
        raise LabError(f"{name} is not a build of the lab\n  Choose one of: {', '.join(known)}.")
    _require_up()
    with step(f"giving lxc1004 the image llama-lab:{name}"):
        if name == image.BROKEN:
            image.add_broken()
        else:
            image.load(name, builds[name](), layout.LIVE / layout.GUEST_ROOT)


def add_registry() -> None:
    """Start Docker's registry in the running guest, at 127.0.0.1:5000."""
    run("cp", downloads.registry(), layout.LIVE / layout.GUEST_ROOT / "usr/local/bin")
    machine.ssh("lxc1004", "systemctl start lab-registry")


def add_vision_model() -> None:
    """Put the model that sees, and its projector, on the running lab's hub."""
    repository = layout.LIVE / layout.GUEST_ROOT / "srv/hub" / layout.VISION_MODEL.partition(":")[0]
    repository.mkdir(exist_ok=True)
    for file in downloads.vision_model().parent.glob("*.gguf"):
        run("ln", "--force", file, repository)


def delay(milliseconds: str) -> None:
    if not re.fullmatch(r"[0-9]{1,5}", milliseconds):
        raise LabError(f"{milliseconds} is not a delay\n  Give a whole number of milliseconds.")
    layout.HOME.mkdir(parents=True, exist_ok=True)
    layout.DELAY.write_text(milliseconds)


def _require_suitable_machine() -> None:
    if obstacle := prerequisites.obstacle():
        raise LabError(obstacle)


def _require_up() -> None:
    _require_suitable_machine()
    if not machine.is_up():
        raise LabError("the lab is down\n  Run ./inv lab.up.")


def install_packages() -> None:
    with exclusively("packages"):
        prerequisites.install()


def _pristine() -> Path:
    install_packages()
    layout.HOME.mkdir(exist_ok=True)
    layout.SHARED.chmod(0o700)  # it holds set-user-ID programs and device nodes
    return build.pristine()


def _restore(pristine: Path, *excluded: str) -> None:
    ORIGIN.unlink(missing_ok=True)
    layout.DELAY.unlink(missing_ok=True)
    with step("copying the pristine machine"):
        options = ("-aHX", "--numeric-ids", "--delete", "--delete-excluded", *excluded)
        run("rsync", *options, f"{pristine}/", layout.LIVE)
    ORIGIN.write_text(pristine.name)


def _boot() -> None:
    with step("booting pve and lxc1004"):
        machine.boot()
