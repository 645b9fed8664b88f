"""The tasks, and all printing. Each imports what it needs when it runs, so `inv --list` is quick."""

from invoke import Collection, Program

from llamaops.cli import change, daily, look, measure, setup, verify, watchdog


def collection() -> Collection:
    tasks = Collection()
    for module in (change, daily, look, measure, setup, verify):
        for task in Collection.from_module(module).tasks.values():
            tasks.add_task(task)
    tasks.add_collection(Collection.from_module(watchdog))
    return tasks


namespace = collection()  # what an operator's one-line tasks.py imports


def main() -> None:
    from importlib.metadata import version

    Program(version("llamaops"), namespace, name="llamaops", binary="llamaops").run()
