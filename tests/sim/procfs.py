"""A machine's /proc."""

from llamaops.agent.system.processes import TICKS


def read(machine, path):
    """A file's text, a link's target, or the names in a folder."""
    match path.split("/")[2:]:
        case []:
            return list(machine.visible_processes())
        case ["sys", "kernel", "random", "boot_id"]:
            return f"{machine.boot_id}\n"
        case ["self", "uid_map"]:
            return "0 100000 65536\n" if machine.is_unprivileged else "0 0 4294967295\n"
        case ["devices"]:
            return f"Character devices:\n{machine.card.registered_majors()}\nBlock devices:\n"
        case ["driver", "nvidia", "gpus", address, "information"] if machine.card.version:
            minor = next(it for it, at in machine.card.addresses.items() if at == address)
            return f"Model: \t\t GTX 1060\nDevice Minor: \t {minor}\n"
        case ["meminfo"]:
            used = sum(process.memory for process in machine.processes.values())
            total, free = machine.memory // 1024, (machine.memory - used) // 1024
            return f"MemTotal: {total} kB\nMemAvailable: {free} kB\n"
        case ["stat"]:
            busy = sum(process.cpu_seconds for process in machine.processes.values())
            cores = "".join(f"cpu{core} 0\n" for core in range(machine.cores))
            return f"cpu {round(busy * TICKS)} 0 0 0 0 0 0 0\n{cores}"
        case [pid, *rest] if process := machine.visible_processes().get(pid):
            return _of_process(process, rest)
    raise FileNotFoundError(2, "No such file or directory", path)


def _of_process(process, names):
    match names:
        case ["ns", "pid"]:
            return f"pid:[{id(process.container or process.machine)}]"
        case ["stat"]:
            parent, ticks = process.parent.pid if process.parent else 0, process.cpu_seconds * TICKS
            times = f"{round(ticks)} {'0 ' * 7}{process.pid}"  # its ID stands for its start time
            return f"{process.pid} ({process.name[:15]}) S {parent} {'0 ' * 9}{times}"
        case ["cgroup"]:
            return f"0::{getattr(process, 'control_group', '') or _control_group(process)}\n"
        case ["status"]:
            own, swapped = int(process.memory) // 1024, process.swapped // 1024
            user, group = (process.container.user if process.container else "0:0").split(":")
            ids = f"Uid:\t{user}\t{user}\nGid:\t{group}\t{group}\nGroups:\t\n"
            return f"{ids}VmRSS: {own} kB\nRssAnon: {own} kB\nVmSwap: {swapped} kB\n"
        case ["limits"]:
            is_lifted = not process.container or process.container.lifts_memlock
            limit = (process.machine.lock_limit if is_lifted else 8 * 2**20) or "unlimited"
            return f"Max locked memory         {limit}    {limit}    bytes\n"
        case ["fdinfo", _]:
            return process.machine.card.fdinfo(process)
        case ["io"]:
            return "rchar: 0\nread_bytes: 0\n"
        case ["cmdline"]:
            return "".join(f"{word}\0" for word in process.argv)
        case ["environ"]:
            return "".join(f"{name}={value}\0" for name, value in process.env.items())
        case ["fd"]:
            return [str(number) for number, _ in enumerate(process.open_devices)]
        case ["fd", number]:
            return process.open_devices[int(number)]
    raise FileNotFoundError(2, "No such file or directory", "/".join(names))


def _control_group(process):
    if process.container:
        return f"/system.slice/docker-{process.container.id}.scope"
    return f"/system.slice/{process.unit.name}" if process.unit else "/user.slice"
