"""Hiding what looks like a secret, in text that an operator wrote. Pure."""

import re

# Matches a name or flag that suggests a secret, and the rest of its line.
_NAMED = re.compile(
    r"""((?:keys?|token|secret|pass(?:word|wd)?|webhook(?:_url)?)["']?[ \t]*[=:][ \t]*"""
    r"""|(?:--api-key|--hf-token|-hft)["']?,?\s+)\S.*""",
    re.IGNORECASE,
)
_LOGIN = re.compile(r"://[^/\s@]+@")


def redact(text: str) -> str:
    return _LOGIN.sub("://***@", _NAMED.sub(r"\1***", text))
