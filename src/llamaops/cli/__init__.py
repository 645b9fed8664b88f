"""The command line: the tasks and all printing. `tasks.py` is the place to start."""

from invoke import Collection, Program

from llamaops.cli import tasks


def collection() -> Collection:
    watchdog = Collection("watchdog", *tasks.WATCHDOG)
    return Collection(*tasks.SETUP, *tasks.EVERYDAY, *tasks.OTHERS, watchdog)


namespace = collection()  # an operator's tasks.py imports this


def main() -> None:
    from importlib.metadata import version

    Program(version("llamaops"), namespace, name="llamaops", binary="llamaops").run()
