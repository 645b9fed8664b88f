"""Hiding what looks like a secret, in text that an operator wrote. Pure."""

import re

# Matches a name or flag that suggests a secret, and the rest of its line.
_NAMED = re.compile(
    r"""((?:keys?|token|secret|pass(?:word|wd)?|webhook(?:_url)?)["']?[ \t]*[=:][ \t]*"""
    r"""|(?:--api-key|--hf-token|-hft|\bBearer)["']?,?\s+)\S.*""",
    re.IGNORECASE,
)
_SECRET_NAME = re.compile(r"KEY|TOKEN(?!S)|SECRET|PASS|PWD|CREDENTIAL|WEBHOOK|SALT", re.IGNORECASE)
_LOGIN = re.compile(r"://[^/\s@]+@")


def redact(text: str) -> str:
    return _LOGIN.sub("://***@", _NAMED.sub(r"\1***", text))


def is_secret(name: str, value: str) -> bool:
    """Say whether an environment variable looks like a secret, by its name or by a password in it."""
    return bool(_SECRET_NAME.search(name) or _LOGIN.search(value))
