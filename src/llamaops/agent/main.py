"""The agent's command line, for the SSH channel and for systemd."""

import importlib
import sys

from .errors import as_failure

COMMANDS = {
    "serve": "rpc:serve",
    "boot": "commands.boot:start_stack",
    "halt": "commands.boot:stop_stack",
    "postboot": "commands.boot:check_speed",
    "watchdog": "watchdog.run:run_once",
    "repair": "watchdog.repair:run_once",
    "upgrade": "upgrades.run:run_once",
    "probation": "upgrades.probation:run_once",
    "pod-fetch": "pod.fetch:main",
    "pod-guard": "pod.guard:main",
    "pod-drain": "pod.guard:drain_before_a_stop",
    "change": "release.runner:main",
    "after-change": "release.runner:after",
}


def main(argv: list[str]) -> int:
    if not argv or argv[0] not in COMMANDS:
        print(f"usage: llamaops-agent {'|'.join(COMMANDS)}", file=sys.stderr)
        return 2
    module, function = COMMANDS[argv[0]].split(":")
    try:
        getattr(importlib.import_module(f".{module}", __package__), function)(*argv[1:])
    except Exception as error:
        failure = as_failure(error)
        for problem in failure.problems:
            print(f"error: {problem}", *problem.details, sep="\n  ", file=sys.stderr)
        return failure.code
    return 0
