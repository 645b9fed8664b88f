"""Plain answers to a mistaken command line, and a list of the tasks by group.

Invoke has no hook for either, and `inv` is its own program. So two of its methods are replaced.
"""

import re
from collections.abc import Iterator

from invoke import ParseError, Program

from llamaops.agent.errors import did_you_mean
from llamaops.cli.tasks import GROUPS

_parse_tasks, _print_help = Program.parse_tasks, Program.print_help


def install() -> None:
    Program.parse_tasks = _parse_with_hints  # type: ignore[method-assign, assignment]
    Program.print_help = _print_groups  # type: ignore[method-assign, assignment]


def _parse_with_hints(program: Program) -> None:
    words = program.core.unparsed
    if words[:1] == ["help"] and "help" not in program.collection:
        asked = words[1:2]
        words.clear()
        if asked and asked[0] not in program.collection.task_names:
            raise _error(*_no_such_task(program, asked[0]))
        if asked:
            program.args.help.value = asked[0]
    try:
        _parse_tasks(program)
    except ParseError as error:
        raise _error(*_explained(program, error)) from None


def _error(cause: str, hint: str) -> ParseError:
    return ParseError(f"error: {cause}\n  {hint}")


def _no_such_task(program: Program, word: str) -> tuple[str, str]:
    known = program.collection.task_names
    longer = [name for name in known if name.startswith((f"{word}-", f"{word}."))]
    close = f"Did you mean {' or '.join(longer)}? " if longer else did_you_mean(word, known)
    kind = "flag" if word.startswith("-") else "task"
    return f"there is no {kind} {word}", f"{close}`{program.called_as} help` lists the tasks."


def _explained(program: Program, error: ParseError) -> tuple[str, str]:
    task, said = error.context, str(error)
    unknown = re.fullmatch(r"No idea what ['\"](.*)['\"] is!", said, re.DOTALL)
    if not task or not task.name:
        return _no_such_task(program, unknown[1] if unknown else "".join(program.core.unparsed[:1]))
    more = f"`{program.called_as} help {task.name}` explains it."
    flags = [flag for flag in task.flag_names() if flag.startswith("--")]
    short = [word for word in program.core.unparsed if re.fullmatch(r"-[a-zA-Z]", word)]
    word = unknown[1] if unknown else "".join(short[-1:])
    if word.startswith("-"):
        alike = [flag for flag in flags if flag.lstrip("-").startswith(word.lstrip("-"))]
        close = f"Did you mean {alike[0]}? " if alike else did_you_mean(word, flags)
        return f"{task.name} has no flag {word}", close + more
    if unknown:
        return f"{task.name} does not take the word {word}", more
    if "positional" in said:
        missing = task.missing_positional_args[0]
        return (
            f"{task.name} needs a {str(missing.name).upper()}",
            f"{missing.help or ''} {more}".strip(),
        )
    if flag := re.search(r"<Argument: ([\w-]+).*(needed value|take any value)", said):
        cause = "needs a value" if flag[2] == "needed value" else "takes no value"
        return f"--{flag[1].strip('_').replace('_', '-')} {cause}", more
    return said, more


def _print_groups(program: Program) -> None:
    print(
        f"Usage: {program.called_as} TASK [FLAGS]. `{program.called_as} help TASK` explains one.\n"
    )
    for title, rows in _groups(program):
        print(f"{title}:")
        program.print_columns(rows)
    if program.args.help.value is True:
        print("Invoke's own flags, which go before the task:")
        program.print_columns(program.initial_context.help_tuples())


def _groups(program: Program) -> Iterator[tuple[str, list[tuple[str, str | None]]]]:
    titles = {task.__doc__: title for title, tasks in GROUPS.items() for task in tasks}
    order = list(titles)
    groups: dict[str, list[tuple[str, str | None]]] = {title: [] for title in [*GROUPS, "Other"]}
    texts = {name: program.collection[name].__doc__ for name in program.collection.task_names}
    for name in sorted(texts, key=lambda it: order.index(texts[it]) if texts[it] in order else 0):
        title = titles.get(texts[name], "Other")
        summary = re.split(r"\.\s|\n", (texts[name] or "").strip().removeprefix(f"{title}: "))[0]
        groups[title].append((name, summary[:1].upper() + summary[1:].rstrip(".")))
    yield from ((title, rows) for title, rows in groups.items() if rows)
