"""The parts of a Compose file or a profile that are known to hold no secret. Pure.

The rest is shown as `***`. No list of what looks secret could be complete.
"""

import re
from collections.abc import Container, Iterator, Mapping
from itertools import pairwise
from typing import Any

from ..profile import dotenv, members
from ..profile.command import DERIVED
from ..profile.keys import KEYS
from ..resources.base import diff
from ..system.redact import is_secret, redact

HIDDEN = "***"
# The settings of a service, a network or a volume that take only names, paths and numbers.
SAFE_SETTINGS = frozenset(
    """attachable cap_add cap_drop container_name cpus cpuset depends_on deploy device_cgroup_rules
    devices dns driver enable_ipv6 env_file expose extends external extra_hosts file gpus group_add
    hostname image init internal ipam ipc links mem_limit memswap_limit name network_mode networks pid
    platform ports privileged profiles pull_policy read_only restart runtime secrets security_opt
    shm_size stop_grace_period stop_signal sysctls tmpfs ulimits user volumes volumes_from
    working_dir""".split()  # noqa: SIM905
)
_FREE_TEXT = ("labels", "driver_opts")  # even within those
_WORD = r"[a-z][a-z._-]{0,23}"
_HOST = rf"(?:{_WORD}|[\d.]{{7,15}})(?::\d{{1,5}})?"
_PLAIN_FORMS = (
    rf"{_WORD}|True|False|CMD(-SHELL)?|UTC|[A-Z][a-z]+/[A-Z]\w+|\*",
    r"-?\d{1,6}(\.\d{1,4})?([kmg]i?b?|[KMG]i?B?|m?s|h|m\d+s)?",
    rf"(https?://)?{_HOST}(/[a-z]{{0,12}}\d?){{0,3}}|:\d{{1,5}}",
    r"/[a-z]+|(/[\w.-]+){2,}/?",
    r"--?[a-zA-Z][a-z.-]*",
)
_PLAIN = re.compile("|".join(f"(?:{form})" for form in _PLAIN_FORMS))
_YAML_LINE = re.compile(r"( *)(- +)?(?:([\"']?[\w./-]+[\"']?):(?: +|$))?(.*)")


def is_plain(name: str, value: str) -> bool:
    """Return whether a value is made of numbers, short words, paths, addresses and flags."""
    words = filter(None, re.split(r"[\s,=]+", value))
    is_suspect = is_secret(name, value) or any(map(_announces_a_secret, value.split()))
    return not value or (not is_suspect and all(map(_PLAIN.fullmatch, words)))


def _announces_a_secret(word: str) -> bool:
    return not word.startswith("/") and is_secret(word, "")


def setting(name: str, value: Any) -> Any:
    """Hide what is not plain in one setting of a resolved service, network or volume."""
    return _only_free_text_hidden(value) if name in SAFE_SETTINGS else _hidden(name, value)


def _only_free_text_hidden(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {
        key: _hidden(key, item) if key in _FREE_TEXT else _only_free_text_hidden(item)
        for key, item in value.items()
    }


def words(arguments: list[str], known: Container[str]) -> list[str]:
    """Hide the words of a command line that are neither plain nor known."""
    pairs = zip(arguments, _hidden("", arguments), strict=True)
    return [word if word in known else hidden for word, hidden in pairs]


def _hidden(name: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _hidden(key, item) for key, item in value.items()}
    if isinstance(value, list):  # in a command, the word before is a value's name
        pairs = pairwise([name, *value])
        return [_hidden(it if str(it).startswith("-") else name, item) for it, item in pairs]
    return HIDDEN if isinstance(value, str) and not is_plain(name, value) else value


def project(document: Mapping[str, Any], server: str, secrets: str = "") -> dict[str, Any]:
    """Return a resolved project that can be shown. `secrets` is the text of the files that hold some."""

    def without_secrets(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: without_secrets(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(without_secrets, value))
        return HIDDEN if isinstance(value, str) and value in secret_words else value

    secret_words = set(re.split(r"""[\s"'=,\[\]]+""", secrets)) | set(
        re.findall(r"(?:[=:-] *)['\"]?(.+?)['\"]?$", secrets, re.MULTILINE)
    )
    secret_words.discard("")
    shown: dict[str, Any] = {"name": document["name"]}
    for kind in ("services", "networks", "volumes", "configs", "secrets"):
        for name, entry in (document.get(kind) or {}).items():
            shown.setdefault(kind, {})[name] = {
                key: setting(key, value if key in SAFE_SETTINGS else without_secrets(value))
                for key, value in (entry or {}).items()
            }
    given, ours = document["services"][server], shown["services"][server]
    values = profile(given.get("environment", {}))
    ours["environment"] = ours.get("environment", {}) | {
        name: value for name, value in values.items() if _is_profile_key(name)
    }
    known = {*values.values(), *(key.flag or "" for key in KEYS.values())}
    ours["command"] = words(given.get("command") or [], known)
    return shown


def _is_profile_key(name: str) -> bool:
    return members.own_key(name) in (*KEYS, *DERIVED)


def profile(values: Mapping[str, str | None]) -> dict[str, str]:
    """Return a profile's values that can be shown to anyone."""
    shown = {}
    for name, value in ((name, value or "") for name, value in values.items()):
        if members.own_key(name) == "EXTRA_ARGS":
            shown[name] = " ".join(_hidden("", value.split()))
        else:
            shown[name] = value if _is_profile_key(name) else _hidden(name, value)
    return shown


def error(line: str) -> str:
    """Return a line of Compose's errors. It quotes a value, or a line of a file, that it cannot read."""
    return redact(re.sub(r'"((?:[^"\\]|\\.)*)"', lambda it: f'"{_hidden("", it[1])}"', line))


def env_diff(before: str, after: str) -> list[str]:
    """Compare two texts of `.env`, for the operator. A hand edit can put anything there."""

    def shown(line: str) -> str:
        if not (found := dotenv.values(line)):
            return line if line.startswith("# ") and is_plain("", line[2:]) else f"# {HIDDEN}"
        ((name, value),) = profile(found).items()
        return line.partition(" #")[0] if found == {name: value} else f"{name}={value}"

    return diff(before, after, lambda lines: [shown(it) if it.strip() else it for it in lines])


def profile_diff(before: str, after: str) -> list[str]:
    """Compare two texts of `.env` by the keys that an operator writes, if any of those differ.

    With several models, only those that both texts serve are compared.
    """
    old, new = dotenv.values(before), dotenv.values(after)
    if not members.names(old) and not members.names(new):
        return env_diff(_own_lines(old), _own_lines(new)) or env_diff(before, after)
    # One model and a router hold their names in different ways. The plan says which ids go.
    with_names = bool(members.names(old) and members.names(new))
    old_models, new_models = (members.of(it) or {it.get("PROFILE", ""): it} for it in (old, new))
    lines = env_diff(*(_own_lines(_of_the_server(it, with_names)) for it in (old, new)))
    for name in filter(old_models.__contains__, new_models):
        own = (_own_lines(_of_the_model(it[name], with_names)) for it in (old_models, new_models))
        lines += [f"{line}  (in {name})" for line in env_diff(*own)]
    return lines or env_diff(before, after)


def _own_lines(values: Mapping[str, str]) -> str:
    """The limit of the prompt cache is chosen by the node. An operator's is CACHE_RAM."""
    derived = (*DERIVED, "LLAMA_ARG_CACHE_RAM")
    return dotenv.dumps({key: it for key, it in values.items() if it and key not in derived})


def _of_the_server(values: Mapping[str, str], with_names: bool) -> dict[str, str]:
    if not members.names(values):
        return {key: it for key, it in values.items() if key in ("HOST", "PORT")}
    left_out = ("MODEL",) if with_names else ("MODEL", "ALIAS")
    return {
        key: it for key, it in values.items() if key not in left_out and not members.KEY.match(key)
    }


def _of_the_model(values: Mapping[str, str], with_names: bool) -> dict[str, str]:
    own = {key: it for key, it in values.items() if key not in ("HOST", "PORT", "ALIAS")}
    names = ",".join(filter(None, (values.get("ROUTER_ID"), values.get("ALIAS"))))
    return own | ({"ALIAS": names} if with_names else {})


def compose_diff(before: str, after: str, ours: str) -> list[str]:
    """Compare two Compose files, for the operator. The lines of `ours`, a template, are shown whole."""
    known = set(ours.splitlines())

    def shown(lines: list[str]) -> list[str]:
        pairs = zip(lines, _compose_lines(lines), strict=True)
        return [redact(line) if line in known else hidden for line, hidden in pairs]

    return diff(before, after, shown)


def doubtful_lines(compose: str) -> dict[str, str]:
    """Return each line that could hold a secret, and what can be shown of it. A comment is guessed at."""
    lines = compose.splitlines()
    return {
        line: shown
        for line, shown in zip(lines, _compose_lines(lines), strict=True)
        if redact(line) != line or (HIDDEN in shown and not line.lstrip().startswith("#"))
    }


def _compose_lines(lines: list[str]) -> Iterator[str]:
    """The agent parses no YAML, so the indentation has to tell which setting a line belongs to."""
    parents: list[
        tuple[int, str, str]
    ] = []  # each one's indentation, key, and the rest of its line
    previous = ""
    for line in lines:
        match = _YAML_LINE.fullmatch(line)
        assert match, "any line matches"
        spaces, dash, key, value = (part or "" for part in match.groups())
        if not line.strip() or line.strip().startswith("#"):
            yield line if is_plain("", line.strip(" #")) else f"{spaces}# {HIDDEN}"
            continue
        depth, value = len(spaces) + bool(dash), re.sub(r"(^| +)#.*", "", value)
        parents = [it for it in parents if it[0] < depth]
        path = [name for _, name, _ in parents] + [key] * bool(key)
        is_free_text = any(word in path or word in value for word in _FREE_TEXT)
        if (
            not is_free_text
            and path[2:3]
            and path[2] in SAFE_SETTINGS
            and not path[0].startswith("x-")
        ):
            yield redact(line.partition(" #")[0])
        elif any(rest and not rest.startswith("&") for _, _, rest in parents):  # a value goes on
            yield spaces + (line.strip() if line.strip().startswith("${") else HIDDEN)
        else:
            name, start = key or previous, line[: match.start(4)]
            if not key and (variable := re.fullmatch(r"[\"']?([\w.-]+)=(.*)", value)):
                name, start, value = variable[1], f"{start}{variable[1]}=", variable[2]
            bare = re.sub(r"[][\"'|>]|^\{\}$", "", value)
            yield start + (value if is_plain(name, bare) else HIDDEN)
        previous = value if dash and value.strip("\"'").startswith("-") else ""
        parents += [(depth, key, value)] if key or (dash and value) else []
