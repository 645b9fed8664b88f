"""Seeded sequences of commands, hand edits, damaged files and kills."""

import itertools
import random
from signal import SIGKILL

import pytest

from tests.scenarios.test_recovery import runner
from tests.sim.hand_built import SNAPSHOT
from tests.sim.models import Model
from tests.sim.world import STATE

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


class Story:
    def __init__(self, world, dice):
        self.world, self.inv, self.dice, self.numbers = world, world.inv, dice, itertools.count(1)
        self.key, self.edits, self.damaged, self.steps = "key0", [], None, []
        self.inv.env["KEY"] = self.key
        self.inv.profile("garbage", "CTX=1024\n" + world.publish("acme/nan", Model(has_nan=True)))
        self.inv.profile("refused", "EXTRA_ARGS=--no-such-flag")
        world.deploy(llama_api_key_env="KEY")
        for path, text in OWN_FILES.items():
            world.disk.write(path, text)

    def step(self):
        kinds = [self.change] * 5 + [self.edit, self.edit, self.damage, self.reboot, self.prune]
        self.dice.choice(kinds)()
        self.check_files()

    def change(self):
        world, dice = self.world, self.dice
        words = dice.choice(
            ["deploy"] * 4
            + ["restart", "start", "rollback"]
            + [f"switch-profile {name}" for name in ("small", "large", "garbage", "refused")]
        ).split()
        words += (
            ["--force"] if words[0] in ("deploy", "switch-profile") and dice.random() < 0.7 else []
        )
        if words[0] == "deploy":
            self.inv.env["KEY"] = f"key{next(self.numbers)}"
            lines = dice.choice(["", "", "SPEC_TYPE=draft-mtp", "EXTRA_ARGS=--no-such-flag"])
            self.inv.profile("small", lines)
        server, context, command = world.server, world.context, self.inv.start(*words)
        was_killed = dice.random() < 0.3 and self.kill_the_runner(command, dice.randrange(70))
        ran = command.result(None)
        self.steps.append((words, was_killed, ran.code, ran.err))

        if ran.code == 0:
            self.key = self.inv.env["KEY"] if words[0] == "deploy" else self.key
            assert (
                words[0] != "switch-profile"
                or world.context == {"small": 2048, "large": 8192}[words[1]]
            )
        if ran.code == 2:
            assert world.server is server
        if ran.code == 3:
            assert world.context == context
        assert ran.code in (0, 2, 3)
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
        self.edits.append(text)
        self.steps.append(("edit", file))

    def damage(self):
        """One file at a time: a document and its copy are never both lost."""
        disk = self.world.disk
        if (
            self.damaged
            and disk(self.damaged[0]).exists()
            and disk(self.damaged[0]).stat().st_size <= 20
        ):
            disk.write(*self.damaged)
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
        reply = self.world.chat("What is the capital of France?", key=self.key)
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


@pytest.mark.parametrize("seed", range(8))
def test_exit_codes_tell_the_truth_the_key_stands_and_nothing_is_lost(world, seed):
    story = Story(world, random.Random(seed))
    try:
        for _ in range(25):
            story.step()
    finally:
        print(*story.steps, sep="\n")
