"""llama-server as a router: one child process for each loaded model, behind one port."""

import configparser
import itertools
import re
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import PurePosixPath
from signal import SIGKILL, SIGTERM

from tests.sim import network
from tests.sim.llama_engine import public_pages
from tests.sim.process import Process
from tests.sim.scheduler import Signal, scheduler

STOP_TIMEOUT = 10
NOT_PASSED_ON = (
    "--host",
    "--port",
    "--alias",
    "--api-key",
    "--api-key-file",
    "--models-preset",
    "--models-dir",
    "--models-max",
    "--no-models-autoload",
)
KNOWN_VARIABLES = [
    f"llama_arg_{it}" for it in ("split_mode", "tensor_split", "timeout", "load_mode", "top_k")
]
_ports = itertools.cycle(range(41000, 60000))


@dataclass
class Entry:
    name: str
    args: list
    aliases: list
    preset: dict
    child: Process | None = None
    port: int = 0
    used: float = 0
    is_stuck: bool = False  # the router has missed the end of its child
    must_stop: bool = False  # it was unloaded in that state, which stops its next child

    @property
    def engine(self):
        is_up = self.child and self.child.is_alive and hasattr(self.child, "api")
        return self.child.api.engine if is_up else None

    @property
    def state(self):
        if self.engine:
            return "sleeping" if self.engine.is_asleep else "loaded"
        return "loading" if self.is_stuck or (self.child and self.child.is_alive) else "unloaded"

    @property
    def command(self):
        return ["llama-server", *self.args, "--alias", self.name, "--port", str(self.port)]

    def describe(self):
        status = {"value": self.state, "args": self.command}
        status["preset"] = "".join(f"{key} = {value}\n" for key, value in self.preset.items())
        if self.state == "unloaded" and self.child and self.child.status:
            status |= {"failed": True, "exit_code": 1}
        return {"id": self.name, "aliases": self.aliases, "status": status}


class PrefixedLog:
    """A child's output, which goes into the router's log a line at a time."""

    def __init__(self, log, port):
        self.log, self.prefix, self.rest = log, f"[{port:5}] ".encode(), b""

    def write(self, data):
        *lines, self.rest = (self.rest + data).split(b"\n")
        for line in lines:
            self.log.write(self.prefix + line + b"\n")


class Router:
    engine = None

    def __init__(self, options, given, keys, build, flags, run_child):
        """`given` has those of the options that come from its command line."""
        self.given, self.build = given, build
        self.process, self.options, self.keys = scheduler.process, options, keys
        self.flags, self.run_child, self.models = flags, run_child, {}
        self.limit = int(options.get("--models-max", 4))
        self.misses_failed_loads = False  # the real one does, two times in seven
        self.stop_delay = 0  # for how long a child listens before it reads an old order to stop
        self.listing = "ok"  # or "error", or "silent"

    def serve(self, preset):
        sections = configparser.ConfigParser(interpolation=None, default_section="*")
        sections.read_string(preset)
        for name in sections.sections():
            settings = dict(sections[name])
            aliases = list(filter(None, settings.pop("alias", "").split(",")))
            args = self._with_its_own(self._options(settings))
            if unknown := [it for it in args if it.startswith("--") and it not in self.flags]:
                return f"0.00.000.000 E main: option '{unknown[0]}' not recognized in preset"
            self.models[name] = Entry(name, args, aliases, settings)
        if folder := self.options.get("--models-dir"):
            container = self.process.container
            on_the_node = container.on_the_node(folder) if container else folder
            for file in map(PurePosixPath, self.process.machine.disk.glob(f"{on_the_node}/*.gguf")):
                args = self._with_its_own({"-m": f"{folder}/{file.name}"})
                self.models.setdefault(file.stem, Entry(file.stem, args, [], {}))
        if not self.models:
            return "0.00.000.000 E main: failed to initialize router models"
        for name in sections.sections():
            if sections[name].getboolean("load-on-startup"):
                self._load(self.models[name])
        self.process.on_terminate = lambda: self.process.exit(0)
        return Signal().wait()

    def _options(self, settings):
        options = {}
        for key, value in settings.items():
            if key not in ("load-on-startup", "stop-timeout", *KNOWN_VARIABLES):
                flag = f"-{key}" if f"-{key}" in self.flags else f"--{key}"
                options[self.flags.get(flag) or flag] = value
        return options

    def _with_its_own(self, options):
        """The router's own flags override each model's."""
        options |= {flag: it for flag, it in self.given.items() if flag not in NOT_PASSED_ON}
        pairs = ((flag, it) if self.flags.get(flag) else (flag,) for flag, it in options.items())
        return [word for pair in pairs for word in pair]

    @property
    def loaded(self):
        """The one that is evicted next comes first."""
        resident = (it for it in self.models.values() if it.state != "unloaded")
        return sorted(resident, key=lambda it: it.used)

    def __call__(self, exchange):
        key = exchange.request_headers.get("Authorization", "").removeprefix("Bearer ")
        if self.keys and key not in self.keys and exchange.path not in public_pages(self.build):
            return exchange.respond(401, {"error": {"message": "Invalid API Key"}})
        name = exchange.json.get("model")
        entry = next((it for it in self.models.values() if name in (it.name, *it.aliases)), None)
        match exchange.path:
            case "/health":
                return exchange.respond(200, {"status": "ok"})
            case "/props" if named := re.match(r"model=([^&]+)", exchange.query):
                return self.models[named[1]].child.api(exchange)
            case "/props":
                return exchange.respond(200, {"role": "router", "max_instances": self.limit})
            case "/models" | "/v1/models" if self.listing == "error":
                return exchange.respond(500, {"error": {"message": "the listing has failed"}})
            case "/models" | "/v1/models" if self.listing == "silent":
                return None
            case "/models" | "/v1/models":
                listed = [self.models[name].describe() for name in sorted(self.models)]
                return exchange.respond(200, {"data": listed})
            case "/models/load" if entry and entry.state == "unloaded":
                self._load(entry)
                return exchange.respond(200, {"success": True})
            case "/models/unload" if entry and entry.state != "unloaded":
                self._unload(entry)
                return exchange.respond(200, {"success": True})
            case path if entry and path.startswith("/v1/"):
                return self._pass_on(entry, exchange)
        return exchange.respond(400, {"error": {"message": "the request names no such model"}})

    def _load(self, entry):
        if 0 < self.limit <= len(self.loaded):
            oldest = self.loaded[0]
            self._unload(oldest)
            oldest.child.wait()
        if entry.state != "unloaded":
            return
        entry.port, entry.used = next(_ports), scheduler.now
        print(f"srv  load: spawning server instance with name={entry.name} on port {entry.port}")
        child = entry.child = Process(
            self.process.machine,
            entry.command,
            lambda: self.run_child(child.argv[1:]),
            env=self.process.env,
            stdout=PrefixedLog(self.process.stdout, entry.port),
        )
        self.process.on_exit.append(lambda: child.signal(SIGKILL))
        if entry.must_stop:
            entry.must_stop = False
            Process(None, ["stopping thread"], lambda: self._stop_once_loaded(entry, child))
        elif self.misses_failed_loads:
            child.on_exit.append(lambda: setattr(entry, "is_stuck", not child.api.engine))

    def _stop_once_loaded(self, entry, child):
        scheduler.later(STOP_TIMEOUT, lambda: child.signal(SIGKILL))
        while child.is_alive and not entry.engine:
            scheduler.sleep(0.01)
        scheduler.sleep(self.stop_delay)
        child.signal(SIGTERM)

    def _unload(self, entry):
        child, entry.must_stop, entry.is_stuck = entry.child, entry.is_stuck, False
        if not (entry.engine and entry.engine.is_busy):
            child.signal(SIGTERM)
        scheduler.later(STOP_TIMEOUT, lambda: child.signal(SIGKILL))

    def _pass_on(self, entry, exchange):
        if entry.state == "unloaded":
            self._load(entry)
        while entry.state == "loading":
            scheduler.sleep(0.2)
        entry.used = scheduler.now
        try:
            url = f"http://127.0.0.1:{entry.port}{exchange.path}"
            connection = network.send(url, exchange.json, exchange.request_headers)
            exchange.on_hang_up = connection.close
            if exchange.reply.is_closed:
                connection.close()
            response = connection.getresponse()
        except (OSError, HTTPException):
            return exchange.respond(500, b"proxy error: the model has failed")
        exchange.begin(response.status)
        while piece := response.read1(2**20):
            exchange.write(piece)
        return exchange.end()
