"""systemd: units from real unit files, their order, timers, the journal and `systemctl`."""

import re
import shlex
import signal
import uuid
from collections import defaultdict
from fnmatch import fnmatch
from functools import partial

from tests.sim import network
from tests.sim.options import split_options
from tests.sim.pipes import Pipe
from tests.sim.process import Process
from tests.sim.scheduler import Signal, Unmodelled, scheduler

FOLDERS = ("/etc/systemd/system", "/lib/systemd/system")
STOP_TIMEOUT, DAY = 90, 86400
GETTING_READY = 0.5  # seconds, for a unit that says when it is


class Unit:
    def __init__(self, name):
        self.name, self.text, self.settings = name, "", defaultdict(list)
        self.active, self.sub, self.main, self.invocation = "inactive", "dead", None, ""
        self.is_transient, self.is_told_to_stop, self.started_at = False, False, 0

    def load(self, text):
        self.text, self.settings = text, defaultdict(list)
        for key, value in re.findall(r"^(\w+)=(.*)$", text, re.MULTILINE):
            self.settings[key].append(value)

    def setting(self, key, default=""):
        return [default, *self.settings[key]][-1]

    def names(self, *keys):
        return [name for key in keys for line in self.settings[key] for name in line.split()]


class Systemd:
    def __init__(self, machine):
        self.machine, self.units, self.state, self.changed = machine, {}, "offline", Signal()
        self.journal = []  # of this boot: a unit's name, one of its invocations, and its output

    def programs(self):
        return {
            "systemctl": lambda _, args: self.systemctl(*split_options(args)),
            "systemd-run": lambda _, args: self.run_transient(*split_options(args, leading=True)),
            "systemd-analyze": lambda _, args: args[-1] != "daily",
            "journalctl": lambda _, args: self.journalctl(*split_options(args)),
        }

    def boot(self):
        """The main thread of process 1."""
        self.units, self.journal, self.state = {}, [], "starting"
        wanted = self.machine.disk.glob(f"{FOLDERS[0]}/*.wants/*")
        units = [self.begin_start(self.unit(link.rpartition("/")[2])) for link in wanted]
        self.changed.wait_until(lambda: all(unit.active != "activating" for unit in units))
        self.state = "running"
        self.changed.notify()
        Signal().wait()

    def shut_down(self):
        self.state = "stopping"
        for unit in sorted(self.units.values(), key=lambda unit: -unit.started_at):
            self.stop(unit)
        self.machine.disk.sync()
        self.machine.power_off()

    def reboot(self):
        self.machine.init.on_exit.append(lambda: scheduler.later(20, self.machine.boot))
        self.machine.init.start_thread(self.shut_down)

    def unit(self, name):
        name = name if name.endswith((".service", ".timer", ".target")) else f"{name}.service"
        unit = self.units.setdefault(name, Unit(name))
        if not unit.text:
            unit.load(self._file(name))
        return unit

    def output(self, pattern):
        """All that the units whose names match have printed in this boot."""
        return "".join(pipe.text for name, _, pipe in self.journal if fnmatch(name, pattern))

    def begin_start(self, unit):
        if unit.text and unit.active in ("inactive", "failed"):
            self._set(unit, "activating", "start")
            unit.is_told_to_stop = False
            self.machine.init.start_thread(partial(self._run, unit))
        return unit

    def start(self, unit):
        self.changed.wait_until(lambda: unit.active != "deactivating")
        self.begin_start(unit)
        self.changed.wait_until(lambda: unit.active not in ("activating", "deactivating"))
        return bool(unit.text) and unit.active != "failed"

    def stop(self, unit):
        if unit.active in ("inactive", "failed"):
            return
        was_active, has_ended = unit.active == "active", unit.sub == "exited"
        unit.is_told_to_stop = True
        self._set(unit, "deactivating", "stop")
        if was_active:
            self._run_lines(unit, "ExecStop")
        if unit.main and unit.main.is_alive:
            unit.main.signal(signal.SIGTERM)
            unit.main.wait(STOP_TIMEOUT)
            unit.main.signal(signal.SIGKILL)
        if has_ended:
            self._finish(unit, succeeded=True)
        self.changed.wait_until(lambda: unit.active != "deactivating")

    def _run(self, unit):
        for name in unit.names("Wants", "Requires"):
            self.begin_start(self.unit(name))
        self.changed.wait_until(lambda: unit.is_told_to_stop or not self._waits_for_others(unit))
        unit.invocation, unit.started_at = uuid.uuid4().hex, scheduler.now
        if unit.is_told_to_stop or not self._meets_conditions(unit):
            self._set(unit, "inactive", "dead")
        elif unit.name.endswith(".timer"):
            self._run_timer(unit)
        else:
            self._run_service(unit)

    def _waits_for_others(self, unit):
        earlier = unit.names("After")
        return any(
            other.active == "activating"
            and (other.name in earlier or unit.name in other.names("Before"))
            for other in self.units.values()
        )

    def _meets_conditions(self, unit):
        paths = unit.settings["ConditionPathExists"]
        return all(self.machine.disk(it.lstrip("!")).exists() != (it[0] == "!") for it in paths)

    def _run_service(self, unit):
        succeeded = self._run_lines(unit, "ExecStartPre")
        if succeeded and unit.setting("Type") == "notify":
            scheduler.later(GETTING_READY, partial(self._record_ready, unit))
        elif succeeded and unit.setting("Type") != "oneshot":
            self._set(unit, "active", "running")
        succeeded = succeeded and self._run_lines(unit, "ExecStart")
        if succeeded and unit.setting("RemainAfterExit") == "yes" and not unit.is_told_to_stop:
            self._set(unit, "active", "exited")
            if any(name.endswith(".device") for name in unit.names("BindsTo")):
                self.stop(unit)  # a container has no udev, so no device is ever active
        else:
            self._finish(unit, succeeded or unit.is_told_to_stop)

    def _record_ready(self, unit):
        if unit.active == "activating":
            self._set(unit, "active", "running")

    def _run_timer(self, timer):
        self._set(timer, "active", "waiting")
        service, pause = self.unit(timer.name.removesuffix(".timer")), timer.setting("OnActiveSec")
        while calendar := timer.setting("OnCalendar"):
            assert calendar == "daily"
            if self.changed.wait_until(lambda: timer.is_told_to_stop, DAY - scheduler.wall % DAY):
                return self._set(timer, "inactive", "dead")
            self.begin_start(service)
            scheduler.sleep(1)
        while not self.changed.wait_until(lambda: timer.is_told_to_stop, _seconds(pause)):
            self.begin_start(service)
            self.changed.wait_until(
                lambda: timer.is_told_to_stop or service.active in ("inactive", "failed")
            )
            pause = timer.setting("OnUnitInactiveSec", timer.setting("OnUnitActiveSec"))
        return self._set(timer, "inactive", "dead")

    def _finish(self, unit, succeeded):
        self._set(unit, "deactivating", "stop-post")
        for process in list(self.machine.processes.values()):
            if process.unit is unit:
                process.signal(signal.SIGKILL)
        self._run_lines(unit, "ExecStopPost")
        self._set(unit, *(("inactive", "dead") if succeeded else ("failed", "failed")))
        for name in () if succeeded else unit.names("OnFailure"):
            self.begin_start(self.unit(name))
        if unit.is_transient:
            del self.units[unit.name]

    def _run_lines(self, unit, key):
        for line in unit.settings[key]:
            self.journal.append((unit.name, unit.invocation, output := Pipe()))
            try:
                process = self.machine.spawn(*shlex.split(line.removeprefix("-")), stdout=output)
                process.unit, process.cwd = unit, unit.setting("WorkingDirectory", "/")
                unit.main = process if key.startswith("ExecStart") else unit.main
                status = process.wait()
            except FileNotFoundError:
                status = 203
            if status and not line.startswith("-"):
                return False
        return True

    def _set(self, unit, active, sub):
        unit.active, unit.sub = active, sub
        self.changed.notify()

    def _file(self, name):
        return next(filter(None, (self.machine.disk.read(f"{it}/{name}") for it in FOLDERS)), "")

    def is_enabled(self, name):
        return bool(self.machine.disk.glob(f"{FOLDERS[0]}/*.wants/{name}"))

    def enable(self, name):
        target = re.search(r"^WantedBy=(.*)$", self._file(name), re.MULTILINE)[1]
        self.machine.disk.write(f"{FOLDERS[0]}/{target}.wants/{name}", "")

    def reload(self):
        for unit in self.units.values():
            if not unit.is_transient:
                unit.load(self._file(unit.name))

    def systemctl(self, options, words):
        verb, *names = words
        if any("*" in name or name.endswith(".socket") for name in names):
            return self._by_pattern(verb, names[0])
        units = [self.unit(name) for name in names]
        match verb:
            case "show":
                return self._show(options, units)
            case "is-system-running":
                return print(self.state)
            case "daemon-reload":
                return self.reload()
            case "reset-failed":
                return None
            case "reboot":
                return self.reboot()
        for unit in units:
            if not unit.text and not self._file(unit.name):
                return f"Unit {unit.name} not found."
            if error := self._act(verb, unit, options):
                return error
        return None

    def _by_pattern(self, verb, pattern):
        for unit in [it for it in self.units.values() if fnmatch(it.name, pattern)]:
            if verb == "stop":
                self.stop(unit)
            else:
                print(unit.name)

    def _act(self, verb, unit, options):
        match verb:
            case "cat":
                print(self._file(unit.name))
            case "kill":
                number = signal.Signals["SIG" + options["--signal"][0].removeprefix("SIG")]
                unit.main.signal(number)
            case "enable" | "disable":
                self.machine.disk.remove(f"{FOLDERS[0]}/*.wants/{unit.name}")
                if verb == "enable":
                    self.enable(unit.name)
                if "--no-reload" not in options:
                    self.reload()
                if "--now" in options:
                    return self._act("start" if verb == "enable" else "stop", unit, options)
            case "start" if "--no-block" in options:
                self.begin_start(unit)
            case "start" | "stop" | "restart":
                if verb != "start":
                    self.stop(unit)
                if verb != "stop" and not self.start(unit):
                    return f"Job for {unit.name} failed."
            case _:
                raise Unmodelled(f"systemctl {verb}")
        return None

    def _show(self, options, units):
        names = options["--property"][0].split(",")
        if not units:
            assert names == ["UserspaceTimestampMonotonic"]
            print(round(self.machine.booted_at * 1e6))
        paragraphs = []
        for unit in units:
            is_stale = not unit.is_transient and unit.text != self._file(unit.name)
            known = {
                "LoadState": "loaded" if unit.text else "not-found",
                "UnitFileState": "enabled" if self.is_enabled(unit.name) else "disabled",
                "ActiveState": unit.active,
                "SubState": unit.sub,
                "NeedDaemonReload": "yes" if is_stale else "no",
                "InvocationID": unit.invocation,
            }
            lines = (known[it] if "--value" in options else f"{it}={known[it]}" for it in names)
            paragraphs.append("".join(f"{line}\n" for line in lines))
        print("\n".join(paragraphs), end="")

    def run_transient(self, options, argv):
        unit = self.unit(options.get("--unit", [f"run-{uuid.uuid4().hex}"])[0])
        lines = [f"ExecStart={shlex.join(argv)}", *options.get("--property", [])]
        lines += [f"ExecStartPre=sleep {delay}" for delay in options.get("--on-active", [])]
        unit.load("\n".join(lines))
        unit.is_transient = True
        for line in options.get("--socket-property", []):
            if line.startswith("ListenStream="):
                self._listen(unit, int(re.search(r"\d+$", line)[0]))
        self.begin_start(unit)

    def _listen(self, unit, port):
        """The socket of a service. Here it lasts just as long as that, which starts at once."""
        owner = Process(self.machine, ["socket"], Signal().wait)
        owner.unit, owner.container = unit, None
        unit.socket = self.machine.listeners[port] = network.Listener(owner, None)
        owner.on_exit.append(lambda: self.machine.listeners.pop(port))

    def journalctl(self, options, matches):
        runs = [match.removeprefix("_SYSTEMD_INVOCATION_ID=") for match in matches]
        text = "".join(pipe.text for _, invocation, pipe in self.journal if invocation in runs)
        text += "".join(self.output(f"{pattern}*") for pattern in options.get("--unit", []))
        print(*text.splitlines()[-int(options["--lines"][0]) :], sep="\n")


def _seconds(text):
    return 60 * float(text.removesuffix("min")) if text.endswith("min") else float(text)
