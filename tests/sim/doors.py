"""Everything of the product that is replaced, so that it runs on simulated machines."""

import concurrent.futures
import contextlib
import functools
import importlib
import os
import pathlib
import pkgutil
import queue
import signal
import threading
import time
from types import SimpleNamespace

import jinja2

import llamaops
from llamaops.agent import progress
from llamaops.agent.system import commands, dockerd, downloads, http, namespaces, packets, relay
from llamaops.remote import connection, target
from tests.sim import firewall, network, ssh, threads
from tests.sim.paths import SimPath, simulated_os
from tests.sim.scheduler import scheduler

_compiled = {}


def _execute(argv, env, feed, timeout):
    machine = scheduler.process.machine
    machine.step(f"run {' '.join(map(str, argv))}")
    try:
        return machine.run(*argv, feed=(feed or "").encode(), env=env, timeout=timeout)
    except FileNotFoundError:
        return commands.CommandResult(commands.NOT_FOUND, "", f"{argv[0]} is not installed")
    except TimeoutError:
        return commands.CommandResult(
            commands.TIMED_OUT, "", f"it did not end within {timeout:.0f} s"
        )


def _stream(*argv, quiet, env=commands.ENVIRONMENT):
    machine = scheduler.process.machine
    machine.step(f"run {' '.join(map(str, argv))}")
    process = machine.spawn(*argv, env=env)
    process.on_exit.append(process.stdout.close)
    process.stdout.timeout = quiet
    try:
        while True:
            try:
                if not (line := process.stdout.readline()):
                    return process.status
                yield line.decode().rstrip()
            except TimeoutError:
                yield None
    finally:
        process.signal(signal.SIGKILL)


def _send_to_dockerd(request):
    if not (docker := scheduler.process.machine.docker):
        raise FileNotFoundError(2, "No such file or directory")
    return docker.answer(request, dockerd.TIMEOUT)


def _handle_signal(_number, handler):
    scheduler.process.ignores_interrupts = handler is signal.SIG_IGN


def _listen(listener):
    scheduler.process.globals["listener"] = listener


def _report(event):
    own = scheduler.process.globals if scheduler.process else {}
    own.get("listener", progress.to_journal)(event)


def _compile_once(jinja, source, name=None, filename=None, real=jinja2.Environment.compile):
    """Only for speed: every command compiles the same templates."""
    if (source, filename) not in _compiled:
        _compiled[source, filename] = real(jinja, source, name, filename)
    return _compiled[source, filename]


# Wherever a module of the product has the first of a pair under any name, it gets the second.
EVERYWHERE = [
    (
        time,
        SimpleNamespace(
            monotonic=lambda: scheduler.now, time=lambda: scheduler.wall, sleep=scheduler.sleep
        ),
    ),
    (commands.execute, _execute),
    (commands.stream, _stream),
    (dockerd.send, _send_to_dockerd),
    (http.connection_to, network.Connection),
    (relay.relay_to, network.relay_to),
    (http.free_port, firewall.free_port),
    (packets.sent_from, firewall.sent_from),
    (http.try_to_listen, network.try_to_listen),
    (namespaces.network_of, contextlib.nullcontext),  # all processes share the node's ports
    (downloads.open_url, network.open_url),
    (connection.connect, ssh.connect),
    (target.resolve, ssh.resolve),
    (progress.listen, _listen),
    (threading, threads.threading),
    (queue.SimpleQueue, threads.SimpleQueue),
    (concurrent.futures.Future, threads.Future),
    (concurrent.futures.ThreadPoolExecutor, threads.ThreadPoolExecutor),
    (concurrent.futures.wait, threads.wait),
]
IN_THE_AGENT = [
    (pathlib.Path, SimPath),
    (os, simulated_os),
    (signal, SimpleNamespace(**vars(signal) | {"signal": _handle_signal})),
]


@functools.cache
def replacements():
    """Each module, a name in it, and its simulated value."""
    found = [(progress, "_listener", _report), (jinja2.Environment, "compile", _compile_once)]
    for listed in pkgutil.walk_packages(llamaops.__path__, "llamaops."):
        module = importlib.import_module(listed.name)
        in_the_agent = listed.name.startswith("llamaops.agent.")
        for name, value in vars(module).items():
            if (simulated := _simulated(value, in_the_agent)) is not None:
                found.append((module, name, simulated))
    return found


def _simulated(value, in_the_agent):
    for real, simulated in EVERYWHERE + (IN_THE_AGENT if in_the_agent else []):
        if value is real:
            return simulated
    if isinstance(value, threading.Event):
        return threads.PerProcess(threads.Event)
    if isinstance(value, type(threading.Lock()) | type(threading.RLock())):
        return threads.PerProcess(threads.Lock)
    return SimPath(value) if in_the_agent and isinstance(value, pathlib.Path) else None
