"""Running one of the operator's own checks."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..stack.server import hide_api_keys
from ..state import own_checks
from ..state.own_checks import OwnChecks
from ..system import folders
from ..system.commands import ANY_STATUS, TIMED_OUT, run
from ..system.files import write_text
from ..system.relay import relay_to
from .client import Client
from .outcomes import Failed

TIME_LIMIT = 300  # seconds
KILLED = -9  # the status of `timeout` when its program has ignored SIGTERM
FOLDER = own_checks.FOLDER / "running"  # not in /run, where no program may be run


def program(checks: OwnChecks, name: str, client: Client) -> str:
    instance = client.probe.instance
    api, container = instance.client_api, instance.container
    alias = (container and container.option("-a", "--alias")) or ""
    with _unpacked(checks) as folder, relay_to(api.url, api.network) as url:
        variables = {
            "LLAMAOPS_URL": f"{url}/v1",
            "LLAMAOPS_API_KEY": api.key,
            "LLAMAOPS_MODEL": instance.model or alias.partition(",")[0],
            "LLAMAOPS_PROFILE": instance.profile,
        }
        limited = ("timeout", "--kill-after=5", str(TIME_LIMIT))  # it ends the children too
        argv = ("env", f"--chdir={folder}", *limited, f"./{name}")
        ran = run(*argv, timeout=TIME_LIMIT + 10, accept=ANY_STATUS, env=variables)
    if not ran.status:
        return "it exited 0"
    is_late = ran.status in (TIMED_OUT, KILLED)
    failure = Failed(
        f"it did not end within {TIME_LIMIT} s" if is_late else f"it exited {ran.status}"
    )
    failure.output = tuple(hide_api_keys(line, api.key)[:300] for line in ran.tail(5))
    raise failure


@contextmanager
def _unpacked(checks: OwnChecks) -> Iterator[Path]:
    """The caller holds the `server` lock, so nobody else uses the folder."""
    folders.remove(FOLDER)
    FOLDER.mkdir(mode=0o700, parents=True)
    try:
        for name, text in checks.files.items():
            write_text(FOLDER / name, text, 0o700)
        yield FOLDER
    finally:
        folders.remove(FOLDER)
