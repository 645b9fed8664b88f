"""Hiding what looks like a secret, in the operator's own text on the operator's own terminal. Pure.

That is a guess. What is stored or sent elsewhere is chosen by `stack/safe_text.py`.
"""

import re
from collections.abc import Sequence

_WORDS = r"key|token(?!s)|secret|pass|pwd|credential|webhook|salt|auth(?!or\b)|bearer|\bdsn|-hft\b"
_SECRET_NAME = re.compile(_WORDS, re.IGNORECASE)
# Matches a name or flag that suggests a secret, and the rest of its line.
_NAMED = re.compile(
    r"""((?:keys?|token|secret|pass(?:word|wd)?|pwd|webhook(?:_url)?)["']?[ \t]*[=:][ \t]*"""
    r"""|(?:--[\w.-]*(?:key|token|secret|pass|password)|-hft|\bBearer)["']?,?\s+)\S.*""",
    re.IGNORECASE,
)
_LOGIN = re.compile(r"://[^/\s@]+@")


def redact(text: str) -> str:
    return _LOGIN.sub("://***@", _NAMED.sub(r"\1***", text))


def is_secret(name: str, value: str) -> bool:
    """Return whether a variable or a flag looks like a secret, by its name or by a password in it."""
    return bool(_SECRET_NAME.search(name) or _LOGIN.search(value))


def command_name(argv: Sequence[str]) -> str:
    """Name an operator's command without its options, which can hold a secret."""
    is_plain_restart = len(argv) == 3 and argv[1] == "restart"
    return " ".join(argv if is_plain_restart or len(argv) < 2 else (argv[0], "..."))
