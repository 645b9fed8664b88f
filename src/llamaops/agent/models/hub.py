"""A Hugging Face hub: listing a repository, and opening its files."""

import http.client
import io
import json
import re
import urllib.error
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote, urlsplit

from .. import clock
from ..errors import Failure, Unfit, refusal
from ..progress import duration, report
from ..state.change import HubConfig
from ..system.downloads import open_url
from .download import NETWORK_ERRORS, Download

MAX_RETRIES = 3  # of one request
MAX_PAGES = 20
HEADER_CHUNK = 2**21  # bytes of a header in one request
MAX_RATE_LIMIT_WAIT = 600  # seconds
DENIED = (401, 403, 404)
BAD_TOKEN = "Invalid credentials in Authorization header"


@dataclass(frozen=True)
class Blob:
    path: str
    size: int
    sha256: str


class Hub:
    def __init__(self, access: HubConfig) -> None:
        self.endpoint, self._token = access.endpoint, access.token

    def listing(self, repository: str, commit: str = "") -> tuple[str, dict[str, Blob]]:
        """Return a commit and its large files by path. With no commit given, use the head of `main`."""
        api = f"{self.endpoint}/api/models/{repository}"
        try:
            if not commit:
                commit = self._json(f"{api}/revision/main")[0]["sha"]
            entries = []
            page: str | None = f"{api}/tree/{commit}?recursive=true"
            for _ in range(MAX_PAGES):
                if page:
                    more, page = self._json(page)
                    entries += more
            blobs = [
                Blob(e["path"], int(e["size"]), e["lfs"]["oid"]) for e in entries if "lfs" in e
            ]
            if any(
                set(blob.sha256) == {"*"} for blob in blobs
            ):  # the hub hides the checksums of a gated model
                raise _gated(repository)
            _require_safe_names(commit, blobs)
        except urllib.error.HTTPError as error:
            raise self._denial(repository, error) from None
        except (*NETWORK_ERRORS, ValueError, LookupError, TypeError) as error:
            cause = f"cannot list it at {self.endpoint}: {getattr(error, 'reason', error)}"
            raise refusal(
                repository, cause, "Check the node's network, and llama_hf_endpoint."
            ) from None
        return commit, {blob.path: blob for blob in blobs}

    def _denial(self, repository: str, error: urllib.error.HTTPError) -> Failure:
        """Explain an HTTP error.

        The address is left out, since after a redirect it holds a signature.
        """
        if not self._is_final(error):
            return refusal(
                repository, f"{self.endpoint} answers HTTP {error.code}", "Try again later."
            )
        if error.headers.get("X-Error-Code") == "GatedRepo":
            return _gated(repository)
        if error.headers.get("X-Error-Message") == BAD_TOKEN:
            hint = "It is mistyped or revoked. Put a valid one in HF_TOKEN."
            return refusal(repository, f"{self.endpoint} refuses your token", hint)
        hint = "Check the model's name. A private model needs an HF_TOKEN that may read it."
        return Unfit(repository, f"{self.endpoint} has no such model (HTTP {error.code})", hint)

    def _is_final(self, error: urllib.error.HTTPError) -> bool:
        """Only the hub's own refusal is. Its storage sometimes refuses a sound address."""
        is_the_hubs = urlsplit(error.url).netloc == urlsplit(self.endpoint).netloc
        return is_the_hubs and error.code in DENIED

    def head_of(self, repository: str, commit: str, blob: Blob) -> BinaryIO:
        """Open a remote file, which is fetched only as far as it is read. Reading raises OSError."""
        url = self._address(repository, commit, blob)

        def fetch(start: int, length: int) -> bytes:
            if start >= blob.size:
                return b""
            wanted = {"Range": f"bytes={start}-{min(start + length, blob.size) - 1}"}
            try:
                with self._open(url, wanted) as response:
                    if response.status != 206:  # a mirror that ignores ranges
                        response.read(start)
                    return bytes(response.read(length))
            except urllib.error.HTTPError as error:
                raise self._denial(repository, error) from None
            except http.client.HTTPException as error:
                raise ConnectionError(f"the reply broke off ({type(error).__name__})") from None

        return io.BufferedReader(_RangeReader(fetch), HEADER_CHUNK)

    def download(self, repository: str, commit: str, blob: Blob, target: Path) -> None:
        url = self._address(repository, commit, blob)

        def open_range(start: int, end: int) -> http.client.HTTPResponse:
            try:
                return self._open(url, {"Range": f"bytes={start}-{end - 1}"})
            except urllib.error.HTTPError as error:
                if not self._is_final(error):
                    raise
                raise self._denial(repository, error) from None

        Download(blob.path, blob.size, blob.sha256, open_range).to(target)

    def _address(self, repository: str, commit: str, blob: Blob) -> str:
        return f"{self.endpoint}/{repository}/resolve/{commit}/{quote(blob.path)}"

    def _json(self, url: str) -> tuple[Any, str | None]:
        """Fetch one page of a listing. Also return the address of the next."""
        with self._open(url, {}) as response:
            following = re.search(r'<([^>]+)>;\s*rel="next"', response.headers.get("Link", ""))
            ours = following and following[1].startswith(f"{self.endpoint}/")
            return json.loads(response.read(2**25)), following[1] if following and ours else None

    def _open(self, url: str, headers: dict[str, str]) -> http.client.HTTPResponse:
        for attempt in range(MAX_RETRIES):
            try:
                return open_url(url, headers, self._token)
            except urllib.error.HTTPError as error:
                if self._is_final(error):
                    raise
                seconds = 1.0 + attempt
                if error.code == 429:
                    seconds = _rate_limit_wait(error)
                    report("waiting", f"{duration(seconds)} for the hub's rate limit")
                clock.sleep(seconds)
        return open_url(url, headers, self._token)


class _RangeReader(io.RawIOBase):
    def __init__(self, fetch: Callable[[int, int], bytes]) -> None:
        self._fetch, self._place = fetch, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self._fetch(self._place, len(buffer))
        buffer[: len(piece)] = piece
        self._place += len(piece)
        return len(piece)


def _gated(repository: str) -> Failure:
    hint = "Accept its terms on its page at the hub, and set HF_TOKEN to that account's token."
    return Unfit(repository, "is gated, and the hub does not let this node download it", hint)


def _rate_limit_wait(error: urllib.error.HTTPError) -> float:
    """Return the seconds to wait, from `RateLimit: "api";r=0;t=SECONDS` or from a proxy's Retry-After."""
    said = f"{error.headers.get('RateLimit', '')};t={error.headers.get('Retry-After', '')}"
    seconds = re.search(r";\s*t=(\d+)", said)
    return min(int(seconds[1]) + 1 if seconds else 30, MAX_RATE_LIMIT_WAIT)


def _require_safe_names(commit: str, blobs: list[Blob]) -> None:
    """Refuse names that are unsafe as paths on the node."""
    if not all(
        re.fullmatch(r"[0-9a-f]{40,64}", name) for name in (commit, *(b.sha256 for b in blobs))
    ):
        raise ValueError("it gives an invalid commit or checksum")
    if any({"", ".."} & set(blob.path.split("/")) for blob in blobs):
        raise ValueError("it names a file outside the repository")
