"""`doctor`: check upward from the card, and report the first layer that is broken."""

import io
import json
import tarfile
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from llamaops.agent import wire
from llamaops.agent.check import CheckResult, Layer, Severity
from llamaops.agent.commands import healthcheck
from llamaops.agent.doctor import bundle, check_runner, server_checks
from llamaops.agent.errors import Exit, Failure
from llamaops.agent.gpu import kinds
from llamaops.agent.probe.health import Health
from llamaops.agent.proxmox import guest
from llamaops.agent.stack import release_files, server
from llamaops.agent.system import systemd
from llamaops.config import for_agent
from llamaops.config.inventory import Host
from llamaops.operations.run import Run


@dataclass(frozen=True)
class Finding:
    layer: Layer
    severity: Severity
    message: str
    fix: str
    where: str  # a host's name, or "your machine"


@dataclass
class Diagnosis:
    sound: dict[Layer, str] = field(default_factory=dict)  # a description of each layer that works
    everything: list[Finding] = field(default_factory=list)
    health: Health | None = None

    def of(self, severity: Severity) -> list[Finding]:
        return [finding for finding in self.everything if finding.severity == severity]

    @property
    def findings(self) -> list[Finding]:
        """Return only the most severe kind of finding. The rest is noise until that is fixed."""
        return self.of("broken") or self.of("reboot") or self.of("advice")


class Doctor:
    def __init__(self, run: Run, node: Host, *, before_reboot: bool = False) -> None:
        self.run, self.node, self.host = run, node, run.inventory.host_of(node)
        self.before_reboot, self.found = before_reboot, Diagnosis()
        self.context = for_agent.check_context(node)
        self.inside: Host | None = None  # the node, by a route that works

    def examine(self) -> Diagnosis:
        has_card = self.host or not self.run.on(self.node).call(systemd.in_container)
        if has_card:
            machine = self.host or self.node
            self._check(
                machine, check_runner.ON_THE_HOST if self.host else check_runner.OF_THE_CARD
            )
            self.context = replace(
                self.context,
                next_driver=self.run.on(machine).call(kinds.next_driver, self.context.gpu),
            )
        if inside := self._reach_the_node():
            self._check(inside, check_runner.BELOW_THE_STACK)
            self._examine_the_server(inside)
        return self.found

    def write_bundle(self, path: Path) -> None:
        files = {"findings.json": json.dumps(wire.encode(self.found.everything), indent=2)}
        if self.host:
            found = self.run.on(self.host).call(bundle.host_files, self.context)
            files |= {f"{self.host.name}/{name}": text for name, text in found.items()}
        if self.inside:
            found = self.run.on(self.inside).call(bundle.node_files, self.context)
            files |= {f"{self.node.name}/{name}": text for name, text in found.items()}
        with tarfile.open(path, "x:gz") as archive:
            for name, text in files.items():
                data, entry = text.encode(errors="replace"), tarfile.TarInfo(name)
                entry.size, entry.mtime = len(data), int(time.time())
                archive.addfile(entry, io.BytesIO(data))

    def _reach_the_node(self) -> Host | None:
        if self.host and not self.run.on(self.host).call(guest.init_pid, self.context.vmid):
            return None
        try:
            self.run.on(self.node)
            self.inside = self.node
        except Failure as failure:
            if not self.host or failure.code != Exit.UNREACHABLE:
                raise
            self._go_through_the_host(failure)
        return self.inside

    def _go_through_the_host(self, by_ssh: Failure) -> None:
        try:
            self.run.on(inside := self.node.by_way_of_pct())
        except Failure:
            self._add(
                "libraries", CheckResult("the guest has no Python 3.10 or later", "Run provision.")
            )
            return
        self.inside, problem = inside, by_ssh.problems[0]
        self._add(
            "container", CheckResult(f"SSH fails: {problem.cause}", problem.hint, severity="advice")
        )

    def _examine_the_server(self, inside: Host) -> None:
        agent = self.run.on(inside)
        if agent.call(release_files.are_ours, for_agent.node_settings(self.node)):
            self._check(inside, check_runner.OF_THE_STACK)
        elif not agent.call(server.is_hand_built):
            fix = "Run deploy, or adopt if you have built a stack by hand."
            self._add(
                "container",
                CheckResult("llamaops has deployed nothing here", fix, severity="advice"),
            )
            return
        if self.before_reboot or self.found.of("broken"):
            return
        health = self.found.health = agent.call(healthcheck.check)
        if health.verdict.name in ("busy", "asleep"):
            self.found.sound["answer"] = f"not checked: {health.verdict.reason}"
        for warning in health.warnings:
            self._add("answer", CheckResult(warning.text, warning.fix))
        for name, result in server_checks.results(health).items():
            layer = server_checks.CHECKS[name][0]
            if result.fix:
                self._add(layer, result)
            elif layer != "container":
                self.found.sound[layer] = result.detail

    def _check(self, machine: Host, layers: tuple[Layer, ...]) -> None:
        mode: check_runner.Mode = (
            "reboot" if self.before_reboot or bool(self.found.of("broken")) else "diagnose"
        )
        checks = check_runner.checks(self.context, layers)
        links = self.run.on(machine).call(check_runner.run_checks, self.context, [*checks], mode)
        for name, result in links.items():
            check = checks[name]
            if result.fix:
                self._add(check.layer, result)
            elif self.before_reboot or (check.role == "boot" and not self.found.of("broken")):
                earlier = self.found.sound.get(check.layer)
                self.found.sound[check.layer] = "; ".join(filter(None, (earlier, result.detail)))

    def _add(self, layer: Layer, result: CheckResult) -> None:
        if result.severity == "broken" and self.found.of("broken"):
            return
        machines = {"host": self.host or self.node, "node": self.node}
        where = machines[result.where].name if result.where in machines else "your machine"
        self.found.everything.append(
            Finding(layer, result.severity, result.detail, result.fix or "", where)
        )
