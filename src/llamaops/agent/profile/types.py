"""The types of profile values. Each returns the form that llama-server reads, or raises ValueError."""

import ipaddress
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from typing import Literal

from .addresses import as_model

Kind = Literal["chat", "embedding", "rerank"]
# The flags that make a server one of those kinds. The first is passed.
KIND_FLAGS = {"embedding": ("--embeddings", "--embedding"), "rerank": ("--reranking", "--rerank")}

MODELS_MOUNT = "/models"
# A file on the operator's machine is written as `local:PATH`, and a file on the hub as `hf:` and its path.
LOCAL, ON_THE_HUB = "local:", "hf:"
# Where such a file of the hub is on the node. The value of its key becomes this path.
HUB_FILE = re.compile(r"/models/models--(\w[\w.-]*?)--(\w[\w.-]*)/files/(.+)", re.ASCII)
HUB_MODEL = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?::(?P<quant>[\w.-]+))?", re.ASCII)

# Flags that EXTRA_ARGS may not hold, and why.
RESERVED = {
    **dict.fromkeys(
        ("--api-key", "--api-key-file", "--hf-token", "-hft"), "the inventory's secrets"
    ),
    **dict.fromkeys(("-m", "--model", "-hf", "-hfr", "--hf-repo", "-hff", "--hf-file"), "MODEL"),
    **dict.fromkeys((*KIND_FLAGS["embedding"], *KIND_FLAGS["rerank"]), "KIND"),
    **dict.fromkeys(("--models-dir", "--models-preset"), "MODELS"),
    "--models-max": "MODELS_MAX",
    "--host": "HOST",
    "--port": "PORT",
}
# Flags with which the server could not be verified, and why. Each has a variable too.
UNSUPPORTED = {
    "--api-prefix": "the probe expects the usual paths; add a prefix in a reverse proxy",
    **dict.fromkeys(
        ("--ssl-key-file", "--ssl-cert-file"),
        "the probe speaks plain HTTP; end TLS in a reverse proxy",
    ),
    "--log-disable": "the watchdog reads the server's log",
}
VERBOSITY_FLAGS = ("-lv", "--verbosity", "--log-verbosity")
QUIET_LEVELS = ("0", "1", "2")  # below 3, the log has no lines on requests


@dataclass(frozen=True)
class Type:
    description: str
    normalise: Callable[[str], str]


def whole(low: int, high: int = 2**31 - 1, *words: str) -> Type:
    def normalise(value: str) -> str:
        if value.lower() in words:
            return value.lower()
        if not re.fullmatch(r"[+-]?[0-9]{1,12}", value) or not low <= int(value) <= high:
            raise ValueError
        return str(int(value))

    bounds = f"from {low}" + (f" to {high}" if high < 2**31 - 1 else "")
    return Type(" or ".join([f"a whole number {bounds}", *words]), normalise)


def tokens(low: int) -> Type:
    """A number of tokens, with K written out: llama-server would read 160K as 160."""

    def normalise(value: str) -> str:
        thousands = re.fullmatch(r"([0-9]{1,7}) ?k", value, re.IGNORECASE)
        return whole(low).normalise(str(int(thousands[1]) * 1024) if thousands else value)

    return Type(f"a number of tokens from {low} (16K is 16384)", normalise)


def number(high: float) -> Type:
    def normalise(value: str) -> str:
        if not re.fullmatch(r"[0-9]*\.?[0-9]+([eE][+-]?[0-9]{1,2})?", value) or float(value) > high:
            raise ValueError
        return f"{Decimal(value).normalize():f}"

    return Type(f"a number from 0 to {high:g}", normalise)


def choice(*words: str) -> Type:
    synonyms = dict.fromkeys(("1", "true", "yes", "enabled"), "on")
    synonyms |= dict.fromkeys(("0", "false", "no", "disabled"), "off")

    def normalise(value: str) -> str:
        if (word := synonyms.get(value.lower(), value.lower())) not in words:
            raise ValueError
        return word

    return Type(f"one of {', '.join(words)}", normalise)


def pattern(description: str, regex: str, change: Callable[[str], str] = str) -> Type:
    def normalise(value: str) -> str:
        if not re.fullmatch(regex, change(value)):
            raise ValueError
        return change(value)

    return Type(description, normalise)


def is_path(model: str) -> bool:
    return model.startswith(("/", "./", LOCAL, ON_THE_HUB)) or model.lower().endswith(".gguf")


def _model_file(value: str) -> str:
    if value.startswith(LOCAL):  # `config/uploads.py` gives it its path on the node
        return value
    value = as_model(value)
    if "'" in value or ".." in value.split("/"):
        raise ValueError
    if value.startswith(ON_THE_HUB):
        owner, repository, *path = f"{value.removeprefix(ON_THE_HUB)}/".split("/")
        value = f"{MODELS_MOUNT}/models--{owner}--{repository}/files/{'/'.join(path[:-1])}"
        if not HUB_FILE.fullmatch(value):
            raise ValueError
    return value if value.startswith("/") else f"{MODELS_MOUNT}/{value.removeprefix('./')}"


def _model(value: str) -> str:
    if is_path(value := as_model(value)):
        return _model_file(value)
    if not HUB_MODEL.fullmatch(value):
        raise ValueError
    return value


def _profile_names(value: str) -> str:
    names = [name.strip().removesuffix(".env") for name in value.split(",")]
    if not all(re.fullmatch(r"\w[\w.+-]*", name) for name in names):
        raise ValueError
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{twice[0]} is named twice")
    return ",".join(names)


def _address(value: str) -> str:
    if value == "localhost":
        return "127.0.0.1"
    try:
        return str(ipaddress.ip_address(value))
    except ValueError:
        raise ValueError from None


def _arguments(value: str) -> str:
    words = shlex.split(value)
    for word in words:
        if (flag := word.partition("=")[0]) in RESERVED:
            raise ValueError(f"{flag} comes from {RESERVED[flag]}")
        if flag in UNSUPPORTED:
            raise ValueError(f"{flag} is not supported: {UNSUPPORTED[flag]}")
    for flag, level in pairwise(words):
        if flag in VERBOSITY_FLAGS and level in QUIET_LEVELS:
            raise ValueError(f"{flag} {level} is not supported: {UNSUPPORTED['--log-disable']}")
    return shlex.join(words)


# The Compose file puts values in single quotes, so none but EXTRA_ARGS may hold one.
TEXT = pattern("text with no single quote", r"[^']+")
MODEL_ID = pattern("a name with no comma, quote, bracket, ; or #", r"[^'\[\],;#*]+")
MODEL = Type("owner/repository:quant, or the path of a .gguf file", _model)
MODEL_FILE = Type("the path of a .gguf file", _model_file)
FILE = Type("the path of a file", _model_file)
FOLDER = pattern("an absolute path such as /slots", r"(/(?!\.\.?(/|$))[\w.+-]+)+/?")
PROFILE_NAMES = Type("a comma list of profiles, with no spaces in their names", _profile_names)
ADDRESS = Type("an IP address", _address)
ARGUMENTS = Type("llama-server flags, quoted as in a shell", _arguments)
SWITCH = choice("on", "off", "auto")
CACHE_TYPE = choice(
    "f32", "f16", "bf16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl", "f8_e4m3"
)
TENSOR_RULES = pattern("pattern=buffer rules such as exps=CPU", r"[^'=]+=[^']+")
WORD_LIST = pattern("a comma list of names", r"[a-z0-9-]+(,[a-z0-9-]+)*", str.lower)
