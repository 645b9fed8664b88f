"""Debian's own programs, as far as the product and the tests use them."""

import json
import re
import shlex
import sys

from llamaops.agent import main as agent
from llamaops.remote.session import GREETING
from tests.sim import network
from tests.sim.options import split_options
from tests.sim.scheduler import Unmodelled, scheduler

INSTALLING = 5  # seconds for one package
INSTALLERS = {}  # by package: what installing it does to a machine
SCRIPTS = {}  # by the first word after `#!simulated`: a program that was downloaded


def python(machine, args):
    """Every Python program on a node is the agent, however it got there."""
    if args == ["-c", "import ssl"]:
        return 0
    if "-c" in args:
        print(GREETING)
        size = re.search(r"read\((\d+)\)", args[args.index("-c") + 1])
        sys.stdin.buffer.read(int(size[1]))
        return agent.main(args[args.index("-c") + 2 :])
    file, *words = split_options(args)[1]
    return agent.main(words) if machine.disk(file).exists() else f"can't open file {file}"


def script(text):
    """The program that an executable file is."""
    first, *lines = text.splitlines() or [""]
    if not text or ("python3 -IS" in first and not text.endswith("}})\n")):
        return lambda *_: "it is empty, or cut short"
    if "python3" in first:
        return lambda _, args: agent.main(args)
    if first.startswith("#!simulated"):
        _, name, *words = first.split()
        return lambda machine, args: SCRIPTS[name](machine, [*words, *args])
    return lambda machine, _: sh(machine, ["-c", "\n".join(lines)])


def sh(machine, args):
    """Commands joined by `&&` or on lines of their own, and the few longer scripts in use."""
    text = args[1]
    if "apt-get install" in text:
        return apt_get(machine, ["install", "python3"])
    if "no VRAM in use" in text:  # the hand-built guard
        is_idle = not any(process.vram_mib for process in machine.processes.values())
        return is_idle and machine.become("docker", "restart", "llama-cpp")
    for command in filter(str.strip, re.split(r"&&|\n", text)):
        words = shlex.split(command)
        if words[0] == "echo" and words[-2] == ">":
            machine.disk.write(words[-1], f"{' '.join(words[1:-2])}\n")
            continue
        is_negated = words[0] == "!"
        if bool(machine.become(*words[is_negated:])) != is_negated:
            return 1
    return 0


def dpkg_query(machine, args):
    options, names = split_options(args)
    if not names:  # no simulated package is cut off while it is unpacked
        return print(*(f"ok {name}" for name in machine.packages), sep="\n")
    (name,) = names
    if "--search" in options:
        return None if "libnvidia-ml1" in machine.packages else f"no path matches {name}"
    print(machine.packages.get(name, ""), end="")
    return name not in machine.packages


def dpkg(machine, _args):
    """`--configure`, which finishes what an interruption has left."""
    for name in [name for name, state in machine.packages.items() if state != "installed"]:
        install(machine, name)


def apt_get(machine, args):
    verb, *names = split_options(args, ("-o",))[1]
    if verb == "update":
        return 0
    if "--format=$(SITE)" in args:
        return print("http://localhost/debian")
    if verb == "indextargets":
        sources = map(machine.disk.read, machine.disk.glob("/etc/apt/sources.list.d/*.list"))
        return print(*(text.split()[-1] for text in sources), sep="\n")
    if not machine.has_dns:
        return "E: Temporary failure resolving the mirror"
    if set(machine.packages.values()) - {"installed"}:
        return "E: dpkg was interrupted, you must manually run 'dpkg --configure -a'"
    for name in names:
        if name not in INSTALLERS and not re.search("headers|dkms|build-essential|ca-cert", name):
            return f"E: Unable to locate package {name}"
        machine.packages[name] = "half-configured"
        scheduler.sleep(INSTALLING)
        install(machine, name)
    return 0


def install(machine, *names):
    for name in names:
        INSTALLERS.get(name, lambda _: None)(machine)
        if kernel := re.fullmatch(r"proxmox-headers-(.*-pve)", name):
            machine.disk(f"/lib/modules/{kernel[1]}/build").mkdir(parents=True, exist_ok=True)
        machine.packages[name] = "installed"


def curl(machine, args):
    valued = ("--retry", "--max-time", "--output", "--speed-time", "--speed-limit")
    options, (url,) = split_options(args, valued)
    try:
        content = network.open_url(url, {}).read()
    except OSError as error:
        return f"curl: (22) {error}"
    return machine.disk.write(options["--output"][0], content)


def grep(machine, args):
    pattern, file = split_options(args)[1]
    return not re.search(pattern, machine.disk.read(file), re.MULTILINE)


def cat(machine, patterns):
    files = [file for pattern in patterns for file in machine.disk.glob(pattern)]
    print(*map(machine.disk.read, files), sep="", end="")


def find(machine, args):
    """Only to tell which device nodes may be opened."""
    if "-readable" not in args:
        raise Unmodelled(f"find {args}")
    paths = (path for path in args if path.startswith("/") and machine.disk(path).exists())
    print(*(path for path in paths if path not in machine.blocked_devices), sep="\n")


def ip(_machine, _args):
    """`ip -json -4 address show scope global`, with loopback addresses for the real ones."""
    addresses = {"docker0": "127.0.17.1", "eth0": "127.0.10.4"}
    print(
        json.dumps(
            [{"ifname": name, "addr_info": [{"local": it}]} for name, it in addresses.items()]
        )
    )


def env(machine, args):
    """Only to run a program in another folder."""
    folder = args[0].removeprefix("--chdir=")
    scheduler.process.cwd = folder
    return machine.become(*(re.sub(r"^\./", f"{folder}/", it) for it in args[1:]))


def timeout(machine, args):
    seconds, *argv = args[args[0].startswith("--kill-after") :]
    caller = scheduler.process
    streams = {"stdin": caller.stdin, "stdout": caller.stdout, "stderr": caller.stderr}
    child = machine.spawn(*argv, env=caller.env, **streams)
    if child.wait(float(seconds)) is None:
        child.exit(1)
        return 124
    return child.status


PROGRAMS = {
    "env": env,
    "ip": ip,
    "python3": python,
    sys.executable.rpartition("/")[2]: python,
    "sh": sh,
    "dpkg-query": dpkg_query,
    "dpkg": dpkg,
    "apt-get": apt_get,
    "curl": curl,
    "grep": grep,
    "cat": cat,
    "find": find,
    "ls": lambda machine, args: print(*(it for it in args if machine.disk(it).exists())),
    "rm": lambda machine, args: machine.disk.remove(args[-1]),
    "touch": lambda machine, args: machine.disk.append(args[-1], ""),
    "test": lambda machine, args: not machine.disk(args[-1]).exists(),
    "sleep": lambda _, args: scheduler.sleep(float(args[0])),
    "timeout": timeout,
    "getent": lambda machine, args: print("127.0.0.1", args[-1]) if machine.has_dns else 2,
    "ldconfig": lambda *_: 0,
    **dict.fromkeys(("docker", "dkms", "nvidia-smi", "nvidia-modprobe", "nvidia-ctk")),
}
INSTALLERS["python3"] = lambda machine: machine.programs.update(python3=python)
INSTALLERS["curl"] = lambda machine: machine.programs.update(curl=curl)
