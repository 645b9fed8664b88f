"""Seeded sequences of commands, hand edits, changed settings, damaged files and kills."""

import itertools
import json
import random
from signal import SIGKILL

import pytest

from tests.scenarios.test_recovery import runner
from tests.sim.docker import Image
from tests.sim.hand_built import SNAPSHOT
from tests.sim.models import Model
from tests.sim.operator import MODEL
from tests.sim.world import STATE
from tests.support import seeds, write

STACK = "/opt/llama"
OWN_FILES = {
    f"{STACK}/notes.txt": "mine",
    f"{STACK}/models/own.gguf": "mine",
    f"{STACK}/models/models--me--mine/snapshots/{SNAPSHOT}/mine-Q4_K_M.gguf": "mine",
}
DAMAGEABLE = (
    "/etc/llamaops/*",
    f"{STATE}/*.json*",
    f"{STATE}/releases/*",
    f"{STACK}/models/*/blobs/*",
    f"{STACK}/models/llamaops-cache/*/refs/main",
    "/usr/local/sbin/llamaops-agent",
)
PROFILES = ("small", "large", "rag", "garbage", "refused", "unknown", "no-draft")
SETTINGS = {
    "llama_probe": ("probe", ["question", "exact-ok"]),
    "llama_floor_share": ("floor_share", [0.5, 0.7]),
    "llama_stall_seconds": ("stall_seconds", [60, 120]),
}


class Story:
    def __init__(self, world, dice):
        self.world, self.inv, self.dice, self.numbers = world, world.inv, dice, itertools.count(1)
        self.key, self.edits, self.damaged, self.steps = "key0", {}, None, []
        self.is_switched_by_hand = False
        self.inv.env["KEY"] = self.key
        self.inv.profile("garbage", "CTX=1024\n" + world.publish("acme/nan", Model(has_nan=True)))
        self.inv.profile("refused", "EXTRA_ARGS=--no-such-flag")
        self.inv.profile("unknown", world.publish("acme/new", Model(architecture="unheard-of")))
        self.inv.profile("no-draft", "SPEC_TYPE=draft-eagle3")
        world.add_retrieval_profiles()
        with (self.inv.path.parent / "profiles/embed.env").open("a") as embed:
            embed.write(dice.choice(["", "LOAD_ON_STARTUP=off\nMODEL_ID=team/embed\n"]))
        world.node.docker.tag(Image(answers_garbage=True), "llama:bad")
        world.node.docker.tag(Image(bug="calls come as text"), "llama:no-tools")
        world.deploy(llama_api_key_env="KEY")
        for path, text in OWN_FILES.items():
            world.disk.write(path, text)

    @property
    def profile(self):
        return self.world.server.env["PROFILE"]

    @property
    def gate_settings(self):
        """None while both copies cannot be compared."""
        if self.damaged and "node.json" in self.damaged[0]:
            return None
        node = json.loads(self.world.disk.read("/etc/llamaops/node.json"))
        return {key: node[field] for key, (field, _) in SETTINGS.items()}

    def step(self):
        kinds = [self.change] * 8 + [self.edit, self.edit, self.damage, self.reboot, self.prune]
        kinds += [self.switch_by_hand, self.bench, self.uninstall, self.fault, self.own_check]
        kinds += [self.add_profile, self.lend_the_card, self.count_a_request]
        self.dice.choice(kinds)()
        self.check_files()

    def random_change(self):
        dice = self.dice
        builds = ["--image llama:b8646", "--image llama:b9222", "--image llama:bad", "--ref master"]
        builds += ["--image llama:no-tools", ""]
        words = dice.choice(
            ["deploy"] * 5
            + ["restart", "start", "rollback", "rollback --build"]
            + [f"switch-profile {name}" for name in PROFILES]
            + [f"upgrade {dice.choice(builds)} {dice.choice(['', '--compare'])}"] * 2
        ).split()
        if words[0] in ("deploy", "switch-profile", "upgrade") and dice.random() < 0.7:
            words.append("--force")
        self.world.node.docker.build_error = dice.choice(["", "the compiler has crashed"])
        if words[0] == "deploy":
            self.inv.env["KEY"] = f"key{next(self.numbers)}"
            lines = dice.choice(["", "", "SPEC_TYPE=draft-mtp", "EXTRA_ARGS=--no-such-flag"])
            self.inv.profile("small", lines)
            key = dice.choice(list(SETTINGS))
            self.inv.node[key] = dice.choice(SETTINGS[key][1])
        return words

    def change(self):
        world, dice, words = self.world, self.dice, self.random_change()
        server, profile, settings = world.server, self.profile, self.gate_settings
        user = world.client(tokens=100, times=10**4, pause=10, key=self.key, model="qwen3.6")
        command = self.inv.start(*words)
        was_killed = dice.random() < 0.3 and self.kill_the_runner(command, dice.randrange(70))
        ran = command.result(None)
        self.steps.append((words, was_killed, ran.code, ran.err))
        user.stop()
        if not was_killed:
            assert [it for it in user.failures if "Invalid API Key" not in str(it)] == []
            assert "??" not in str(user.answers)

        if ran.code == 0:
            self.key = self.inv.env["KEY"] if words[0] == "deploy" else self.key
            assert words[0] != "switch-profile" or self.profile == words[1]
        if ran.code == 2:
            assert world.server is server
        if ran.code == 3:
            assert self.is_switched_by_hand or self.profile == profile
        assert ran.code in (0, 2, 3)
        if settings and self.gate_settings and (ran.code or words[0] not in ("deploy", "rollback")):
            assert self.gate_settings == settings
        self.is_switched_by_hand &= world.server is server
        self.check_the_server()

    def switch_by_hand(self):
        """Only to a profile whose models are there. The operator overwrites their own edits."""
        name = self.dice.choice(["large", self.profile])
        if self.damaged and "/models/" in self.damaged[0]:
            return
        if "EXTRA_ARGS=--no" in (text := self.world.disk.read(f"{STACK}/configs/{name}.env")):
            return
        if "draft-mtp" not in text:
            self.steps.append(("by hand", name))
            self.edits = {edit: file for edit, file in self.edits.items() if file != ".env"}
            self.world.switch_by_hand(name)
            self.is_switched_by_hand = True
            self.check_the_server()

    def bench(self):
        self.steps.append("bench")
        server, first = self.world.server, "small" if self.profile == "rag" else self.profile
        assert self.inv.json("bench", "--cases", "short", "--runs", "1")["profile"] == first
        assert self.world.server is server

    def add_profile(self):
        self.steps.append("add-profile")
        name, server = f"added{next(self.numbers)}", self.world.server
        self.inv("add-profile", MODEL, "--name", name)
        assert (self.inv.json("fit", name)["fits"], self.world.server) == (True, server)

    def lend_the_card(self):
        self.steps.append("stop --for")
        self.repair()
        self.inv("stop", "--for", "1m")
        remedies = len(self.world.remedies)
        assert self.world.server is None
        self.world.wait_until(lambda: self.world.remedies[remedies:], 300)
        assert self.world.remedies[remedies:] == [("start", "ok")]
        self.check_the_server()

    def count_a_request(self):
        def requests():
            return sum(it["requests"] for it in self.inv.json("history", "--usage")["usage"])

        self.steps.append("usage")
        self.repair()
        before = requests()
        self.check_the_server()
        assert requests() == before + 1

    def own_check(self):
        """It is added, edited or removed, and goes along with a later change."""
        self.steps.append("own check")
        path = self.inv.path.parent / "checks/mine"
        write(path, f"#!/bin/sh\nsleep {next(self.numbers) % 9}\n")
        if self.dice.random() < 0.3:
            path.unlink()
        assert self.inv.json("health", "--full")["verdict"] == "ok"

    def uninstall(self):
        """The server outlives llamaops, and the next deploy takes it back."""
        self.steps.append("uninstall")
        self.repair()
        server = self.world.server
        self.inv("uninstall", "--yes")
        assert self.world.server is server
        self.inv.profile("small")
        self.inv("deploy", "--force")
        self.key = self.inv.env["KEY"]
        self.check_the_server()

    def fault(self):
        """The watchdog heals it, whatever has happened before."""
        self.steps.append("fault")
        self.repair()
        remedies = len(self.world.remedies)
        self.inv("watchdog.resume")
        self.world.fault("cpu-fallback", "small" if self.profile == "rag" else "")
        self.world.wait_until(lambda: self.world.remedies[remedies:], 300)
        assert self.world.remedies[remedies:][-1][1] == "ok"
        self.check_the_server()

    def kill_the_runner(self, command, step):
        steps = itertools.count()
        reached = self.world.node.freeze_at(
            lambda it, _: it is runner(self.world) and next(steps) == step
        )
        command.on_exit.append(reached.notify)
        reached.wait()
        self.world.node.freeze_at(lambda *_: False)
        if was_killed := command.is_alive:
            runner(self.world).signal(SIGKILL)
        return was_killed

    def edit(self):
        file = self.dice.choice([".env", "compose.yaml", "secrets.env", "configs/large.env"])
        number = next(self.numbers)
        text = f"# mine {number}." if file == "compose.yaml" else f"GGML_MINE_{number}=1"
        self.world.disk.append(f"{STACK}/{file}", f"{text}\n")
        self.edits[text] = file
        self.steps.append(("edit", file))

    def repair(self):
        if self.damaged:
            file = self.world.disk(self.damaged[0])
            if file.exists() and file.stat().st_size <= 20:
                self.world.disk.write(*self.damaged)
        self.damaged = None

    def damage(self):
        """One file at a time: a document and its copy are never both lost."""
        disk = self.world.disk
        self.repair()
        path = self.dice.choice([it for pattern in DAMAGEABLE for it in disk.glob(pattern)])
        self.damaged = path, disk(path).read_bytes()
        disk.write(path, self.damaged[1][: self.dice.choice([0, 20])])
        self.steps.append(("damage", path))

    def reboot(self):
        if self.damaged and "/blobs/" in self.damaged[0]:
            return  # no model loads from half a file, and `doctor --before-reboot` says so
        self.steps.append("reboot")
        self.world.cut_power()
        self.world.wait(60)
        self.check_the_server()

    def prune(self):
        self.steps.append("prune")
        self.inv("prune", "--yes")

    def check_the_server(self):
        assert self.world.server.api.keys == {self.key}
        assert not self.world.server.container.image.bug
        self.world.wait_until(lambda: not self.world.node.rules, 10)
        reply = self.world.chat("What is the capital of France?", key=self.key, model="qwen3.6")
        assert "Paris" in reply["choices"][0]["message"]["content"]

    def check_files(self):
        assert {path: self.world.disk.read(path) for path in OWN_FILES} == OWN_FILES
        places = self.world.disk.contents(
            f"{STATE}/backups", f"{STATE}/releases", f"{STACK}/configs"
        )
        kept = str(places) + "".join(
            map(self.world.disk.read, self.world.disk.glob(f"{STACK}/*.*"))
        )
        assert [edit for edit in self.edits if edit not in kept] == []


@pytest.mark.parametrize("seed", seeds(1, 16))
def test_exit_codes_tell_the_truth_the_key_stands_and_nothing_is_lost(world, seed):
    story = Story(world, random.Random(seed))
    try:
        for _ in range(25):
            story.step()
    finally:
        print(*story.steps, sep="\n")
