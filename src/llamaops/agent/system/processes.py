"""The host's processes, as /proc shows them, and the agent's own."""

import os
import re
import signal
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

TICKS = os.sysconf("SC_CLK_TCK") if hasattr(os, "sysconf") else 100


@dataclass(frozen=True)
class Processes:
    pids: tuple[int, ...]  # by this node's numbering

    def __bool__(self) -> bool:
        return bool(self.pids)

    def memory(self) -> int:
        return self._sum("status", "VmRSS") * 1024

    def own_memory(self) -> int:
        """Return the bytes that the kernel cannot drop, in RAM or in swap. Mapped files are not."""
        return self._sum("status", "RssAnon|RssShmem|VmSwap") * 1024

    def swapped(self) -> int:
        return self._sum("status", "VmSwap") * 1024

    def locked_memory(self) -> int:
        return self._sum("status", "VmLck") * 1024

    def device_accounts(self, folder: str) -> list[dict[str, str]]:
        """Return the fields of fdinfo for each file that they have open in a folder."""
        texts = (
            _text(pid, f"fdinfo/{number}")
            for pid, number, path in self._open_files()
            if path.startswith(f"{folder}/")
        )
        return [dict(re.findall(r"^([\w-]+):\s*(.*)$", it, re.MULTILINE)) for it in texts]

    def bytes_loaded(self) -> int:
        """Return a number that grows while a model loads, whether the file is read or mapped."""
        return self.memory() + self._sum("io", "rchar|read_bytes")

    def bytes_read(self) -> int:
        """Estimate how much of a model is loaded. A mapped file shows only as memory."""
        return max(self.memory(), self._sum("io", "rchar"))

    def cpu_seconds(self) -> float:
        return sum(int(ticks) for pid in self.pids for ticks in _stat(pid)[12:14]) / TICKS

    def has_open(self, device: str) -> bool:
        return any(path == device for _, _, path in self._open_files())

    def _open_files(self) -> Iterator[tuple[int, str, str]]:
        """Yield the process, the number and the path of each descriptor."""
        for pid in self.pids:
            with suppress(OSError):
                for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                    with suppress(OSError):
                        yield pid, descriptor.name, str(descriptor.readlink())

    def _sum(self, file: str, fields: str) -> int:
        total = 0
        for pid in self.pids:
            with suppress(OSError):
                text = Path(f"/proc/{pid}/{file}").read_text(errors="replace")
                total += sum(map(int, re.findall(rf"^(?:{fields}):\s*(\d+)", text, re.MULTILINE)))
        return total


def own_id() -> int:
    return os.getpid()


def allow_interrupts() -> None:
    """From now on, SIGINT raises KeyboardInterrupt in this process."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def of_container(first: int) -> Processes:
    """Find the processes of a container, given the ID of its first one."""
    namespace = _namespace(first)
    return Processes(tuple(pid for pid in _all() if namespace and _namespace(pid) == namespace))


def named(program: str) -> Processes:
    """Find the processes of a program, and all that they have started."""
    return _with_descendants(lambda _, name: name == program)


def running(program: str) -> list[int]:
    """Find the processes whose command line starts with this program, lowest ID first."""
    return sorted(pid for pid in _all() if PurePath(argv(pid)[0]).name == program)


def argv(pid: int) -> list[str]:
    return _text(pid, "cmdline").split("\0")[:-1] or [""]


def environment(pid: int) -> list[str]:
    return _text(pid, "environ").split("\0")[:-1]


def executable(pid: int) -> str:
    return str(Path(f"/proc/{pid}/exe").readlink())


def folder(pid: int) -> str:
    """Return its working directory."""
    with suppress(OSError):
        return str(Path(f"/proc/{pid}/cwd").readlink())
    return "/"


def identity(pid: int) -> tuple[str, ...]:
    """Return the IDs of its user, its group and its other groups."""
    fields = dict(re.findall(r"(?m)^(Uid|Gid|Groups):(.*)", _text(pid, "status")))
    first = (id for name in ("Uid", "Gid") for id in fields.get(name, "").split()[:1])
    return (*first, *fields.get("Groups", "").split())


def control_group(pid: int) -> str:
    return _text(pid, "cgroup")


def lock_limit(pid: int) -> int | None:
    """Return how many bytes a process may lock, or None if there is no limit."""
    limit = re.search(r"^Max locked memory +(\d+)", _text(pid, "limits"), re.MULTILINE)
    return int(limit[1]) if limit else None


def everyone() -> Processes:
    return Processes(tuple(_all()))


def parent_name(pid: int) -> str:
    return "".join(name for parent in _stat(pid)[2:3] for name in _stat(int(parent))[:1])


def start_ticks(pid: int) -> str:
    return "".join(_stat(pid)[20:21])


def _text(pid: int, file: str) -> str:
    with suppress(OSError):  # it has just ended
        return Path(f"/proc/{pid}/{file}").read_bytes().decode(errors="surrogateescape")
    return ""


def using_device(device: str) -> dict[int, str]:
    """Name each process that has a device open."""
    pids = (pid for pid in _all() if Processes((pid,)).has_open(device))
    return {pid: name for pid in pids for name in _stat(pid)[:1]}


def descendants_of(first: int) -> Processes:
    return _with_descendants(lambda pid, _: pid == first)


def _with_descendants(is_wanted: Callable[[int, str], bool]) -> Processes:
    stats = {pid: fields for pid in _all() if (fields := _stat(pid))}
    found = [pid for pid, fields in stats.items() if is_wanted(pid, fields[0])]
    for parent in found:
        found += [pid for pid in stats if stats[pid][2] == str(parent) and pid not in found]
    return Processes(tuple(found))


def _all() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]  # noqa: PTH208 (polled)


def _namespace(pid: int) -> str | None:
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/ns/pid")  # noqa: PTH115
    return None


def _stat(pid: int) -> list[str]:
    """Return the fields of proc_pid_stat(5), from the name on."""
    with suppress(OSError):
        text = Path(f"/proc/{pid}/stat").read_text(errors="replace")
        name, _, rest = text.partition("(")[2].rpartition(")")
        return [name, *rest.split()]
    return []
