"""SSH: what `Session` uses of a Fabric connection and of its channels."""

import shlex
from contextlib import suppress
from pathlib import Path

from llamaops.remote.connection import NoAnswer
from llamaops.remote.target import LoginRefused, Route
from tests.sim.pipes import Pipe
from tests.sim.scheduler import scheduler

machines = {}  # by the name that the inventory gives in ansible_host


def resolve(target):
    folder = Path(target.folder)
    keys, known = (folder / "id_ed25519",), (folder / "known_hosts",)
    name = target.destination
    return Route(name, 22, "root", 10, keys, True, None, name, known, None, None)


def connect(name, route, _prompts):
    scheduler.sleep(0.05)
    machine = machines.get(route.hostname)
    if not machine or not machine.is_up or not machine.runs_sshd:
        raise NoAnswer(name, f"cannot connect to {route.hostname} port 22", "Check the host.")
    if scheduler.now < machine.has_keys_from:
        raise LoginRefused(name, "it accepts none of your keys", "Check ansible_user.")
    return Connection(machine)


class Connection:
    user, gateway = "root", None

    def __init__(self, machine):
        self.machine, self.client, self.channels = machine, self, []
        scheduler.process.on_exit.append(self.close)
        machine.ssh_connections.append(self)

    def create_session(self):
        self.channels.append(Channel(self.machine))
        return self.channels[-1]

    def close(self):
        for channel in self.channels:
            channel.close()

    def go_silent(self):
        """As when a cable is pulled: neither end is told."""
        for channel in self.channels:
            channel.output.write = channel.output.close = lambda *_: None


class Channel:
    def __init__(self, machine):
        self.machine, self.input, self.output = machine, Pipe(), Pipe()

    def set_combine_stderr(self, _on):
        """Both streams always go to the one pipe."""

    def settimeout(self, seconds):
        self.output.timeout = seconds

    def exec_command(self, command):
        if not self.machine.is_up:
            raise EOFError("the host has gone")
        try:
            process = self.machine.spawn(
                *shlex.split(command), stdin=self.input, stdout=self.output
            )
        except FileNotFoundError as error:
            self.output.write(f"{error.filename}: command not found\n".encode())
            self.close()
        else:
            process.on_exit.append(self.close)

    def sendall(self, data):
        with suppress(BrokenPipeError):
            self.input.write(data)

    def makefile(self, *_):
        return self.output

    def close(self):
        self.input.close()
        self.output.close()
