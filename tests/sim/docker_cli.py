"""The `docker` command."""

import json
import re
from dataclasses import replace

from tests.sim.compose import Compose
from tests.sim.docker import Container, Docker, DockerError, Image, new_id
from tests.sim.options import split_options
from tests.sim.scheduler import Unmodelled, scheduler

UNIT = "Type=notify\nExecStart=dockerd\nWantedBy=multi-user.target\n"


def install(machine):
    machine.docker = machine.docker or Docker(machine)
    machine.programs |= {"docker": main, "dockerd": lambda *_: machine.docker.run_daemon()}
    machine.disk.write("/lib/systemd/system/docker.service", UNIT)
    machine.disk("/var/lib/docker").mkdir(exist_ok=True)
    machine.systemd.enable("docker.service")
    if machine.is_up:
        machine.systemd.start(machine.systemd.unit("docker"))


def main(machine, args):
    docker, (verb, *rest) = machine.docker, args
    try:
        if verb in ("--version", "version"):
            return print("Docker version 26.1.5")
        if verb == "compose":
            return Compose(docker, rest).run()
        if verb == "logs":
            return _logs(docker, *split_options(rest))
        if verb == "run":
            return _run(docker, *split_options(rest, leading=True))
        if not (handler := _HANDLERS.get(verb)):
            raise Unmodelled(f"docker {verb}")
        options, words = split_options(rest, ("-t", "--entrypoint"))
        options["env"] = scheduler.process.env
        lines = docker.call(lambda: handler(docker, options, *words))
        return print(*lines, sep="\n") if lines else 0
    except DockerError as error:
        return str(error)


def _logs(docker, options, names):
    container = docker.call(lambda: docker.container(names[0]))
    lines = container.log.text.splitlines(True)
    shown = max(len(lines) - int(options["--tail"][0]), 0)
    while True:
        lines = container.log.text.splitlines(True)
        print(*lines[shown:], sep="", end="")
        if "--follow" not in options or not container.is_running:
            return
        shown = len(lines)
        scheduler.sleep(0.5)


def _run(docker, options, words):
    """Always with --rm."""
    name, *command = words
    image, entrypoint = docker.call(lambda: docker.image(name)), options.get("--entrypoint")
    container = Container(new_id(), image, name, command, entrypoint, wants_gpu="--gpus" in options)
    container.devices = options.get("--device", [])
    container.mounts = {it.split(":")[1]: it.split(":")[0] for it in options.get("--volume", [])}
    for file in options.get("--env-file", []):
        container.env = dict(
            line.split("=", 1) for line in docker.machine.disk.read(file).splitlines()
        )
    try:
        docker.call(lambda: docker.start(docker.create(container)))
        status = container.process.wait()
    finally:
        docker.containers.remove(container)
    print(container.log.text, end="")
    return status


def _ps(docker, options):
    found = [it for it in docker.containers if it.is_running or "--all" in options]
    for kind, _, value in (text.partition("=") for text in options.get("--filter", [])):
        found = [it for it in found if _passes(it, kind, value)]
    form = options.get("--format", ["{{.ID}}"])[0]
    return [
        form.replace("{{.ID}}", it.id[:12])
        .replace("{{.Names}}", it.name)
        .replace("{{.Image}}", it.image_name)
        .replace(
            '{{.Label "com.docker.compose.service"}}',
            it.labels.get("com.docker.compose.service", ""),
        )
        .replace(
            "{{.Status}}",
            "Up 1 minute" if it.is_running else f"Exited ({it.exit_code}) 1 minute ago",
        )
        for it in found
    ]


def _passes(container, kind, value):
    if kind == "label":
        return value in (*container.labels, *map("=".join, container.labels.items()))
    return re.search(value, container.name) if kind == "name" else container.image.id == value


def _rm(docker, _options, *names):
    scheduler.sleep(0.2)
    for container in filter(None, map(docker.find, names)):
        docker.remove(container)


def _stop(docker, options, name):
    docker.stop(docker.container(name), int(options.get("-t", [10])[0]))


def _update(docker, options, name):
    docker.container(name).restart_policy = options["--restart"][0]


def _rename(docker, _options, name, new_name):
    docker.container(name).name = new_name


def _inspect_external(docker, _options, _inspect, name):
    if name not in docker.external:
        raise DockerError(f"Error response from daemon: {name} not found")


def _restart(docker, options, name):
    _stop(docker, options, name)
    docker.start(docker.container(name))


def _exec(docker, _options, name, _nvidia_smi):
    has_lost_the_card = docker.container(name).has_lost_the_card
    return ["Failed to initialize NVML: Unknown Error" if has_lost_the_card else "GPU 0"]


def _events(docker, options):
    container = docker.container(options["--filter"][0].removeprefix("container="))
    if "event=start" in options["--filter"]:
        return [str(int(time * 1e9)) for time in container.starts]
    return [f"die {status}" for status in container.deaths]


def _image(docker, _options, verb, *names):
    image = docker.image(names[0])
    if verb == "rm":
        return docker.untag(image, *names)
    config = {"Entrypoint": image.entrypoint, "Env": []}
    shown = {"Id": image.id, "RepoTags": image.tags, "RepoDigests": image.digests}
    return [json.dumps([shown | {"Config": config, "Size": 3 * 2**30}])]


def _images(docker, options):
    (form,) = options["--format"]
    return [
        form.replace("{{.ID}}", image.id)
        .replace("{{.Repository}}:{{.Tag}}", tag)
        .replace("{{.Repository}}@{{.Digest}}", " ".join(image.digests))
        for image in docker.images
        for tag in image.tags or ["<none>:<none>"]
    ]


def _tag(docker, _options, source, name):
    docker.tag(docker.image(source), name)


def _pull(docker, _options, name):
    repository, digest = name.partition(":")[0], name.partition("@")[2]
    by_digest = (it for it in docker.published if it.id == digest)
    if not (published := next(by_digest, None) or docker.registry.get(name)):
        raise DockerError(f"Error response from daemon: pull access denied for {name}")
    image = next((it for it in docker.images if it.id == published.id), None)
    scheduler.sleep(1 if image else 30)
    docker.published.append(published)
    image = image or published
    docker.images += [] if image in docker.images else [image]
    (image if digest else docker.tag(image, name)).digests = [f"{repository}@{published.id}"]


def _build(docker, options, context):
    given = (word.partition("=") for word in options["--build-arg"])
    arguments = {name: value if sign else options["env"][name] for name, sign, value in given}
    docker.build_arguments = arguments
    if docker.build_error:
        raise DockerError(docker.build_error)
    scheduler.sleep(1200)
    image = Image(int(arguments["LLAMA_BUILD_NUMBER"]) or 11000)
    docker.builds.append(arguments["LLAMA_COMMIT"])
    docker.tag(image, options["--tag"][0])
    steps = re.findall(
        r"(?m)^RUN ((?:.*\\\n)*.*)", docker.machine.disk.read(f"{context}/Dockerfile")
    )
    docker.cache_a_build(*(step.replace("\\\n", "") for step in steps))


def _prune_build_cache(docker, options, _prune):
    chosen = options.get("--filter", ["id="])[0].removeprefix("id=")
    kept_bytes = int(options.get("--keep-storage", [0])[0])
    for record in [it for it in docker.build_cache if re.search(chosen, it["ID"])]:
        if sum(it["Size"] for it in docker.build_cache) > kept_bytes:
            docker.build_cache.remove(record)


def _create(docker, options, name):
    made = Container(new_id(), docker.image(name), name, [], options["--entrypoint"])
    return [docker.create(made).id]


def _commit(docker, _options, name, tag):
    made = docker.container(name)
    image = replace(made.image, tags=[], entrypoint=made.entrypoint, id=f"sha256:{new_id()}")
    docker.tag(image, tag)


_HANDLERS = {
    "info": lambda *_: ["/var/lib/docker"],
    "start": lambda docker, _, name: docker.start(docker.container(name)),
    "inspect": lambda docker, _, name: [json.dumps([docker.container(name).describe()])],
    **dict.fromkeys(("network", "volume"), _inspect_external),
    "builder": _prune_build_cache,
    **{
        handler.__name__[1:]: handler
        for handler in (
            _ps,
            _rm,
            _stop,
            _restart,
            _exec,
            _events,
            _create,
            _commit,
            _update,
            _rename,
        )
    },
    **{handler.__name__[1:]: handler for handler in (_image, _images, _tag, _pull, _build)},
}
PACKAGES = {"docker.io": install} | dict.fromkeys(
    ("docker-cli", "docker-buildx", "docker-compose"), lambda _: None
)
