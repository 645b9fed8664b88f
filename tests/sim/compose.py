"""`docker compose`, on real Compose files.

It reads `.env` with the product's own reader, which a lab test compares with the real Compose.
"""

import functools
import json
import re
import shlex
import sys
from posixpath import dirname, join, normpath

import yaml

from llamaops.agent.profile import dotenv
from tests.sim.docker import Container, DockerError
from tests.sim.options import split_options
from tests.sim.scheduler import Unmodelled, scheduler

LABEL = "com.docker.compose."
_WITH_VALUE = ("--file", "--project-name", "--project-directory", "--env-file")
_VARIABLE = re.compile(r"\$\$|\$\{(\w+)(?::([-+])((?:[^{}]|\{[^{}]*\})*))?\}")
_parse = functools.cache(yaml.safe_load)


class Compose:
    def __init__(self, docker, args):
        self.docker, self.disk = docker, docker.machine.disk
        self.options, (self.verb, *self.args) = split_options(args, _WITH_VALUE, leading=True)

    def run(self):
        if self.verb == "version":
            return print("Docker Compose version 2.26.1")
        self._load()
        options, words = split_options(self.args, leading=True)
        match self.verb:
            case "config" if "--services" in options:
                return print(*self.services, sep="\n")
            case "config":
                return print(
                    json.dumps(
                        {"name": self.project, "services": self.services, "volumes": self.volumes}
                    )
                )
            case "up":
                return self.docker.call(lambda: self._up(words or self.services))
            case "down":
                return self.docker.call(self._down)
            case "run":
                return self._run_once(options["--name"][0], *words)
        raise Unmodelled(f"docker compose {self.verb}")

    def _load(self):
        usual = (join(scheduler.process.cwd, it) for it in ("compose.yaml", "docker-compose.yml"))
        self.file = self._option("--file", next(filter(self.disk.read, usual), "none"))
        self.folder = self._option("--project-directory", dirname(self.file))
        self.env_file = self._option("--env-file", join(self.folder, ".env"))
        try:
            document = _parse(self.disk.read(self.file)) or {}
        except yaml.YAMLError as error:
            raise DockerError(f"yaml: {error}") from None
        if "services" not in document:
            raise DockerError("no configuration file provided: not found")
        document = _interpolated(document, self._variables(self.env_file))
        name = document.get("name") or self.folder.rpartition("/")[2]
        self.project = self._option("--project-name", name)
        self.volumes = document.get("volumes", {})
        self.services = {key: self._resolved(it) for key, it in document["services"].items()}

    def _option(self, name, default):
        return self.options.get(name, [default])[0]

    def _variables(self, file):
        text = self.disk.read(file)
        if any("not KEY=value" in it.cause for it in dotenv.parse(text, file)[1]):
            raise DockerError(f"failed to read {file}: unexpected character in variable name")
        return dotenv.values(text)

    def _resolved(self, service):
        environment = {}
        for name in service.pop("env_file", []):
            if not self.disk(join(self.folder, name)).exists():
                raise DockerError(f"env file {join(self.folder, name)} not found")
            environment |= self._variables(join(self.folder, name))
        command = service.get("command", [])
        return service | {
            "command": shlex.split(command) if isinstance(command, str) else command,
            "environment": environment | service.get("environment", {}),
        }

    def _container(self, name):
        service = self.services[name]
        volumes = [
            it.split(":")[:2] if isinstance(it, str) else (it["source"], it["target"])
            for it in service.get("volumes", [])
        ]
        ports = (map(int, it.split(":")) for it in service.get("ports", []))
        ours = {
            "project": self.project,
            "service": name,
            "project.working_dir": self.folder,
            "project.config_files": self.file,
            "config-hash": json.dumps(service),
        }
        return Container(
            service.get("container_name", f"{self.project}-{name}-1"),
            self.docker.image(service["image"]),
            service["image"],
            service["command"],
            service.get("entrypoint"),
            service["environment"],
            service.get("labels", {}) | {LABEL + key: value for key, value in ours.items()},
            {target: self._on_the_node(source) for source, target in volumes},
            None if "network_mode" in service else {inner: outer for outer, inner in ports},
            service.get("restart", "no"),
            wants_gpu="deploy" in service,
        )

    def _on_the_node(self, source):
        if source not in self.volumes:
            return normpath(join(self.folder, source))
        name = (self.volumes[source] or {}).get("name", f"{self.project}_{source}")
        return f"/var/lib/docker/volumes/{name}/_data"

    def _own(self):
        return [
            it for it in self.docker.containers if it.labels.get(f"{LABEL}project") == self.project
        ]

    def _up(self, names):
        """A container is made anew only if its settings or its image have changed."""
        scheduler.sleep(0.3)
        for wanted in map(self._container, names):
            old = next((it for it in self._own() if it.name == wanted.name), None)
            if old and (old.labels, old.image.id) != (wanted.labels, wanted.image.id):
                old = self.docker.remove(old)
            self.docker.start(old or self.docker.create(wanted))

    def _down(self):
        for container in self._own():
            self.docker.stop(container)
            self.docker.remove(container)

    def _run_once(self, name, service, *command):
        def start():
            container = self._container(service)
            container.name, container.command, container.restart_policy = name, list(command), "no"
            self.docker.start(self.docker.create(container))
            status = container.process.wait()
            self.docker.remove(container)
            return status, container.log.text

        status, output = self.docker.call(start)
        print(output, end="", file=sys.stderr)
        return status


def _interpolated(value, variables):
    def expand(match):
        name, operator, word = match.groups()
        if not name:
            return "$"
        takes_the_word = operator == ("+" if variables.get(name) else "-")
        return _VARIABLE.sub(expand, word) if takes_the_word else variables.get(name, "")

    if isinstance(value, dict):
        return {key: _interpolated(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [_interpolated(item, variables) for item in value]
    return _VARIABLE.sub(expand, value) if isinstance(value, str) else value
