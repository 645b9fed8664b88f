"""Fetching from the internet. Unlike `http`, this uses the host's proxy and follows redirects."""

import http.client
import urllib.request
from collections.abc import Mapping

SILENCE = 60  # seconds without a byte that end a request


def open_url(url: str, headers: Mapping[str, str], token: str = "") -> http.client.HTTPResponse:
    """Start a GET. The token goes to this address alone, and not to one that it redirects to."""
    request = urllib.request.Request(url, headers={"User-Agent": "llamaops", **headers})
    if token:
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    response: http.client.HTTPResponse = urllib.request.urlopen(request, timeout=SILENCE)
    return response
