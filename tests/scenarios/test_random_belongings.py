"""The operator's files, links, tags and secrets are planted at random, among random commands."""

import itertools
import os
import random

import pytest
import yaml

from llamaops.config.scaffold import IGNORED
from tests.scenarios.test_privacy import bundle, committed, send_private_requests
from tests.sim.docker import Image
from tests.sim.models import Model
from tests.sim.world import STATE
from tests.support import seeds, write

STACK, MODELS = "/opt/llama", "/opt/llama/models"
NAMES = ("notes.txt", "db.env", "mine-Q4_K_M.gguf", "data/chats.db", "main", "a b.ini", ".hidden")
SECRET_PLACES = (
    lambda secret: {"command": ["run", "--token", secret]},
    lambda secret: {"command": f"run {secret}"},
    lambda secret: {"environment": {"MYSQL_PWD": secret, "LOGIN": secret}},
    lambda secret: {"environment": [f"URL=https://example.invalid/{secret}"]},
    lambda secret: {"labels": {"proxy.users": f"me:{secret}"}},
)
COMMANDS = [
    *["prune --yes", "sync --pull", "deploy --force --verbose"] * 3,
    *(f"switch-profile {name}" for name in ("small", "large", "other", "garbage", "rag")),
    *(f"upgrade --image a/server:{number}" for number in range(3)),
    *("upgrade --ref b9222", "rollback", "restart", "sync --force", "sync --pull --force"),
    *("deploy --diff", "status", "config", "history", "watchdog.status", "uninstall --yes"),
    "uninstall --purge --yes",
]


class Story:
    def __init__(self, world, dice):
        self.world, self.inv, self.dice, self.numbers = world, world.inv, dice, itertools.count()
        self.files, self.links, self.tags, self.cache, self.services = {}, {}, {}, [], {}
        self.docker, self.said, self.steps = world.node.docker, [], []
        self.docker.registry |= {f"a/server:{number}": Image() for number in range(3)}
        world.add_retrieval_profiles()
        self.inv.profile("other", world.publish("acme/other"))
        self.inv.profile("garbage", world.publish("acme/nan", Model(has_nan=True)))
        write(self.inv.folder / ".gitignore", IGNORED)
        write(self.inv.folder / "files/chat.jinja", "from the folder\n")
        write(self.inv.path.parent / "secrets/lxc1004/ui.env", "LOGIN=PRIVATE\n")
        world.deploy()

    def step(self):
        plant = [self.plant_a_file] * 3 + [self.plant_a_link, self.plant_a_tag, self.plant_a_secret]
        self.dice.choice(plant)(next(self.numbers))
        self.dice.choice([self.command] * 6 + [self.incident, self.drop_a_profile])()
        self.check()

    def folders(self):
        found = (it for it in self.world.disk.glob(f"{STACK}/**") if self.world.disk(it).is_dir())
        return [STACK, *(it for it in found if not self.world.disk(it).is_symlink())]

    def plant_a_file(self, number):
        path = f"{self.dice.choice(self.folders())}/{self.dice.choice(NAMES)}"
        if not os.path.lexists(self.world.disk(path)) and not path.endswith("refs/main"):
            self.world.disk.write(path, text := f"PASSWORD=PRIVATE-{number}\n")
            self.files[path] = text

    def plant_a_link(self, number):
        disk = self.world.disk
        if models := [
            it for it in disk.glob(f"{MODELS}/*/snapshots/*/model-*") if disk(it).exists()
        ]:
            link, model = (
                f"{self.dice.choice(self.folders())}/link-{number}",
                self.dice.choice(models),
            )
            target = self.dice.choice([disk(model), disk(model).parent, disk(model).resolve()])
            disk(link).symlink_to(os.path.relpath(target, disk(link).parent.resolve()))
            self.links[f"{link}/{disk(model).name}" if target.is_dir() else link] = model

    def plant_a_tag(self, number):
        name = self.dice.choice(["mine:{}", "llamaops-server:mine{}", "a/server:mine{}"])
        image = self.dice.choice(self.docker.images)
        self.tags[name.format(number)] = self.docker.tag(image, name.format(number))
        self.cache += self.docker.cache_a_build(f"make {number}")

    def plant_a_secret(self, number):
        service = {
            "image": "llama:b9222",
            "entrypoint": ["python3"],
            "env_file": ["secrets.d/ui.env"],
        }
        self.services[f"s{number % 2}"] = service | self.dice.choice(SECRET_PLACES)("PRIVATE-0")
        text = yaml.dump({"services": self.services}, default_flow_style=self.dice.random() < 0.3)
        write(self.inv.path.parent / "compose/lxc1004.yaml", text)

    def command(self, words=None):
        words = words or self.dice.choice(COMMANDS)
        ran = self.inv(*words.split(), code=None)
        self.steps.append((words, ran.code, ran.err))
        self.said.append(ran.text)
        assert ran.code in (0, 2, 3)
        assert ran.code == 0 or not words.startswith(("prune", "uninstall"))
        if words.startswith("uninstall"):
            self.check()
            self.command("deploy --force")
            assert self.world.server

    def drop_a_profile(self):
        """Its model is then of no use, but for the operator's links."""
        name = f"try{next(self.numbers)}"
        file = self.inv.profile(name, f"{self.world.publish(f'acme/{name}')}\nEXTRA_ARGS=--no-such")
        self.command(f"switch-profile {name}")
        file.unlink()

    def incident(self):
        model = "small" if hasattr(self.world.router, "models") else ""
        send_private_requests(self.world, model=model)
        self.said.append(bundle(self.inv))
        self.world.fault(self.dice.choice(["cpu-fallback", "crash"]), model)
        self.world.wait(200)
        self.inv("watchdog.resume")
        self.said.append(str(self.world.disk.contents(f"{STATE}/incidents")))
        self.steps.append("incident")

    def check(self):
        disk = self.world.disk
        assert {path: disk.read(path) for path in self.files} == self.files
        assert [link for link in self.links if not disk(link).is_file()] == []
        assert {name: self.docker.image(name) for name in self.tags} == self.tags
        assert [it for it in self.cache if it not in self.docker.build_cache] == []
        assert "PRIVATE" not in "".join(self.said) + str(self.world.inbox.alerts)

    def end(self):
        self.said.append(bundle(self.inv))
        self.command("uninstall --purge --yes")
        in_git = committed(self.inv.folder)
        in_git.pop("inventory/compose/lxc1004.yaml", None)  # the operator wrote it
        assert "PRIVATE" not in str(in_git)


@pytest.mark.parametrize("seed", seeds(1, 6))
def test_nothing_planted_is_lost_and_nothing_private_gets_out(world, seed):
    story = Story(world, random.Random(seed))
    try:
        for _ in range(20):
            story.step()
        story.end()
    finally:
        print(*story.steps, story.files, story.links, sep="\n")
