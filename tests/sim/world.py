"""What a test works with: the operator, a Proxmox host, its guests, and the clock."""

import json
import re
from signal import SIGKILL, SIGSTOP

from lab.layout import CHECKOUT, RECIPE
from tests.sim import clients, debian, docker_cli, network, nvidia, ssh
from tests.sim.docker import Image
from tests.sim.machine import Machine
from tests.sim.models import Model
from tests.sim.operator import MODEL, Operator
from tests.sim.process import Process
from tests.sim.proxmox import Proxmox
from tests.sim.scheduler import Signal, scheduler
from tests.sim.services import HUB_PORT, INBOX_PORT, Hub, Inbox, Repository

URL = "http://127.0.0.1:8089"
CONFIG = "/etc/pve/lxc/1004.conf"
LAB_CONFIG = (RECIPE / "files/host/var/lib/pve-cluster/files/nodes/pve/lxc/1004.conf").read_text()
STATE = "/var/lib/llamaops"
METRICS = "/var/lib/prometheus/node-exporter/llamaops.prom"
WATCHDOG_LOG = "/var/log/llama-gpu-watchdog.log"

debian.INSTALLERS |= docker_cli.PACKAGES


class World:
    """It starts as a bare host, which is off. `with_a_guest` makes the usual start."""

    def __init__(self, folder, card):
        self.inv, self.card = Operator(folder / "operator"), card
        self.inv.node |= {} if card.maker == "nvidia" else {"llama_gpu": card.maker}
        self.hub, self.inbox = Hub(), Inbox()
        self.pve = Machine("pve", folder, self.card)
        self.card.plug_into(self.pve)
        self.proxmox = Proxmox(self.pve, on_create=self._connect)
        services = Process(None, ["services"], Signal().wait)
        ports = {HUB_PORT: self.hub, INBOX_PORT: self.inbox}
        network.fallbacks[:] = [{it: network.Listener(services, ports[it]) for it in ports}]
        network.nodes.clear()
        ssh.machines.clear()
        ssh.machines["pve"] = self.pve
        self.publish(MODEL.partition(":")[0])

    def _connect(self, guest):
        ssh.machines[guest.name] = guest
        network.fallbacks.append(guest.listeners)
        network.nodes.append(guest)

    def with_a_guest(self, config=LAB_CONFIG):
        """As the lab starts: the driver, a container and Docker are there, and no stack."""
        if self.card.maker == "nvidia":
            nvidia.install_driver(self.pve)
            self.pve.disk.write("/boot/initrd.img", "blacklist nouveau\n")
            self.pve.on_boot.append(self._make_nodes_until_a_unit_does)
        else:
            config = re.sub(r"(?m)^lxc\..*\n", "", config) + self.card.config_lines
        self.add_guest(1004, config)
        self.pve.boot()
        self.wait(3)
        return self

    def _make_nodes_until_a_unit_does(self):
        if not self.pve.systemd.is_enabled("nvidia-modprobe-ensure.service"):
            nvidia.nvidia_modprobe(self.pve, ["-c", "0", "-c", "255"])
            nvidia.nvidia_modprobe(self.pve, ["-u", "-c", "0"])

    def add_guest(self, vmid, config):
        guest = self.proxmox.add_guest(vmid, config)
        debian.install(guest, "python3", "curl", "docker.io")
        if self.card.maker == "nvidia":
            debian.install(guest, "nvidia-container-toolkit")
            nvidia.install_libraries(guest)
            setting = f"nvidia-container-cli.no-cgroups={json.dumps(guest.is_unprivileged)}"
            nvidia.nvidia_ctk(guest, [setting])
        for build in (8646, 9222):
            guest.docker.tag(Image(build), f"llama:b{build}")
        return guest

    def add_a_second_card(self, minor=1, address="0000:02:00.0"):
        """And pass it to the guest by hand."""
        self.card.add(address, minor)
        self.pve("nvidia-modprobe", "-c", minor)
        self.pve("pct", "set", "1004", "--dev7", f"/dev/nvidia{minor},mode=0666")
        self.cut_power()

    def publish(self, repository, model=None, **options):
        """Put a model on the hub, and return the line of a profile that names it."""
        files = {"model-Q4_K_M.gguf": (model or Model()).file()}
        self.hub.repositories[repository] = Repository(files, **options)
        return f"MODEL={repository}:Q4_K_M"

    def deploy(self, profile="", model=None, **settings):
        """Deploy `small`, with these profile lines and inventory settings."""
        self.inv.node |= settings
        self.inv.profile(
            "small", f"{self.publish('acme/own', model)}\n{profile}" if model else profile
        )
        return self.inv("deploy")

    def add_retrieval_profiles(self):
        """Add the profiles `embed` and `rerank`, and `rag`, which serves `small` and `embed`."""
        for name, kind in (("embed", "embedding"), ("rerank", "rerank")):
            model = Model(kind=kind, weights_mib=100, prompt_speed=5000)
            self.inv.profile(name, f"{self.publish(f'acme/{name}', model)}\nKIND={kind}")
        self.inv.group("rag", "MODELS=small,embed")

    def like_the_shipped_profile(self, name, **traits):
        """Add qwen3.6-mtp under this name, on a hybrid model of 20 tok/s that loads in 40 s."""
        shape = {"speed": 20, "is_hybrid": True, "has_mtp": True, "load_seconds": 40}
        model = self.publish(f"acme/{name}", Model(**shape | {"essay_tokens": 600} | traits))
        text = (CHECKOUT / "inventory/profiles/qwen3.6-mtp.env").read_text()
        self.inv.group(name, re.sub(r"(?m)^MODEL=.*", model, text))

    def deploy_a_router(self, lines="MODELS=small,embed", **settings):
        self.add_retrieval_profiles()
        self.inv.group("rag", lines)
        self.inv.node |= {"llama_profile": "rag", **settings}
        return self.inv("deploy")

    def switch_by_hand(self, profile, *, start=True):
        """As the manual says: copy a file over .env, and run Compose."""
        self.disk.write("/opt/llama/.env", self.disk.read(f"/opt/llama/configs/{profile}.env"))
        if start:
            self.in_the_stack("docker", "compose", "up", "-d")
            self.wait(10)

    @property
    def now(self):
        return scheduler.now

    @property
    def wall_clock(self):
        return scheduler.wall

    def wait(self, seconds):
        scheduler.sleep(seconds)

    def wait_until(self, condition, seconds=3600):
        """Returns how long it took."""
        started = self.now
        while not condition():
            assert self.now - started < seconds, f"it did not happen\n{self.watchdog_log[-2000:]}"
            self.wait(0.5)
        return self.now - started

    def jump_wall_clock(self, seconds):
        scheduler.wall_offset += seconds

    def cut_power(self):
        """To the guest. It is started again, and has booted when this returns."""
        self.pve("pct", "stop", "1004")
        self.pve("pct", "start", "1004")
        self.wait_until(lambda: self.node.systemd.state == "running")

    def reboot_the_host(self):
        old = self.pve.boot_id
        self.pve.systemd.reboot()
        self.wait_until(lambda: self.pve.boot_id != old)
        self.wait(10)

    def lose_uvm_nodes(self):
        """The host has none, and the guest is restarted without them, if it can start so."""
        self.pve.disk.remove("/dev/nvidia-uvm*")
        self.pve.run("pct", "reboot", "1004")
        self.wait(10)

    @property
    def node(self):
        return self.pve.guests["1004"]

    @property
    def disk(self):
        return self.node.disk

    def files(self):
        """All on the host and its guests that a command could change."""
        machines = (self.pve, *self.pve.guests.values())
        return [it.disk.contents("/etc", "/opt", "/usr", "/root", STATE) for it in machines]

    def in_the_stack(self, *argv):
        """Run a program in /opt/llama, as an operator on the node would."""
        process = self.node.spawn(*argv)
        process.cwd = "/opt/llama"
        assert process.wait() == 0, process.stdout.text

    @property
    def server(self):
        """The process that listens on the usual port. Each start of the server is a new one."""
        listener = self.node.listeners.get(8089)
        return listener and listener.process

    @property
    def engine(self):
        """None while it loads."""
        return self.server and self.server.api.engine

    @property
    def context(self):
        """Of the server that answers. It tells the profiles `small` and `large` apart."""
        return self.engine and self.engine.context

    @property
    def router(self):
        return self.server and self.server.api

    def engine_of(self, model):
        """Of one model of a router, or with no name of the only one. None unless it is loaded."""
        entry = model and self.router and self.router.models.get(model)
        return (entry and entry.engine) or None if model else self.engine

    def fault(self, name, model=""):
        """The lab's faults of the server itself."""
        engine = self.engine_of(model)
        match name:
            case "garbage":
                engine.answers_garbage = True
            case "wedge":
                engine.is_wedged = True
            case "slow":
                engine.slowness = 10
            case "cpu-fallback":
                engine.leave_the_card()
            case "crash":
                engine.process.signal(SIGKILL)
            case "freeze":
                engine.process.signal(SIGSTOP)
            case _:
                raise ValueError(name)
        engine.changed.notify()

    def at_each_start(self, action):
        """Call it whenever a new server has loaded, until the returned function is called."""

        def watch():
            for _ in range(10**6):
                if self.engine and self.engine not in seen:
                    seen.append(self.engine)
                    action()
                scheduler.sleep(0.05)

        seen = [self.engine]
        watcher = Process(None, ["watcher"], watch)
        return lambda: watcher.exit(0)

    def at_each_router(self, action):
        """Call it with each router as it starts, until the returned function is called."""

        def watch(process):
            def later():
                if hasattr(getattr(process, "api", None), "models"):
                    action(process.api)

            scheduler.later(0, later)

        self.node.docker.on_start.append(watch)
        return lambda: self.node.docker.on_start.remove(watch)

    def serve(self, handler):
        """Put a server of the test's own on the usual port."""
        Process(self.node, ["server"], lambda: network.listen(8089, handler) or Signal().wait())
        self.wait(0)

    def chat(self, *args, **options):
        return clients.chat(URL, *args, **options)

    def client(self, *args, **options):
        return clients.Client(URL, *args, **options)

    def use_the_cpu(self):
        """Start a process that keeps every core of the node busy."""
        hog = Process(self.node, ["hog"], Signal().wait)
        hog.compute(self.node.cores)
        return hog

    @property
    def alerts(self):
        return [(alert["event"], alert["verdict"]) for alert in self.inbox.alerts]

    def await_alert(self, event):
        return self.wait_until(lambda: any(it == event for it, _ in self.alerts))

    @property
    def history(self):
        lines = self.disk.read(f"{STATE}/history.jsonl").splitlines()
        return [json.loads(line) for line in lines if line.endswith("}")]

    @property
    def remedies(self):
        """What the watchdog has done to the server, and each outcome."""
        done = (it for it in self.history if it["who"] == "watchdog" and it["action"] != "incident")
        return [(entry["action"], entry["outcome"]) for entry in done]

    @property
    def watchdog_log(self):
        return self.disk.read(WATCHDOG_LOG)

    def journals(self):
        machines = (self.pve, *self.pve.guests.values())
        return "".join(machine.systemd.output("*") for machine in machines)
