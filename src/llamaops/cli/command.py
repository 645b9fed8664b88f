"""The decorator that makes a function a task, with the flags and exit codes that all tasks share."""

import atexit
import functools
import gc
import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from invoke import Collection, Context, Program, Task

if TYPE_CHECKING:
    from llamaops.cli.terminal import Result

FORKS = "8"
SHARED_HELP = {
    "host": "A node, a group, or a comma list of them. Not needed with one node.",
    "forks": f"How many nodes to read, or to put through their preflight, at once. Default: {FORKS}.",
    "serial": "How many nodes to change at once. Default: 1.",
    "inventory": "The inventory file. Default: LLAMAOPS_INVENTORY, or inventory/hosts.yml.",
    "json": "Print one JSON object on standard output, and nothing else.",
    "markdown": "Print the tables as Markdown on standard output, and nothing else.",
    "plot": "Also draw the figures in this .png, .svg or .pdf file. Needs matplotlib.",
    "yes": "Consent to what would be asked about. It never accepts a host key.",
    "now": "Do not wait for running requests.",
    "force": "Overwrite files that were edited on the node. A backup is kept.",
    "accept_slower": "Let this release set a lower baseline for its profile.",
}
Body = Callable[..., "Result"]


def command(
    *,
    writes: bool = True,
    repeatable: tuple[str, ...] = (),
    optional: tuple[str, ...] = (),
    **help: str,
) -> Callable[[Body], "Task[Any]"]:
    """The function gets a Terminal in place of Invoke's context, and returns a Result."""

    def decorate(body: Body) -> "Task[Any]":
        parameters = list(inspect.signature(body).parameters.values())[1:]
        required = [p.name for p in parameters if p.default is p.empty]

        @functools.wraps(body)
        def run(context: Context, /, *words: str, **flags: Any) -> None:
            flags |= zip(required, words, strict=False)
            if any(flags[name] in ("--help", "-h") for name in required):
                _print_help(
                    make_task()
                )  # Invoke takes it for the missing word, and would run the task
            _execute(body, flags, required, dry=bool(context.config.run.dry) and writes)

        def make_task() -> "Task[Any]":  # a task gives out its help texts only once
            shared = {p.name: SHARED_HELP[p.name] for p in parameters if p.name in SHARED_HELP}
            return Task(
                run,
                help=shared | help,
                auto_shortflags=False,
                iterable=repeatable,
                optional=optional,
            )

        return make_task()

    return decorate


def _print_help(task: "Task[Any]") -> None:
    binary = Path(sys.argv[0]).name
    Program(namespace=Collection(task), binary=binary).run(
        [binary, "--help", task.name.replace("_", "-")]
    )
    sys.exit(0)


def _start_quickly() -> None:
    """Importing is most of a short command's time."""
    sys.dont_write_bytecode = bool(sys.flags.dont_write_bytecode)  # Invoke has turned that off
    gc.set_threshold(100_000)  # importing makes many objects, and no garbage
    atexit.register(gc.freeze)  # so that Python ends without sweeping them


def _execute(body: Body, flags: dict[str, Any], required: list[str], *, dry: bool) -> None:
    _start_quickly()
    from llamaops.agent.errors import as_failure
    from llamaops.cli.terminal import Terminal

    terminal = Terminal(**{name: flags.get(name, False) for name in ("json", "markdown", "yes")})
    try:
        try:
            result = body(terminal, **_checked(flags, required, dry=dry))
        except BrokenPipeError:
            raise
        except Exception as error:
            result = terminal.failed(as_failure(error))
        terminal.finish(result)
    except BrokenPipeError:  # as in `inv logs | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def _checked(flags: dict[str, Any], required: list[str], *, dry: bool) -> dict[str, Any]:
    from llamaops.agent.errors import refusal

    if flags.get("json") and flags.get("markdown"):
        raise refusal("--markdown", "does not go with --json", "Choose one.")
    for name in required:
        if flags[name].startswith("-"):
            raise refusal(flags[name], "is not a flag of this task", "Add --help to see its flags.")
    if dry and "check" not in flags:
        hint = "Run it without --dry, or use deploy --check."
        raise refusal("--dry", "this task has no preview", hint)
    return flags | {"check": True} if dry else flags
