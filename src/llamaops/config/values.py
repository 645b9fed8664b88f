"""The kinds of value that inventory keys take, as pydantic's core schemas.

Its model classes would do the same, and take a fifth of a deploy's time to import.
"""

import ipaddress
import re
import shlex
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import core_schema as core
from pydantic_core.core_schema import CoreSchema

from llamaops.agent.system.urls import is_url

IMAGE_FORM, REF_FORM, NAME_FORM = r"[a-z0-9][\w./:@-]*", r"\w[\w./-]*", r"\w[\w.+-]*"
TEXT, BOOLEAN = core.str_schema(coerce_numbers_to_str=True), core.bool_schema()


def shaped(regex: str, description: str, tidy: Callable[[str], str] = str) -> CoreSchema:
    def check(value: str) -> str:
        if not re.fullmatch(regex, value):
            raise ValueError(f"must be {description}")
        return tidy(value)

    return _then(check)


def whole(low: int = 0, high: int | None = None) -> CoreSchema:
    return _first(_no_truth_value, core.int_schema(ge=low, le=high))


def number(low: float = 0, high: float | None = None) -> CoreSchema:
    return core.float_schema(ge=low, le=high)


def share() -> CoreSchema:
    """A number from 0 to 1, or a percentage with its sign."""

    def convert(value: object) -> object:
        percent = re.fullmatch(r"([0-9]*\.?[0-9]+) ?%", value) if isinstance(value, str) else None
        if not percent and isinstance(value, int | float) and value > 1:
            raise ValueError(
                "must be a percentage with its sign, such as 10%, or a share such as 0.1"
            )
        return float(percent[1]) / 100 if percent else value

    return _first(convert, number(0, 1))


def seconds(low: float = 0) -> CoreSchema:
    return _first(_no_truth_value, number(low, 10**7))


def listing(item: CoreSchema, least: int | None = None) -> CoreSchema:
    return core.tuple_schema([item], variadic_item_index=0, min_length=least)


def words(item: CoreSchema = TEXT) -> CoreSchema:
    """A list, or one line that a shell would split."""
    return _first(lambda it: shlex.split(it) if isinstance(it, str) else it, listing(item))


def any_case(schema: CoreSchema) -> CoreSchema:
    return _first(lambda it: it.lower() if isinstance(it, str) else it, schema)


def choice(*choices: str) -> CoreSchema:
    return any_case(core.literal_schema(list(choices)))


def _first(convert: Callable[[Any], Any], schema: CoreSchema) -> CoreSchema:
    return core.no_info_before_validator_function(convert, schema)


def _then(check: Callable[[str], str]) -> CoreSchema:
    return core.no_info_after_validator_function(check, TEXT)


def _no_truth_value(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _no_number(value: object) -> object:
    if isinstance(value, float):
        raise ValueError("must be in quotes, or YAML drops its last zeros")
    return value


def _interface(text: str) -> str:
    if text != "dhcp":
        try:
            ipaddress.IPv4Interface(text if "/" in text else "")
        except ValueError:
            raise ValueError("must be dhcp, or ADDRESS/LENGTH") from None
    return text


def _gateway(text: str) -> str:
    try:
        return str(ipaddress.IPv4Address(text))
    except ValueError:
        raise ValueError("must be an IPv4 address") from None


def _ip_address(text: str) -> str:
    try:
        return str(ipaddress.ip_address(text))
    except ValueError:
        raise ValueError("must hold IP addresses") from None


def _no_slash(text: str) -> str:
    return text.rstrip("/")


def _plain_url(text: str) -> str:
    if not is_url(text) or "@" in urlsplit(text).netloc:
        raise ValueError("must be an http or https address with no password")
    return _no_slash(text)


NAME = shaped(NAME_FORM, "a name of letters, digits, dots and dashes")
ADDRESS = shaped(r"[\w:][\w.:%@-]*", "your host's own address or ssh alias")
FOLDER = shaped(
    r"(/(?!\.\.(/|$))[^/\x00-\x1f]+)+/?", "an absolute path with no .. in it", _no_slash
)
URL, INTERFACE, GATEWAY = _then(_plain_url), any_case(_then(_interface)), _then(_gateway)
REF = shaped(REF_FORM, "a tag, a branch or a commit")
IMAGE = shaped(IMAGE_FORM, "a Docker image such as name:tag")
VARIABLE = shaped(r"[A-Z_][A-Z0-9_]*", "the NAME of an environment variable")
DRIVER = _first(_no_number, shaped(r"\d{3}(\.\d+){1,2}", "a version such as 580.178.04"))
IP_ADDRESS = _then(_ip_address)
