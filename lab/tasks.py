"""The tasks of a checkout: the lab's, the demo and the tests."""

import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from invoke import Collection, Context, Exit, task

from lab.layout import CHECKOUT, SHARED


def add_to(namespace: Collection) -> Collection:
    namespace.add_collection(Collection("lab", up, down, reset, fault, engine, image, delay))
    for checkout_task in Collection(demo, test).tasks.values():
        namespace.add_task(checkout_task)
    return namespace


@task
def up(context: Context) -> None:
    """Build what is missing, and boot the lab. Does nothing if it is up."""
    with _plain_errors(context):
        from lab import control

        control.up()


@task
def down(context: Context) -> None:
    """Power the lab off. Its disks are kept."""
    with _plain_errors(context):
        from lab import control

        control.down()


@task(
    auto_shortflags=False,
    help={
        "privileged": "Make lxc1004 a privileged container.",
        "bare": "Leave a host with no driver and no container, for `provision`.",
        "hand_built": "Add a running stack that was built by hand, for `adopt`.",
        "fleet": "Add a second guest, and write an inventory of both to .lab/fleet.yml.",
        "gpu": "The host's card: amd, or none. Default: nvidia",
    },
)
def reset(
    context: Context,
    privileged: bool = False,
    bare: bool = False,
    hand_built: bool = False,
    fleet: bool = False,
    gpu: str = "nvidia",
) -> None:
    """Return the lab to before the first deploy: driver, container and Docker, and no stack."""
    with _plain_errors(context):
        from lab import control

        control.reset(privileged=privileged, bare=bare, hand_built=hand_built, fleet=fleet, gpu=gpu)


@task(
    auto_shortflags=False, help={"model": "Harm this one of the models that are served together."}
)
def fault(context: Context, name: str, model: str = "") -> None:
    """Break the lab: garbage, wedge, slow, crash and more. A wrong name lists them all."""
    with _plain_errors(context):
        from lab import control

        control.fault(name, model)


@task(auto_shortflags=False)
def engine(context: Context, name: str) -> None:
    """Start another engine in the guest: ollama, model-runner or localai."""
    with _plain_errors(context):
        from lab import control

        control.engine(name)


@task(auto_shortflags=False)
def image(context: Context, build: str) -> None:
    """Give the guest another image of llama.cpp, for `upgrade`: b8646, v1.0.0 or broken-tools."""
    with _plain_errors(context):
        from lab import control

        control.add_image(build)


@task(auto_shortflags=False)
def delay(context: Context, milliseconds: str) -> None:
    """Add so many milliseconds of round trip to new connections; 0 for none."""
    with _plain_errors(context):
        from lab import control

        control.delay(milliseconds)


@task
def demo(context: Context) -> None:
    """Boot the lab, deploy, switch profile, reboot, validate, and show the model's answer."""
    with _plain_errors(context):
        from lab.demo import perform

        perform()


@task(
    auto_shortflags=False,
    help={
        "full": "Add the slow journeys in the lab, and every seed.",
        "quick": "Leave out the tests that need the lab.",
        "coverage": "Like --quick, and report which lines of src/ those tests run.",
    },
)
def test(context: Context, full: bool = False, quick: bool = False, coverage: bool = False) -> None:
    """Run ruff, mypy, the import contract and the tests."""
    pytest = ["pytest", "--quiet", *([] if full else ["-m", "not full"])]
    by_journey = ["--dist=loadgroup", "--no-loadscope-reorder"]
    without_lab = [*pytest, "--numprocesses=2", "--dist=worksteal", "--ignore=tests/e2e"]
    checks = [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]]
    if coverage:
        checks.append([*without_lab, "--cov", "--cov-report=term:skip-covered"])
    elif quick:
        checks.append(without_lab)
    elif full:
        checks += [without_lab, [*pytest, "--numprocesses=4", *by_journey, "tests/e2e"]]
    else:  # the third worker mostly waits for the lab
        checks.append([*pytest, "--numprocesses=3", *by_journey])
    with _plain_errors(context):
        for name, *arguments in checks:
            print("$", shlex.join([name, *arguments]), flush=True)
            if subprocess.run([CHECKOUT / ".venv/bin" / name, *arguments], cwd=CHECKOUT).returncode:
                raise Exit(f"{name} failed", 1)
    if not (quick or coverage):
        for lab in SHARED.glob("lab-[0-9]*"):  # after a failure, they are kept for a look
            shutil.rmtree(lab)


@contextmanager
def _plain_errors(context: Context) -> Iterator[None]:
    from lab.shell import LabError

    try:
        if context.config.run.dry:
            raise LabError("this task has no preview\n  Run it without --dry.")
        yield
    except LabError as error:
        print(f"error: {error}", file=sys.stderr)
        raise Exit(code=2) from None
