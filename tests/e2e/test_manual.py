"""The onboarding pages, typed as they stand, by a stranger who has installed llamaops."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
import yaml

from lab import control, layout
from tests.e2e.conftest import SMALL
from tests.support import CHECKOUT, write

LAB = yaml.safe_load((CHECKOUT / "inventory/lab.yml").read_text())
# Where the lab has what a real host would fetch from the internet.
LAB_SETTINGS = {
    key: value
    for key, value in (LAB["all"]["vars"] | LAB["llama_nodes"]["hosts"]["lxc1004"]).items()
    if key.startswith(("llama_", "nvidia_")) and key != "llama_profile"
}


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def commands(page):
    """The lines of the page's first block."""
    block = re.search(r"```sh\n(.*?)```", (CHECKOUT / "docs" / page).read_text(), re.DOTALL)
    return [line.partition(" #")[0].strip() for line in block[1].splitlines()]


class Stranger:
    """A shell with only a new virtual environment on its path, in which my-proxmox is the lab."""

    def __init__(self, home, requirement):
        self.folder, venv = home, home / "venv"
        run(sys.executable, "-m", "venv", "--without-pip", venv)
        run(sys.executable, "-m", "pip", "--python", venv, "install", "--no-compile", requirement)
        config = layout.SSH_CONFIG.read_text().replace("Host pve", "Host my-proxmox")
        ssh = [shutil.which("ssh"), "-F", str(write(home / "ssh_config", config))]
        write(venv / "bin/ssh", f'#!/bin/sh\nexec {shlex.join(ssh)} "$@"\n').chmod(0o755)
        self.env = {
            "PATH": f"{venv}/bin:{os.defpath}",
            "HOME": str(home),
            "NO_COLOR": "1",
            "LANG": "C.UTF-8",
        }

    def type(self, line):
        """At a terminal, agreeing to all that is asked."""
        if line.startswith("cd "):
            self.folder /= line.removeprefix("cd ")
            return ""
        return run(
            "script", "-qec", line, "/dev/null", input="y\n" * 9, cwd=self.folder, env=self.env
        )

    def settle_in_the_lab(self, **settings):
        write(self.folder / "inventory/group_vars/all.yml", yaml.safe_dump(settings))


@pytest.fixture(scope="module")
def repository(lab, tmp_path_factory):
    """The working tree, as a git repository of its own."""
    copy = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=CHECKOUT).splitlines():
        if (CHECKOUT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name)
    git = ("git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@localhost")
    for words in (["init"], ["add", "."], ["commit", "--message=copy"]):
        run(*git, *words)
    return copy


@pytest.fixture
def home(lab, tmp_path):
    lab.spoil()
    (tmp_path / "my h\u00f6me").mkdir()
    return tmp_path / "my h\u00f6me"


def test_a_new_host_from_a_wheel(repository, home):
    control.reset(bare=True)
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", home, cwd=repository)
    stranger = Stranger(home, next(home.glob("*.whl")))
    for line in commands("new-host.md"):
        said = stranger.type(line)
        if line.startswith("cd "):
            stranger.settle_in_the_lab(**LAB_SETTINGS)
            write(stranger.folder / "inventory/profiles/qwen3.6-mtp.env", SMALL)
    assert "links hold: ok" in said
    assert "0 changed" in stranger.type("llamaops deploy")
    completing = "source <(llamaops --print-completion-script bash); COMP_WORDS=(llamaops swi); _complete_llamaops llamaops swi; echo $COMPREPLY"  # noqa: E501
    assert run("bash", "-c", completing, env=stranger.env) == "switch-profile\n"


def test_adopting_from_a_git_url(repository, home):
    control.reset(hand_built=True)
    stranger = Stranger(home, f"git+{repository.as_uri()}")
    for line in commands("adopting.md"):
        said = stranger.type(line)
        if line.startswith("cd "):
            stranger.settle_in_the_lab(llama_floor_share=LAB_SETTINGS["llama_floor_share"])
    assert "Release 0" in said

    control.reset()
    stranger.folder = home
    for line in commands("new-host.md")[:2]:
        stranger.type(line.replace("my-lab", "anew"))
    stranger.settle_in_the_lab(**LAB_SETTINGS)
    write(stranger.folder / "inventory/profiles/qwen3.6-mtp.env", SMALL)
    assert "answers on the GPU" in stranger.type("llamaops deploy")
    assert "qwen3.6-mtp" in stranger.type("inv status")


def test_trying_it_on_the_lab(lab):
    lab.spoil()
    env = os.environ | {"LLAMAOPS_INVENTORY": str(CHECKOUT / "inventory/lab.yml")}
    said = [run("sh", "-c", line, cwd=CHECKOUT, env=env) for line in commands("try-it.md")]
    assert re.search(r"watchdog +restart +ok", said[-1])
