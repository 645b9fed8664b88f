"""Tests against the lab. Each leaves it as it found it, or calls `lab.spoil()`."""

import json
import os
import shlex
import shutil
import subprocess
import urllib.request

import pytest
import yaml

from lab import control, layout, machine, prerequisites
from tests.support import CHECKOUT, inv, write

URL = f"http://127.0.0.1:{layout.SERVER_PORT}"
MODEL_FILE = "/srv/hub/lab/SmolLM2-135M-Instruct-GGUF/SmolLM2-135M-Instruct-Q8_0.gguf"
SMALL = (CHECKOUT / "inventory/profiles/lab-small.env").read_text()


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

    def snapshot(self):
        """Every file that a deploy could write, with its change time."""
        places = "/etc /opt/llama /usr/local /var/lib/llamaops /root /tmp"
        return self(f"find {places} -printf '%p %C@\\n' 2>/dev/null | sort")


class Lab:
    def __init__(self):
        self.pve, self.node = Shell("pve"), Shell("lxc1004")
        self.state = "unknown"

    def spoil(self):
        self.state = "unknown"

    def require_built(self):
        if not machine.is_up():
            control.reset()
            self.spoil()

    def container(self):
        return json.loads(self.node("docker inspect llama-server"))[0]

    def started(self):
        return self.container()["State"]["StartedAt"]

    def get(self, path):
        with urllib.request.urlopen(URL + path, timeout=30) as reply:
            return json.load(reply)

    def chat(self, prompt, tokens, **more):
        body = {
            "messages": [{"role": "user", "content": prompt}],
            "max_tokens": tokens,
            "temperature": 0,
            **more,
        }
        return urllib.request.urlopen(
            f"{URL}/v1/chat/completions", json.dumps(body).encode(), timeout=300
        )

    def publish(self, repository, command=f"ln {MODEL_FILE} ."):
        """Make a repository on the lab's hub, by a command that is run in it."""
        self.node(f"mkdir -p /srv/hub/{repository} && cd /srv/hub/{repository} && {command}")
        return f"MODEL={repository}:Q8_0"

    def history(self):
        return inv("history", "--json", "--last", "999").json["history"]

    def fault(self, name):
        control.fault(name)

    def context(self):
        return self.get("/props")["default_generation_settings"]["n_ctx"]


class Operator:
    """An operator's own folder, with an inventory of the lab."""

    def __init__(self, folder):
        self.folder, self.path = folder, folder / "inventory/hosts.yml"
        text = (CHECKOUT / "inventory/lab.yml").read_text()
        self.inventory = yaml.safe_load(text)
        self.all = self.inventory["all"]["vars"]
        self.node = self.inventory["llama_nodes"]["hosts"]["lxc1004"]
        self.path.parent.mkdir(parents=True)
        shutil.copytree(CHECKOUT / "inventory/templates", folder / "inventory/templates")
        (folder / ".lab").symlink_to(layout.HOME)

    def profile(self, name, extra):
        return write(self.path.parent / f"profiles/{name}.env", f"{SMALL}{extra}\n")

    def save(self):
        return write(self.path, yaml.safe_dump(self.inventory))

    def __call__(self, *words, **options):
        return inv(*words, "--inventory", self.save(), **options)


@pytest.fixture(scope="session")
def lab():
    if obstacle := prerequisites.obstacle():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(obstacle)
    was_up = machine.is_up()
    yield Lab()
    if not was_up:
        control.down()


@pytest.fixture
def fresh(lab):
    """The lab before its first deploy."""
    control.reset()
    lab.spoil()
    return lab


@pytest.fixture
def deployed(lab, request):
    """The lab serving lab-small."""
    if lab.state != "deployed":
        control.reset()
        inv("deploy")
        lab.state = "deployed"
    failures = request.session.testsfailed
    yield lab
    if request.session.testsfailed > failures:
        lab.spoil()


@pytest.fixture
def operator(tmp_path):
    return Operator(tmp_path / "my l\u00e4b")
