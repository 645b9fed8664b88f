"""Making an Invoke task from a list of flags and the name of a handler.

The handler is imported only when its task runs, so `inv --list` stays quick.
"""

import atexit
import gc
import importlib
import inspect
import os
import sys
from pathlib import Path
from typing import Any

from invoke import Collection, Context, Program, Task

from llamaops.agent.errors import as_failure, refusal
from llamaops.cli.flags import HOST, Flag

TERMINAL_FLAGS = ("json", "markdown", "yes", "verbose")
FLEET_FLAGS = ("host", "inventory", "forks", "serial")


def command(
    name: str, handlers: str, help: str, *flags: Flag, writes: bool = True, engines: bool = False
) -> "Task[Any]":
    """Make a task whose body is the function of that name in `cli/handlers/HANDLERS.py`.

    The body gets a `Fleet` if the task has --host, and otherwise a `Terminal`. Then come the flags
    that those two do not use. With `engines`, the task also works on a node of another engine.
    """
    positional = [flag.name for flag in flags if flag.kind == "positional"]

    def run(context: Context, /, *words: str, **given: Any) -> None:
        given |= zip(positional, words, strict=False)
        if any(given[word] in ("--help", "-h") for word in positional):
            _print_help(make_task())  # Invoke has taken it for the missing word
        dry = bool(context.config.run.dry) and writes
        _execute(f"llamaops.cli.handlers.{handlers}", name, flags, given, dry=dry, engines=engines)

    def make_task() -> "Task[Any]":  # a task gives out its help texts only once
        return Task(
            run,
            help={flag.name: flag.full_help for flag in flags},
            auto_shortflags=False,
            iterable=[flag.name for flag in flags if flag.kind == "repeated"],
            optional=[flag.name for flag in flags if flag.kind == "optional value"],
        )

    context = inspect.Parameter("_context", inspect.Parameter.POSITIONAL_ONLY)
    signature = inspect.Signature([context, *(flag.parameter for flag in flags)])
    run.__name__, run.__doc__, run.__dict__["__signature__"] = name, help, signature
    return make_task()


def _print_help(task: "Task[Any]") -> None:
    binary = Path(sys.argv[0]).name
    program = Program(namespace=Collection(task), binary=binary)
    program.run([binary, "--help", task.name.replace("_", "-")])
    sys.exit(0)


def _execute(
    module: str, name: str, flags: tuple[Flag, ...], given: dict[str, Any], dry: bool, engines: bool
) -> None:
    _speed_up_imports()
    from llamaops.cli.output.terminal import Terminal

    terminal = Terminal(**{flag: given.get(flag, False) for flag in TERMINAL_FLAGS})
    try:
        try:
            values = _values(flags, given, dry)
            if HOST in flags:
                from llamaops.cli.fleet import Fleet

                shared = {flag: values.pop(flag) for flag in FLEET_FLAGS if flag in values}
                fleet = Fleet(terminal, engines=engines, **shared)
            body = getattr(importlib.import_module(module), name)
            result = body(fleet if HOST in flags else terminal, **values)
        except BrokenPipeError:
            raise
        except Exception as error:
            result = terminal.failed(as_failure(error))
        terminal.finish(result)
    except BrokenPipeError:  # as in `inv logs | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def _speed_up_imports() -> None:
    """Importing is most of a short command's time."""
    sys.dont_write_bytecode = bool(sys.flags.dont_write_bytecode)  # Invoke has turned that off
    gc.set_threshold(100_000)  # importing makes many objects, and no garbage
    atexit.register(gc.freeze)  # so that Python exits without collecting them


def _values(flags: tuple[Flag, ...], given: dict[str, Any], dry: bool) -> dict[str, Any]:
    """Check and convert the flags, and leave out those that the terminal has taken."""
    if given.get("json") and given.get("markdown"):
        raise refusal("--markdown", "cannot be used with --json", "Choose one.")
    values = {flag.name: flag.value(given) for flag in flags if flag.name not in TERMINAL_FLAGS}
    if dry and "check" not in values:
        hint = "Run it without --dry, or use deploy --check."
        raise refusal("--dry", "this task has no preview", hint)
    return values | {"check": True} if dry else values
