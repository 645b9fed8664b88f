"""Writes reference.md from the code."""

from collections.abc import Iterable
from pathlib import Path

from llamaops.agent.profile.keys import ITSELF, KEYS
from llamaops.cli import collection
from llamaops.cli.flags import SHARED
from llamaops.config import schema
from llamaops.config.defaults import of_roles
from llamaops.config.files import SHIPPED, Folder

PAGE = Path(__file__).with_suffix(".md")
RESULTS = """\
## Exit codes

| Exit | Meaning |
|---|---|
| 0 | Done; the verdicts `ok`, `busy` and `asleep`; also `--check` with changes pending |
| 1 | A check failed; any other verdict; `provision` needs a reboot; Ctrl-C; Invoke's own usage errors |
| 2 | Refused, and the server is unchanged: bad input, lock held, preflight failed, hand edit in the way |
| 3 | The change failed and was rolled back; the old release answers |
| 4 | The change failed, and the server is not healthy |
| 5 | A host is unreachable, or its key is not trusted |

## JSON

With `--json`, standard output is one object, and progress goes to standard error. It always has
`ok`. With several nodes, each one's object is under `nodes`: see [Several nodes](fleets.md).

| From | Fields |
|---|---|
| A failure | `errors`, each with `place`, `cause`, `hint`, `details`, and `lasting`: whether the release itself is at fault |
| `deploy`, `sync`, `provision` | `changed` (a count), `changes`; from a `deploy` that made a release also `requests_waited` and `longest_wait`; from `provision` also `reboot_needed` |
| `doctor` | `findings`, each with `layer`, `severity`, `message`, `fix` and `where`; with `--before-reboot`, `go` |
| `init`, `adopt` | `written`, `kept`; from `adopt` also `vmid`, `container`, `profile`, `ignored`, `guards`, `notes`, `services`, `differences` |
| `health`, `probe`, `status`, and whatever verified the server | `verdict`, `reason`, `fix`, `profile`, `tokens_per_second`, `baseline`; `warnings`, each with `text` and `fix` |
| A release | `release`, `image`, `downtime`, `requests_waited`, `longest_wait`. An `upgrade` that finds nothing newer gives `image`, and `changed` of 0 |
| A release, `status`, `health --full`, `probe --full` | `checks`, each with `name`, `model`, `detail` and `result`: `passed`, `failed` or `skipped`. From `status` also `depths`, each with `model`, `context`, `clients` and `proven`, in tokens |
| `status`, and whatever started the server | `url`, `model`; from `status` also `services` and `folder_is_behind` |
| `history --speed` | `series`, each with `profile`, `source`, `times` and `speeds`; `marks`, each with `time`, `event`, `text` and `new_build`; `baselines` and `floors`, by profile. Times are Unix seconds |
| `history --usage` | `usage`, each with `day`, `model`, `requests`, `prompt_tokens`, `completion_tokens`, `errors`, `cancelled` and `deepest` |
| `uninstall` | `changed` (a count), `items` |
| `render` | `files` |
| `bench` | `number`, `verdict`, `healing`, `failures` (a count), `shifts`, and `levels`: each with `prompt`, `generation`, `throughput` and `first_token` (`median`, `low`, `high`), `draft_acceptance`, `peak_vram_mib`, `failures` and `spoiled` |
| `upgrade --compare` | `shifts`, each with `level`, `measure`, `before`, `after`, `change` and `within_noise`; `drift`, by profile |
| `fit` | `fits`, `largest_context`, `vram`, `ram`, `room`, `notes`, and `parts`: each with `name`, `vram`, `ram` and `exact`. Sizes are bytes. For a model's name also `values` |
| `add-profile` | `name`, `path`, `values`; `vram` and `ram` if they can be estimated |
| `tune` | `recommended`, `saved`, and `candidates`: each with `settings`, `ok`, `failure`, `tokens_per_second`, `recalled`, `vram_mib` and `benchmark` |
| `validate-reboot` | `verdict`, `broken`, `links` |
| `watchdog.status` | `running`, `verdict`, `verdict_age`, `incident`, `restarts_left`, `paused_for`, `undelivered`, `other_guards` |
| `watchdog.test-alert` | `channels`, each with `ok` and `error` |
| `show-profile` | `args`, `values` |
"""


def page() -> str:
    parts = [
        "# Tasks and keys\n\n`docs/reference.py` writes this page from the code.\n",
        "## Tasks\n\n`inv TASK --help` explains each flag. `--dry` means `--check`. A task that has no preview refuses it.\n",
        _table(["Task", "Flags", "Does"], _tasks()),
        _table(["Shared flag", "Meaning"], ([_flag(flag.name), flag.full_help] for flag in SHARED)),
        RESULTS,
        "## Inventory keys\n",
        _table(["Key", "Default", "Meaning"], _inventory_keys()),
        "## Profile keys\n\n`--metrics` is always passed. [Profiles](profiles.md) has the other ways to write a key.\n",
        _table(["Key", "Flag", "Default", "Meaning", "Value"], _profile_keys()),
    ]
    return "\n".join(parts)


def _tasks() -> Iterable[list[str]]:
    tasks = collection()
    for name in sorted(tasks.task_names):
        task = tasks[name]
        arguments = task.get_arguments()
        words = [name, *(argument.name.upper() for argument in arguments if argument.positional)]
        flags = [
            f"no-{a.name}" if a.default is True else a.name
            for a in arguments
            if not a.positional and a.name not in ("host", "inventory")
        ]
        yield [_code(" ".join(words)), " ".join(map(_flag, flags)), task.__doc__]


def _inventory_keys() -> Iterable[list[str]]:
    defaults = of_roles(Folder(SHIPPED / "inventory"))
    for name, field in schema.KEYS.items():
        default = defaults.get(name, field.default)
        if isinstance(default, tuple):
            default = f"[{', '.join(default)}]" if default else None
        yield [_code(name), _code("" if default is None else default), schema.description(name)]


def _profile_keys() -> Iterable[list[str]]:
    for key in KEYS.values():
        flag = key.flag if key.flag == ITSELF else _code(key.flag or "")
        yield [_code(key.name), flag, _code(key.default), key.help, key.type.description]


def _flag(name: str) -> str:
    return _code(f"--{name.strip('_').replace('_', '-')}")


def _code(value: object) -> str:
    return f"`{value}`" if value != "" else ""


def _table(headers: list[str], rows: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [headers, ["---"] * len(headers), *rows])


if __name__ == "__main__":
    PAGE.write_text(page())
