"""`docker compose`, on real Compose files.

It reads `.env` with the product's own reader, which a lab test compares with the real Compose.
"""

import json
import sys
from posixpath import dirname, join

import yaml

from llamaops.agent.profile import dotenv
from tests.sim import compose_model
from tests.sim.docker import Container, DockerError
from tests.sim.options import split_options
from tests.sim.scheduler import Unmodelled, scheduler

LABEL = "com.docker.compose."
_WITH_VALUE = ("--file", "--project-name", "--project-directory", "--env-file")


class Compose:
    def __init__(self, docker, args):
        self.docker, self.disk = docker, docker.machine.disk
        self.options, (self.verb, *self.args) = split_options(args, _WITH_VALUE, leading=True)

    def run(self):
        if self.verb == "version":
            return print(self.docker.compose_version)
        self._load()
        options, words = split_options(self.args, leading=True)
        match self.verb:
            case "config":
                return print(json.dumps(self.document))
            case "up":
                return self.docker.call(lambda: self._up(words or self.services))
            case "down":
                return self.docker.call(self._down)
            case "stop":
                return self.docker.call(lambda: [self.docker.stop(it) for it in self._own()] and 0)
            case "run":
                return self._run_once(options["--name"][0], *words)
        raise Unmodelled(f"docker compose {self.verb}")

    def _load(self):
        usual = (join(scheduler.process.cwd, it) for it in ("compose.yaml", "docker-compose.yml"))
        self.file = self._option("--file", next(filter(self.disk.read, usual), "none"))
        self.folder = self._option("--project-directory", dirname(self.file))
        self.env_file = self._option("--env-file", join(self.folder, ".env"))
        text, variables = self.disk.read(self.file), self._variables(self.env_file)
        project = self._option("--project-name", None)
        try:
            self.document = compose_model.resolve(
                text, variables, self.folder, self._env_file, project, self.disk.read
            )
        except yaml.YAMLError as error:
            raise DockerError(f"yaml: {error}") from None
        if "services" not in self.document:
            raise DockerError("no configuration file provided: not found")
        every = self.document["services"].items()
        self.document["services"] = self.services = {
            name: it for name, it in every if "--profile" in self.options or not it.get("profiles")
        }
        self.project, self.volumes = self.document["name"], self.document.get("volumes", {})

    def _option(self, name, default):
        return self.options.get(name, [default])[0]

    def _variables(self, file):
        text = self.disk.read(file)
        if any("not KEY=value" in it.cause for it in dotenv.parse(text, file)[1]):
            raise DockerError(f"failed to read {file}: unexpected character in variable name")
        return dotenv.values(text)

    def _env_file(self, path):
        if not self.disk(path).exists():
            raise DockerError(f"env file {path} not found")
        return self._variables(path)

    def _container(self, name):
        service = self.services[name]
        ours = {
            "project": self.project,
            "service": name,
            "oneoff": "False",
            "project.working_dir": self.folder,
            "project.config_files": self.file,
            "config-hash": json.dumps(service, sort_keys=True),
        }
        ports = {it["target"]: int(it["published"]) for it in service.get("ports", [])}
        is_amds = "amd" in json.dumps(service.get("deploy"))
        container = Container(
            service.get("container_name", f"{self.project}-{name}-1"),
            self.docker.image(service["image"]),
            service["image"],
            service.get("command", []),
            service.get("entrypoint"),
            service["environment"],
            service.get("labels", {}) | {LABEL + key: value for key, value in ours.items()},
            {it["target"]: self._on_the_node(it) for it in service["volumes"]},
            None if service.get("network_mode") == "host" else ports,
            service.get("restart", "no"),
            wants_gpu="deploy" in service or "gpus" in service,
            gpu_driver="amd" if is_amds else "",
            user=service.get("user", "0:0"),
            devices=["/dev"] if is_amds else service.get("devices", []),
            lifts_memlock="ulimits" in service,
        )
        for key, network in service.get("networks", {}).items():
            aliases = (network or {}).get("aliases", [])
            container.networks[self.document["networks"][key]["name"]] = [
                name,
                container.name,
                *aliases,
            ]
        return container

    def _on_the_node(self, mount):
        if mount["type"] == "bind":
            return mount["source"]
        return f"/var/lib/docker/volumes/{self.volumes[mount['source']]['name']}/_data"

    def _own(self):
        return [
            it for it in self.docker.containers if it.labels.get(f"{LABEL}project") == self.project
        ]

    def _up(self, names):
        """A container is made anew only if its settings or its image have changed."""
        scheduler.sleep(0.3)
        for wanted in map(self._container, names):
            old = next((it for it in self._own() if it.name == wanted.name), None)
            hash_label = f"{LABEL}config-hash"
            if old and (old.labels[hash_label], old.image) != (
                wanted.labels[hash_label],
                wanted.image,
            ):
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
