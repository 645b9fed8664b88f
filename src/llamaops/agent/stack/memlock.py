"""Whether --mlock works. Above its limit, llama-server logs a warning and goes on without it."""

from ..system import processes
from ..system.processes import Processes
from ..verdict import Cause
from .server import Container


def failure(container: Container) -> Cause | None:
    for pid in container.processes().pids:
        words, own = processes.argv(pid), Processes((pid,))
        asks = "--mlock" in words or ("--load-mode" in words and {"mlock", "mmap+mlock"} & {*words})
        limit = processes.lock_limit(pid) if asks else None
        if limit is not None and own.locked_memory() <= limit < own.memory():
            text = f"--mlock does not lock the model, since the limit is {limit // 1024} KiB"
            return Cause(
                text,
                "Set llama_memlock: true and run deploy, or remove MLOCK_FLAG from the profile.",
            )
    return None
