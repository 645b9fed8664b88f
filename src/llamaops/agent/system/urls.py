"""Telling a usable web address."""

import re
from urllib.parse import urlsplit


def is_url(text: str) -> bool:
    """Whether `system.http` can use it."""
    try:
        parts = urlsplit(text)
        whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(whole and re.fullmatch(r"[!-~]+", text))
