"""The Docker daemon: images, containers, restart policies, and its socket."""

import hashlib
import itertools
import json
import re
import shlex
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import PurePosixPath
from signal import SIGKILL, SIGTERM
from urllib.parse import parse_qs, unquote, urlsplit

from llamaops.agent.adopt.wrapper import MARK
from tests.sim import nvidia
from tests.sim.llama_main import llama_server
from tests.sim.pipes import Pipe
from tests.sim.process import Process
from tests.sim.scheduler import Signal, scheduler
from tests.sim.threads import Future

ALL_CARDS = {"Driver": "", "Count": -1, "DeviceIDs": None, "Capabilities": [["gpu"]]}
_numbers = itertools.count()


class DockerError(Exception):
    pass


def new_id():
    return hashlib.sha256(str(next(_numbers)).encode()).hexdigest()


@dataclass
class Image:
    build: int = 9222  # of the llama-server in it
    tags: list = field(default_factory=list)
    digests: list = field(default_factory=list)  # only a pulled image has one
    entrypoint: tuple = ("/app/llama-server",)
    backend: str = ""  # ROCm, or else whichever suits the card
    slowness: float = 1
    answers_garbage: bool = False
    bug: str = ""  # one of `bugs.BUGS`
    lacks: str = ""  # a library that its CUDA backend needs
    scripts: dict = field(
        default_factory=dict
    )  # each one's path, and its command for an environment
    id: str = field(default_factory=lambda: f"sha256:{new_id()}")


class Log(Pipe):
    def __init__(self):
        super().__init__()
        self._times = []

    def write(self, data):
        self._times.append((scheduler.wall, len(self.data)))
        super().write(data)

    def between(self, since, until):
        start = next((place for time, place in self._times if time >= since), len(self.data))
        end = next((place for time, place in self._times if time > until), len(self.data))
        return bytes(self.data[start:end])


@dataclass(eq=False)
class Container:
    name: str
    image: Image
    image_name: str
    command: list
    entrypoint: list | None = None
    env: dict = field(default_factory=dict)
    labels: dict = field(default_factory=dict)
    mounts: dict = field(default_factory=dict)  # the node's path for each one inside
    ports: dict | None = None  # the node's port for each one inside; None on the host's network
    restart_policy: str = "no"
    wants_gpu: bool = False
    gpu_driver: str = ""
    user: str = "0:0"
    devices: list = field(default_factory=list)
    lifts_memlock: bool = False
    networks: dict = field(default_factory=dict)  # its names on each

    def __post_init__(self):
        self.id, self.log, self.process = new_id(), Log(), None
        self.entrypoint = self.entrypoint or list(self.image.entrypoint)
        self.started_at, self.restarts, self.exit_code, self.error = 0, 0, 0, ""
        self.is_stopped_by_hand, self.is_restarting, self.has_lost_the_card = False, False, False
        self.starts, self.deaths, self.pause_before_restart = [], [], 0.1

    @property
    def is_running(self):
        return bool(self.process and self.process.is_alive)

    def on_the_node(self, path):
        holders = [mount for mount in self.mounts if PurePosixPath(path).is_relative_to(mount)]
        mount = max(holders, key=len, default=None)
        return self.mounts[mount] + path.removeprefix(mount) if mount else f"/nowhere{path}"

    def describe(self):
        """As `docker inspect` does."""
        status = "running" if self.is_running else "restarting" if self.is_restarting else "exited"
        bindings = {
            f"{inner}/tcp": [{"HostIp": "0.0.0.0", "HostPort": str(outer)}]
            for inner, outer in (self.ports or {}).items()
        }
        return {
            "Id": self.id,
            "Name": f"/{self.name}",
            "Image": self.image.id,
            "RestartCount": self.restarts,
            "HostnamePath": f"/var/lib/docker/containers/{self.id}/hostname",
            "State": {
                "Status": status,
                "Running": status != "exited",
                "Pid": self.process.pid if self.is_running else 0,
                "StartedAt": f"{datetime.fromtimestamp(self.started_at, UTC):%FT%T.%f}Z",
                "ExitCode": self.exit_code,
                "Error": self.error,
            },
            "Config": {
                "Image": self.image_name,
                "Entrypoint": self.entrypoint,
                "Cmd": self.command,
                "Env": [f"{name}={value}" for name, value in self.env.items()],
                "Labels": self.labels,
            },
            "Mounts": [
                {"Type": "bind", "Destination": to, "Source": it, "RW": True}
                for to, it in self.mounts.items()
            ],
            "HostConfig": {
                "NetworkMode": "host" if self.ports is None else "bridge",
                "RestartPolicy": {"Name": self.restart_policy},
                "Devices": [{"PathOnHost": it, "PathInContainer": it} for it in self.devices],
                "DeviceRequests": [ALL_CARDS | {"Driver": self.gpu_driver}]
                if self.wants_gpu
                else None,
                "PortBindings": bindings,
            },
            # Every container shares the node's ports here, so loopback stands for its own address.
            "NetworkSettings": {
                "Ports": bindings,
                "Networks": {"bridge": {"IPAddress": "127.0.0.1"}},
            },
        }


class Docker:
    def __init__(self, machine):
        self.machine, self.daemon = machine, None
        self.images, self.containers, self.registry = [], [], {}
        self.published, self.builds = (
            [],
            [],
        )  # each image that was ever pulled, and each commit built
        self.build_cache, self.runc_error = [], ""
        self.compose_version, self.external = "2.26.1", set()  # networks and volumes
        self.loses_the_card = False  # for each new container, until the daemon restarts
        self.build_error = ""  # with which every build fails
        self.on_start = []  # each is called with a server's process as it starts

    def run_daemon(self):
        """The main thread of dockerd."""
        self.daemon, self.loses_the_card = scheduler.process, False
        self.daemon.on_terminate = self._shut_down
        for container in self.containers:
            if container.is_running:  # it has outlived the last daemon
                container.process.signal(SIGKILL)
            if self._restarts_by_policy(container):
                self._try_to_start(container)
        Signal().wait()

    def _shut_down(self):
        daemon, self.daemon = self.daemon, None
        for container in self.containers:
            self._end(container, 10)
        daemon.exit(0)

    def call(self, work, timeout=None):
        """Have the daemon do something. It finishes that even if the caller is killed."""
        if not (daemon := self.daemon) or not daemon.is_alive:
            raise DockerError("Cannot connect to the Docker daemon. Is the docker daemon running?")
        result, changed = Future(), Signal()
        result.add_done_callback(lambda _: changed.notify())

        def run():
            try:
                result.set_result(work())
            except DockerError as error:
                result.set_exception(error)

        daemon.start_thread(run)
        daemon.on_exit.append(changed.notify)
        if not changed.wait_until(lambda: result.done() or not daemon.is_alive, timeout):
            raise TimeoutError("timed out")
        if not result.done():
            raise DockerError("error during connect: EOF")
        daemon.on_exit.remove(changed.notify)
        return result.result()

    def answer(self, request, timeout):
        """The reply to a request on the socket."""
        target = urlsplit(request.split()[1].decode())
        if target.path == "/system/df":
            cache = self.call(lambda: json.dumps({"BuildCache": self.build_cache}), timeout)
            return f"HTTP/1.0 200 OK\r\n\r\n{cache}".encode()
        _, _, name, page = target.path.split("/")
        query = {key: float(values[0]) for key, values in parse_qs(target.query).items()}
        try:
            container = self.call(lambda: self.find(unquote(name)), timeout)
        except DockerError:
            raise ConnectionRefusedError(111, "Connection refused") from None
        if not container:
            return b"HTTP/1.0 404 Not Found\r\n\r\n{}"
        if page == "json":
            return b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(container.describe()).encode()
        if "tail" in query:
            tail = int(query["tail"])
            text = b"".join(container.log.data[-330 * tail :].splitlines(True)[-tail:])
        else:
            text = container.log.between(query["since"] - 1e-5, query["until"])
        return b"HTTP/1.0 200 OK\r\n\r\n\2\0\0\0" + len(text).to_bytes(4, "big") + text

    def find(self, name):
        named = (it for it in self.containers if it.name == name or it.id.startswith(name))
        return next(named, None)

    def container(self, name):
        if not (found := self.find(name)):
            raise DockerError(f"Error response from daemon: No such container: {name}")
        return found

    def image(self, name):
        for image in self.images:
            by_digest = re.sub(r":[\w.-]+@", "@", name) in image.digests
            if name == image.id or by_digest or {name, f"{name}:latest"} & set(image.tags):
                return image
        raise DockerError(f"Error response from daemon: No such image: {name}")

    def tag(self, image, name):
        self.images += [] if image in self.images else [image]
        for other in self.images:
            other.tags = [tag for tag in other.tags if tag != name] + [name] * (other is image)
        return image

    def untag(self, image, name):
        """A digest goes with its repository's last tag, and the image with its last name."""
        image.tags = [tag for tag in image.tags if tag != name]
        gone = {name.partition(":")[0]} - {tag.partition(":")[0] for tag in image.tags}
        image.digests = [
            it for it in image.digests if not {it, it.partition("@")[0]} & {name, *gone}
        ]
        if not image.tags and not image.digests:
            self.images.remove(image)

    def cache_a_build(self, *commands):
        """A record for the base image, and one for each RUN. Returns them."""
        texts = ["pulled from base", *(f"mount / from exec /bin/sh -c {it}" for it in commands)]
        records, usual = [], {"InUse": False, "Shared": False, "Size": 2 * 2**30}
        for text in texts:
            parents = [it["ID"] for it in records[-1:]]
            records.append({"ID": new_id()[:25], " Parents": parents, "Description": text, **usual})
        self.build_cache += records
        return records

    def create(self, container):
        if self.find(container.name):
            raise DockerError(f'Conflict. The container name "/{container.name}" is already in use')
        if self.machine.disk.free <= 0:
            raise DockerError("mkdir /var/lib/docker/overlay2: no space left on device")
        self.containers.append(container)
        return container

    def start(self, container):
        if not container.is_running:
            container.restarts = 0
            self._record_stop(container, by_hand=False)
            self._try_to_start(container)
        if container.error:
            raise DockerError(f"Error response from daemon: {container.error}")

    def stop(self, container, grace=10):
        self._record_stop(container, by_hand=True)
        self._end(container, grace)

    def remove(self, container):
        self.stop(container, 0)
        self.containers = [it for it in self.containers if it is not container]

    def _end(self, container, grace):
        container.is_restarting = False
        if container.is_running:
            container.process.signal(SIGTERM if grace else SIGKILL)
            container.process.wait(grace)
            container.process.signal(SIGKILL)

    def _record_stop(self, container, by_hand):
        container.is_stopped_by_hand = by_hand
        record = json.dumps({"HasBeenManuallyStopped": by_hand}, separators=(",", ":"))
        self.machine.disk.write(f"/var/lib/docker/containers/{container.id}/config.v2.json", record)

    def _try_to_start(self, container):
        container.is_restarting = False
        is_nvidias = container.wants_gpu and container.gpu_driver != "amd"
        hook_error = is_nvidias and nvidia.container_hook(self.machine)
        container.error = self.runc_error or hook_error or ""
        if container.error:
            container.exit_code = 128
            return
        container.started_at, container.exit_code = scheduler.wall, 0
        container.starts.append(scheduler.wall)
        container.has_lost_the_card = self.loses_the_card
        container.process = self.run_inside(container, [*container.entrypoint, *container.command])
        container.process.on_exit.append(lambda: self._record_exit(container))

    def run_inside(self, container, argv):
        def main():
            if argv[0] in container.image.scripts:
                return self.run_inside(
                    container, container.image.scripts[argv[0]](container.env)
                ).wait()
            if argv[0] in ("python3", "false"):  # another service, and one that fails
                return 1 if argv[0] == "false" else Signal().wait()
            if argv[0] in container.mounts:  # a stub that prints its arguments
                exported = shlex.join(f"{name}={it}" for name, it in container.env.items())
                return print(MARK, *argv[1:], MARK, exported, "", sep="\0")
            if PurePosixPath(argv[0]).name == "llama-server":
                for callback in self.on_start:
                    callback(process)
                return llama_server(argv[1:], container.image.build)
            return self.machine.programs.get(argv[0], lambda *_: 0)(self.machine, argv[1:])

        process = Process(self.machine, argv, main, env=container.env, stdout=container.log)
        process.container, process.unit = container, None
        return process

    def _record_exit(self, container):
        for process in list(self.machine.processes.values()):
            if process.container is container:
                process.signal(SIGKILL)
        status = container.process.status
        container.exit_code = 128 - status if status < 0 else status
        container.deaths.append(container.exit_code)
        if self.daemon and self.daemon.is_alive and self._restarts_by_policy(container):
            container.is_restarting = True
            self.daemon.start_thread(lambda: self._restart_after_a_pause(container))

    def _restarts_by_policy(self, container):
        policy = container.restart_policy
        wanted = container.exit_code != 0 if policy == "on-failure" else policy != "no"
        return wanted and not container.is_stopped_by_hand

    def _restart_after_a_pause(self, container):
        """The pause doubles each time, up to a minute, unless the container ran for ten seconds."""
        has_settled = scheduler.wall - container.started_at >= 10
        pause = 0.1 if has_settled else min(2 * container.pause_before_restart, 60)
        container.pause_before_restart = pause
        scheduler.sleep(pause)
        if container.is_restarting:
            container.restarts += 1
            self._try_to_start(container)
