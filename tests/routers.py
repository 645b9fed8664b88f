"""Random hand-built routers, and what a client and an operator can see of one."""

import random
from dataclasses import dataclass

from llamaops.agent.profile.preset import grouped
from llamaops.agent.profile.recognise import recognise

IDS = ("chat", "team/chat:Q8_0", "team-chat-Q8_0", "Big Model", "qwen3.6", "a.b_c", "zed")
SETTINGS = ("c = 2048", "ctx-size = 4096", "temp = 0.5", "top-k = 20", "np = 2", "no-jinja = true")
FLAGS = ("--no-webui", "--timeout 900", "--seed 7", "-b 256", "--no-models-autoload")
VARIABLES = ("LLAMA_ARG_PARALLEL: '2'", "LLAMA_ARG_TIMEOUT: '3600'", "LLAMA_ARG_UI: 'false'")
# The manual names these as what every takeover adds.
ALWAYS_ADDED = ("DEVICE", "ALIAS", "HOST", "PORT")


@dataclass
class HandBuiltRouter:
    compose: str
    preset: str
    files: list  # of models, within /opt/llama/models


def generate(seed, image):
    rng = random.Random(seed)
    names = rng.sample(IDS, rng.randint(1, 3))
    limit = rng.choice([None, 0, 1, 2, 5])
    at_start = names[: rng.randint(0, 0 if limit == 0 else min(limit or 4, len(names)))]
    sections = ["[*]\nt = 1"] if rng.random() < 0.7 else []
    for number, name in enumerate(names):
        settings = {it.replace("ctx-size", "c").split()[0]: it for it in rng.sample(SETTINGS, 2)}
        lines = [f"[{name}]", f"model = /models/m{number}.gguf", *settings.values()]
        lines += [f"alias = old{number}"] * rng.randint(0, 1)
        lines += (
            ["load-on-startup = true"]
            if name in at_start
            else ["load-on-startup = false"] * rng.randint(0, 1)
        )
        sections.append("\n".join(lines))
    flags = rng.sample(FLAGS[:-1], rng.randint(0, 3)) + [FLAGS[-1]] * (
        at_start == names and rng.random() < 0.5
    )
    flags += [] if limit is None else [f"--models-max {limit}"]
    files = [f"m{number}.gguf" for number in range(len(names))]
    if rng.random() < 0.4:
        flags, files = [*flags, "--models-dir /models/more"], [*files, "more/loose.gguf"]
    compose = f"""\
services:
  llm:
    image: {image}
    ports: ["8089:8080"]
    volumes: ["./models:/models", "./models.ini:/etc/models.ini:ro"]
    environment: {{{", ".join(rng.sample(VARIABLES, rng.randint(0, 2)))}}}
    command: --host 0.0.0.0 --models-preset /etc/models.ini {" ".join(flags)}
    gpus: all
"""
    return HandBuiltRouter(compose, "\n".join(sections) + "\n", files)


def observed(listing, argv, env):
    """Its models as it lists them after a start, and its own settings."""
    own = recognise(argv, env).values
    limit = 0 if "--models-max 0" in " ".join(argv) else int(own.get("MODELS_MAX", 4))
    return {
        "arguments": {it["id"]: _settings(it["status"]["args"][1:]) for it in listing},
        "loaded": {it["id"] for it in listing if it["status"]["value"] != "unloaded"},
        "most loaded": min(limit or len(listing), len(listing)),
        "flags": {it for it in _flags(own) if not it.startswith("--models-max")},
        "variables": {key: it for key, it in env.items() if f"{key}: '{it}'" in VARIABLES},
    }


def _settings(args):
    values = recognise(args, {}).values
    return {
        f"{key}={it}" for key, it in values.items() if key not in (*ALWAYS_ADDED, "EXTRA_ARGS")
    } | _flags(values)


def _flags(values):
    return set(map(" ".join, grouped(values.get("EXTRA_ARGS", "").split())))
