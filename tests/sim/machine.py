"""A simulated Linux machine: a Proxmox host, a guest of one, or a machine of its own."""

import uuid
from signal import SIGKILL, SIGSTOP

from llamaops.agent.system.commands import CommandResult
from tests.sim import debian, firewall
from tests.sim.disk import Disk
from tests.sim.pipes import Pipe
from tests.sim.process import Process
from tests.sim.scheduler import Signal, Unmodelled, scheduler
from tests.sim.systemd import Systemd

STARTING = 0.02  # seconds that any program takes to start


class Machine:
    def __init__(self, name, folder, card, host=None):
        self.name, self.disk, self.card, self.host = name, Disk(folder / name), card, host
        self.has_keys_from = 0  # the time from which sshd accepts a login
        self.cores, self.memory = 6, 24 * 2**30
        self.is_unprivileged, self.blocked_devices, self.guests = False, set(), {}
        self.processes, self.listeners, self.init = {}, {}, None
        self.docker, self.packages, self.on_boot = None, {}, []
        self.runs_sshd, self.ssh_connections = True, []
        self.has_dns = True
        self.rules, self.can_end_sockets = [], True  # of iptables; and whether `ss -K` works
        self.sysfs_watchers = host.sysfs_watchers if host else []  # each is called before a read
        self.lock_limit = 8 * 2**20  # or None
        self.systemd = Systemd(self)
        # Each is called with the machine and its arguments. None is a program that is not installed.
        self.programs = debian.PROGRAMS | firewall.PROGRAMS | self.systemd.programs()
        self._breakpoint = None
        for path in ("/etc/systemd/system", "/var/lib", "/var/log", "/var/tmp", "/opt", "/root"):
            self.disk(path).mkdir(parents=True, exist_ok=True)
        self.disk.write(firewall.RELAY, "")

    @property
    def is_up(self):
        return bool(self.init and self.init.is_alive)

    def boot(self):
        self.boot_id, self.booted_at = str(uuid.uuid4()), scheduler.now
        self.rules = []
        self.disk.remove("/run")
        self.disk("/run/lock").mkdir(parents=True)
        if self.host:
            self.disk.write("/run/systemd/container", "lxc\n")
        for prepare in self.on_boot:
            prepare()
        self.init = Process(self, ["systemd"], self.systemd.boot)

    def power_off(self):
        """As at a power cut. After an orderly shutdown, all has been synced and nothing runs."""
        for guest in self.guests.values():
            guest.power_off()
        for process in list(self.processes.values()):
            process.exit(-SIGKILL)
        self.disk.lose_power()

    def spawn(self, *argv, **options):
        """Start a program. Raises FileNotFoundError if it is not installed."""
        argv = list(map(str, argv))
        program = self._program(argv[0])

        def main():
            scheduler.sleep(STARTING)
            return program(self, argv[1:])

        return Process(self, argv, main, **options)

    def run(self, *argv, feed=b"", env=(), timeout=None):
        process = self.spawn(*argv, env=env, stdin=Pipe(feed, is_closed=True), stderr=Pipe())
        try:
            if process.wait(timeout) is None:
                raise TimeoutError
        finally:
            process.signal(SIGKILL)
        return CommandResult(process.status, process.stdout.text, process.stderr.text)

    def __call__(self, *argv):
        """Run a program that must succeed, and return its output."""
        ran = self.run(*argv)
        assert ran.status == 0, ran
        return ran.out

    def become(self, *argv):
        """Run a program on this machine with the current process's streams, and return its status."""
        caller = scheduler.process
        streams = {"stdin": caller.stdin, "stdout": caller.stdout, "stderr": caller.stderr}
        try:
            return self.spawn(*argv, env=caller.env, **streams).wait()
        except FileNotFoundError:
            caller.stderr.write(f"{argv[0]}: not found\n".encode())
            return 127

    def forget(self, process):
        del self.processes[process.pid]
        self.disk.close_files_of(process)

    def visible_processes(self):
        """By their IDs as text. A host sees its guests' too."""
        machines = (self, *self.guests.values())
        return {str(pid): it for machine in machines for pid, it in machine.processes.items()}

    def find(self, *words):
        """The running process whose arguments hold these words, if there is one."""
        found = (it for it in self.processes.values() if set(words) <= {it.name, *it.argv})
        return next(found, None)

    def step(self, description):
        """Called before each command that the agent runs, and before each of its writes."""
        process = scheduler.process
        if scheduler.has_ended or (self._breakpoint and self._breakpoint(process, description)):
            scheduler.sleep(0)

    def freeze_at(self, is_the_step):
        """Freeze the first process that comes to such a step. The signal tells when."""
        reached = Signal()

        def check(process, description):
            if is_the_step(process, description):
                self._breakpoint = None
                process.signal(SIGSTOP)
                reached.notify()
            return process.is_frozen

        self._breakpoint = check
        return reached

    def _program(self, path):
        name = path.rpartition("/")[2]
        if name not in self.programs and self.disk(path).is_file():
            return debian.script(self.disk.read(path))
        if name not in self.programs and not path.startswith("/"):
            raise Unmodelled(f"{self.name} has no simulation of the program {name}")
        if not self.programs.get(name):
            raise FileNotFoundError(2, "No such file or directory", path)
        return self.programs[name]
