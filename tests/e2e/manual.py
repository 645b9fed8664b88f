"""Typing the manual's pages as they stand, as a stranger who has just installed llamaops."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import textwrap

import yaml

from lab import layout
from tests.e2e.harness import PROFILE
from tests.support import CHECKOUT, write

IMPORT_ALL = """
import importlib, pkgutil, sys, llamaops
assert llamaops.__file__.startswith(sys.prefix)
for module in pkgutil.walk_packages(llamaops.__path__, "llamaops."):
    importlib.import_module(module.name)
"""


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def block(page, heading, language):
    """The first block in a language under a heading."""
    section = (CHECKOUT / "docs" / page).read_text().partition(f"## {heading}\n")[2]
    return textwrap.dedent(re.search(rf"```{language}\n(.*?) *```", section, re.DOTALL)[1])


def commands(page, heading):
    return [line.partition(" #")[0].strip() for line in block(page, heading, "sh").splitlines()]


def repository(folder):
    """Make a git repository of the working tree."""
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=CHECKOUT).splitlines():
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    git = ("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost")
    for words in (["init"], ["add", "."], ["commit", "--message=copy"]):
        run(*git, *words)
    return folder


class Stranger:
    """A shell with only a new virtual environment on its path, in which my-proxmox is the lab."""

    def __init__(self, home, requirement, *, borrows_dependencies=False):
        """Borrowing them from the tests' own environment saves their download."""
        self.folder, venv = home, home / "venv"
        run(sys.executable, "-m", "venv", "--without-pip", venv)
        pip = [sys.executable, "-m", "pip", "--python", venv, "install", "--no-compile"]
        run(*pip, *(["--no-deps"] if borrows_dependencies else []), requirement)
        if borrows_dependencies:
            write(
                next(venv.glob("lib/*/site-packages")) / "lent.pth", sysconfig.get_path("purelib")
            )
            write(venv / "bin/inv", '#!/bin/sh\nexec python -m invoke "$@"\n').chmod(0o755)
        run(venv / "bin/python", "-I", "-c", IMPORT_ALL)  # Invoke would compile it at every run
        config = layout.SSH_CONFIG.read_text().replace("Host pve", "Host my-proxmox")
        ssh = [shutil.which("ssh"), "-F", str(write(home / "ssh_config", config))]
        write(venv / "bin/ssh", f'#!/bin/sh\nexec {shlex.join(ssh)} "$@"\n').chmod(0o755)
        path = f"{venv}/bin:{os.defpath}"
        self.env = {"PATH": path, "HOME": str(home), "NO_COLOR": "1", "LANG": "C.UTF-8"}

    def type(self, line):
        """At a terminal, agreeing to all that is asked."""
        if line.startswith("cd "):
            self.folder /= line.removeprefix("cd ")
            return ""
        argv = ("script", "-qec", line, "/dev/null")
        return run(*argv, input="y\n" * 9, cwd=self.folder, env=self.env)

    def start(self, *argv):
        quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        return subprocess.Popen(argv, cwd=self.folder, env=self.env, **quiet)

    def use_the_lab(self, operator):
        """Take the lab's addresses for what a real host would fetch from the internet."""
        ours = ("llama_", "nvidia_", "watchdog_")
        settings = {k: v for k, v in (operator.all | operator.node).items() if k.startswith(ours)}
        del settings["llama_profile"]
        self.set(**settings)
        (first,) = self.folder.glob("inventory/profiles/*.env")  # the lab's hub lacks its model
        write(first, PROFILE)

    def set(self, **settings):
        write(self.folder / "inventory/group_vars/all.yml", yaml.safe_dump(settings))
