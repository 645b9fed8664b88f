"""The command line: the tasks and all printing. `tasks.py` is the place to start."""

from invoke import Collection, Program

from llamaops.cli import hints, tasks


def collection() -> Collection:
    hints.install()
    plain = (*tasks.EVERYDAY, *tasks.SETUP, *tasks.CHANGES, *tasks.FILES, *tasks.MEASURING)
    return Collection(*plain, Collection("watchdog", *tasks.WATCHDOG))


namespace = collection()  # an operator's tasks.py imports this


def main() -> None:
    from importlib.metadata import version

    Program(version("llamaops"), namespace, name="llamaops", binary="llamaops").run()
