"""The real lab, and an operator who uses it."""

import json
import shlex
import shutil
import subprocess
import urllib.request

import openai
import yaml

from lab import control, layout, machine
from tests.support import CHECKOUT, inv, inv_at_terminal, start_inv, write

URL = f"http://127.0.0.1:{layout.SERVER_PORT}"
CONFIG = "/etc/pve/lxc/1004.conf"
BOOT_ID = "cat /proc/sys/kernel/random/boot_id"
PROFILE = f"MODEL={layout.LOOKUP_MODEL}\nCTX=2048\nTHREADS=1\nPARALLEL=1\n"
# So that no result depends on the machine's speed, and the watchdog runs when a test runs it.
STEADY = {"llama_floor_share": 0, "watchdog_interval": 3600}


def client_without_retries(key):
    """It reuses no connection: 9222's router closes each after an answer, and does not say so."""
    headers = {"Connection": "close"}
    return openai.OpenAI(base_url=f"{URL}/v1", api_key=key, max_retries=0, default_headers=headers)


class Shell:
    def __init__(self, host):
        self.host = host

    def __call__(self, command, stdin="", check=True):
        argv = ["ssh", "-F", layout.SSH_CONFIG, self.host, command]
        done = subprocess.run(argv, input=stdin, capture_output=True, text=True, timeout=300)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def put(self, path, text):
        self(f"mkdir -p {shlex.quote(path.rpartition('/')[0])} && cat > {shlex.quote(path)}", text)

    def wait_until(self, condition):
        """A shell condition. It is polled on the host, since each login costs CPU time."""
        self(f"timeout 200 sh -c {shlex.quote(f'until {condition}; do sleep 0.1; done')}")

    def snapshot(self):
        """Every file that a deploy could write, with its change time."""
        places = "/etc /opt/llama /usr/local /var/lib/llamaops /root /tmp"
        return self(f"find {places} -printf '%p %C@\\n' 2>/dev/null | sort")


class Operator:
    """A folder with an inventory of this worker's lab, and the profiles `small` and `large`."""

    def __init__(self, parent):
        self.folder = parent / "my l\u00e4b"
        self.path = self.folder / "inventory/hosts.yml"
        self.inventory = yaml.safe_load((CHECKOUT / "inventory/lab.yml").read_text())
        self.all = self.inventory["all"]["vars"]
        self.proxmox = self.inventory["proxmox"]["hosts"]["pve"]
        self.node = self.inventory["llama_nodes"]["hosts"]["lxc1004"]
        self.proxmox["ansible_port"], self.node["ansible_port"] = layout.SSH_PORTS.values()
        self.all["ansible_ssh_private_key_file"] = str(layout.SSH_KEY)
        self.node |= STEADY | {"llama_profile": "small"}
        shutil.copytree(CHECKOUT / "inventory/templates", self.folder / "inventory/templates")
        (self.folder / ".lab").symlink_to(layout.HOME)  # for its known_hosts
        self.profile("small")
        self.profile("large", "CTX=8192")

    def profile(self, name, lines=""):
        """The usual profile, with these lines in place of its own."""
        return write(self.path.parent / f"profiles/{name}.env", f"{PROFILE}{lines}\n")

    def save(self):
        return write(self.path, yaml.safe_dump(self.inventory))

    def __call__(self, *words, **options):
        return inv(*words, "--inventory", self.save(), **options)

    def json(self, *words, **options):
        return self(*words, "--json", **options).json

    def start(self, *words, **options):
        return start_inv(*words, "--inventory", self.save(), **options)

    def at_terminal(self, *words, **options):
        return inv_at_terminal(*words, "--inventory", self.save(), **options)


class Lab:
    def __init__(self, folder):
        self.pve, self.node, self.inv = Shell("pve"), Shell("lxc1004"), Operator(folder)

    def serve(self):
        """Reset the lab, and deploy the lookup model by the profile `small`."""
        control.reset()
        self.inv("deploy")
        return self

    def container(self):
        return json.loads(self.node("docker inspect llama-server"))[0]

    def started(self):
        return self.container()["State"]["StartedAt"]

    def get(self, path):
        with urllib.request.urlopen(URL + path, timeout=60) as reply:
            return json.load(reply)

    def context(self):
        """Of the server that answers. It tells the profiles `small` and `large` apart."""
        return self.get("/props")["default_generation_settings"]["n_ctx"]

    def chat(self, prompt, tokens, **more):
        messages = [{"role": "user", "content": prompt}]
        body = {"messages": messages, "max_tokens": tokens, "temperature": 0, **more}
        return urllib.request.urlopen(f"{URL}/v1/chat/completions", json.dumps(body).encode(), 300)

    def await_the_server(self):
        self.node.wait_until("curl -fs 127.0.0.1:8089/health")

    def cut_power(self):
        """To the guest, which is started again and has booted when this returns."""
        self.pve("pct stop 1004 && pct start 1004")
        machine.wait_for("lxc1004")

    def deploy_a_watchdog_to_run(self):
        """With no timer. Its interval is short, since an incident closes after three of them."""
        self.inv.node["watchdog_interval"] = 1
        ran = self.inv("deploy")
        self.node("systemctl stop llama-gpu-watchdog.timer")
        return ran

    def run_the_watchdog(self):
        self.node("systemctl start llama-gpu-watchdog.service")

    def run_the_watchdog_until(self, event):
        """Returns each alert that has been delivered, as its event and verdict, and clears them."""
        passes = "systemctl start llama-gpu-watchdog.service"
        self.node.wait_until(f"{passes}; grep -qs 'event[^a-z]*{event}' /srv/inbox.jsonl")
        requests = self.node("cat /srv/inbox.jsonl; rm /srv/inbox.jsonl").splitlines()
        alerts = [json.loads(json.loads(line)["body"]) for line in requests]
        return [(alert["event"], alert["verdict"]) for alert in alerts]

    def history(self):
        return self.inv.json("history", "--last", "999")["history"]

    def last_remedy(self):
        remedies = (it for it in reversed(self.history()) if it["action"] != "incident")
        entry = next(remedies)
        return entry["who"], entry["action"], entry["outcome"]
