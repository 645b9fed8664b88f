"""Checking a web address."""

import re
from urllib.parse import urlsplit


def is_url(text: str) -> bool:
    """Return whether `system.http` can use this address."""
    try:
        parts = urlsplit(text)
        whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(whole and re.fullmatch(r"[!-~]+", text))
