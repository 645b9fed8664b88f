"""The lab's deploy, for pyinfra. `rendered` holds the files that are no plain templates."""

from pyinfra import host
from pyinfra.facts.files import File
from pyinfra.facts.server import Command
from pyinfra.operations import files, systemd

JINJA = {"trim_blocks": True, "lstrip_blocks": True}
MODES = {
    "/usr/local/sbin/llamaops-agent": "755",
    "/etc/llamaops/node.json": "644",
    "/etc/llamaops/secrets.json": "600",
    "/opt/llama/secrets.env": "600",
    "/opt/llama/compose.yaml": "644",
    "/opt/llama/.env": "644",
}


def template(name: str, dest: str, **variables: object) -> None:
    source = f"{host.data.templates}/systemd/{name}.j2"
    files.template(
        source, dest, mode="644", create_remote_dir=False, jinja_env_kwargs=JINJA, **variables
    )


if host.name == "pve":
    modules = ["nvidia", "nvidia_uvm", "nvidia_modeset", "nvidia_drm"]
    template("modules.conf", "/etc/modules-load.d/nvidia.conf", nvidia_modules=modules)
    unit = "nvidia-modprobe-ensure.service"
    template(unit, f"/etc/systemd/system/{unit}", cards=[0], vmids=[1004])
    systemd.service(unit, enabled=True, restarted=host.get_fact(File, "/dev/nvidia-uvm") is None)
    for device in ("nvidia0", "nvidiactl", "nvidia-uvm", "nvidia-uvm-tools"):
        entry = f"lxc.mount.entry: /dev/{device} dev/{device} none bind,optional,create=file"
        files.line("/etc/pve/lxc/1004.conf", entry)
    host.get_fact(Command, "lxc-wait --name 1004 --state RUNNING --timeout 0")
else:
    for folder in ("/var/lib/llamaops", "/opt/llama/models"):
        files.directory(folder)
    for path, mode in MODES.items():
        files.put(host.data.rendered + path, path, mode=mode, create_remote_dir=False)
    files.sync(f"{host.data.rendered}/opt/llama/configs", "/opt/llama/configs")
    for unit in (
        "llama-compose.service",
        "llama-postboot-restart.service",
        "llama-gpu-watchdog.service",
        "llama-gpu-watchdog.timer",
    ):
        variables = {"agent_path": "/usr/local/sbin/llamaops-agent", "watchdog_interval": 10}
        template(unit, f"/etc/systemd/system/{unit}", **variables)
    systemd.service("llama-compose.service", enabled=True)
    systemd.service("llama-gpu-watchdog.timer", enabled=True)
    systemd.service("llama-postboot-restart.service", enabled=True, running=None)
    host.get_fact(Command, "docker top llama-server")
