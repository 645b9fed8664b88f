"""A simulated process: a Python function with its own threads, streams and signals."""

import itertools
import sys
from signal import SIGCONT, SIGINT, SIGKILL, SIGSTOP, SIGTERM

from tests.sim.pipes import Pipe, TextStream
from tests.sim.scheduler import Signal, scheduler

_pids = itertools.count(100)


class Process:
    """`main` returns an exit status, or an error message. `machine` is None on the operator's."""

    def __init__(self, machine, argv, main, *, env=(), stdin=None, stdout=None, stderr=None):
        self.machine, self.argv, self.env, self.pid = machine, list(argv), dict(env), next(_pids)
        self.name = self.argv[0].rpartition("/")[2]
        self.stdin = stdin or Pipe(is_closed=True)
        self.stdout = stdout or Pipe()
        self.stderr = stderr or self.stdout
        self.streams = [TextStream(pipe) for pipe in (self.stdin, self.stdout, self.stderr)]

        self.parent = parent = scheduler.process
        inherits = parent and parent.machine is machine
        self.unit, self.container = (parent.unit, parent.container) if inherits else (None, None)
        self.cwd = parent.cwd if inherits else "/"

        self.status, self.ended, self.on_exit = None, Signal(), []
        self.is_frozen, self.parked, self._pending = False, [], []
        self.on_terminate, self.ignores_interrupts = None, False
        self.globals = {}  # its own copy of what the product keeps in modules
        self.open_devices, self.memory, self.vram_mib = (), 2**20, 0
        self.swapped = 0
        self.cards = []  # the addresses of those that its VRAM is spread over
        self.cores_busy, self._cpu_seconds, self._cpu_since = 0, 0.0, scheduler.now
        if machine:
            machine.processes[self.pid] = self
        self.main_thread = self.start_thread(lambda: self._run(main))

    @property
    def is_alive(self):
        return self.status is None

    def vram_on(self, address):
        return self.vram_mib // len(self.cards) if address in self.cards else 0

    def start_thread(self, work):
        return scheduler.spawn(work, self)

    def wait(self, timeout=None):
        """Its exit status, or None if it still runs."""
        self.ended.wait_until(lambda: not self.is_alive, timeout)
        return self.status

    def signal(self, number):
        if number == SIGSTOP:
            self._count_cpu()
            self.is_frozen = True
        elif number == SIGCONT:
            self._thaw()
        elif number == SIGKILL:
            self.exit(-number)
        elif self.is_frozen:
            self._pending.append(number)
        elif number == SIGINT:
            self._interrupt()
        elif number == SIGTERM and self.on_terminate:
            self.start_thread(self.on_terminate)
        else:
            self.exit(-number)

    def exit(self, status):
        """Its threads never run again, so none of their `finally` blocks does either."""
        if not self.is_alive:
            return
        self.compute(0)
        self.status, self.is_frozen = status, False
        if self.machine:
            self.machine.forget(self)
        for callback in self.on_exit:
            callback()
        self.ended.notify()

    def compute(self, cores):
        """From now on, it keeps so many cores busy."""
        self._count_cpu()
        self.cores_busy = cores

    @property
    def cpu_seconds(self):
        self._count_cpu()
        return self._cpu_seconds

    def _count_cpu(self):
        if not self.is_frozen:
            self._cpu_seconds += self.cores_busy * (scheduler.now - self._cpu_since)
        self._cpu_since = scheduler.now

    def _thaw(self):
        self._count_cpu()
        self.is_frozen = False
        scheduler.ready.extend(self.parked)
        self.parked.clear()
        while self._pending:
            self.signal(self._pending.pop())

    def _interrupt(self):
        if not self.ignores_interrupts and (wait := self.main_thread.waiting):
            wait.end()
            wait.result = KeyboardInterrupt()

    def _run(self, main):
        try:
            status = main()
        except SystemExit as end:
            status = end.code
        except KeyboardInterrupt:
            status = -SIGINT
        if isinstance(status, str):
            print(status, file=sys.stderr)
        self.exit(1 if isinstance(status, str) else int(status or 0))
