"""Fetching from the internet. Unlike `http`, this uses the host's proxy and follows redirects."""

import http.client
import os
import re
import urllib.request
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .files import read_text

READ_TIMEOUT = 60  # seconds without a byte that end a request
_PROXY = re.compile(r"""(?im)^\s*(?:export +)?((?:https?|no)_proxy)=["']?([^"'\s]*)""")


def proxy_variables() -> dict[str, str]:
    """Return the host's proxy settings. A login gets them from this file, but a systemd unit does not."""
    return dict(_PROXY.findall(read_text(Path("/etc/environment")) or ""))


def open_url(url: str, headers: Mapping[str, str], token: str = "") -> http.client.HTTPResponse:
    """Start a GET. The token follows a redirect only within the same server."""
    request = urllib.request.Request(url, headers={"User-Agent": "llamaops", **headers})
    if token:
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    os.environ.update(proxy_variables() | os.environ)  # urllib reads no_proxy only from there
    opener = urllib.request.build_opener(_KeepLoginOnSameServer)
    response: http.client.HTTPResponse = opener.open(request, timeout=READ_TIMEOUT)
    return response


class _KeepLoginOnSameServer(urllib.request.HTTPRedirectHandler):
    def redirect_request(
        self, request: urllib.request.Request, *reply: Any
    ) -> urllib.request.Request | None:
        new, login = super().redirect_request(request, *reply), request.get_header("Authorization")
        if new and login and urlsplit(new.full_url)[:2] == urlsplit(request.full_url)[:2]:
            new.add_unredirected_header("Authorization", login)
        return new
