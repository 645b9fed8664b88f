"""A Hugging Face hub: listing a repository, and downloading from it with resume and checksum."""

import hashlib
import http.client
import io
import json
import re
import urllib.error
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

from .. import clock
from ..errors import Failure, Unfit, refusal
from ..progress import Reminder, duration, report, size
from ..state.change import HubConfig
from ..system.downloads import open_url
from ..system.files import sync_file, sync_folder

MAX_ATTEMPTS = 4  # attempts in a row that bring no new bytes
MAX_PAGES = 20
HEADER_CHUNK = 2**21  # bytes of a header in one request
DOWNLOAD_CHUNK = 2**30  # the hub serves no very large file in one reply
MAX_RATE_LIMIT_WAIT = 600  # seconds
DENIED = (401, 403, 404)
_NETWORK_ERRORS = (urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError)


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
                branches = self._json(f"{api}/refs")[0]["branches"]
                commit = {branch["name"]: branch["targetCommit"] for branch in branches}["main"]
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
        except (*_NETWORK_ERRORS, ValueError, LookupError, TypeError) as error:
            cause = f"cannot list it at {self.endpoint}: {getattr(error, 'reason', error)}"
            raise refusal(
                repository, cause, "Check the node's network, and llama_hf_endpoint."
            ) from None
        return commit, {blob.path: blob for blob in blobs}

    def _denial(self, repository: str, error: urllib.error.HTTPError) -> Failure:
        """Explain an HTTP error.

        The address is left out, since after a redirect it holds a signature.
        """
        if error.code not in DENIED:
            return refusal(
                repository, f"{self.endpoint} answers HTTP {error.code}", "Try again later."
            )
        hint = "Check MODEL. A private or gated model needs HF_TOKEN."
        return Unfit(repository, f"{self.endpoint} has no such model (HTTP {error.code})", hint)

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
        url, partial = self._address(repository, commit, blob), partial_file(target)
        partial.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("ab") as file:
            resumed = f", from {size(file.tell())}" if file.tell() else ""
            report("fetching", f"{blob.path} ({size(blob.size)}{resumed})")
            self._complete(repository, url, blob, file)
            sync_file(file)
        finish_file(target, blob.sha256, blob.path)

    def _address(self, repository: str, commit: str, blob: Blob) -> str:
        return f"{self.endpoint}/{repository}/resolve/{commit}/{quote(blob.path)}"

    def _complete(self, repository: str, url: str, blob: Blob, file: BinaryIO) -> None:
        idle_attempts, furthest, trouble = 0, file.tell(), "the transfer ends early"
        remind = Reminder("fetching", every=5)
        while file.tell() < blob.size:
            if idle_attempts == MAX_ATTEMPTS:
                hint = "Run this again. The download continues from where it stopped."
                raise refusal(blob.path, f"cannot be downloaded: {trouble}", hint)
            clock.sleep(idle_attempts)
            try:
                self._append(url, blob, file, remind)
            except urllib.error.HTTPError as error:
                if error.code in DENIED:
                    is_gone = error.code == 404
                    raise (
                        self._denial(repository, error) if is_gone else _gated(repository)
                    ) from None
                trouble = str(error)
            except _NETWORK_ERRORS as error:
                trouble = str(error)
            idle_attempts = 0 if file.tell() > furthest else idle_attempts + 1
            furthest = max(furthest, file.tell())

    def _append(self, url: str, blob: Blob, file: BinaryIO, remind: Reminder) -> None:
        last = min(file.tell() + DOWNLOAD_CHUNK, blob.size) - 1
        with self._open(url, {"Range": f"bytes={file.tell()}-{last}"}) as response:
            if response.status != 206:  # a mirror that ignores ranges
                file.seek(0)
                file.truncate()
            while file.tell() < blob.size and (piece := response.read1(2**20)):
                file.write(piece)
                remind(f"{size(file.tell())} of {size(blob.size)}", file.tell() / blob.size)

    def _json(self, url: str) -> tuple[Any, str | None]:
        """Fetch one page of a listing. Also return the address of the next."""
        with self._open(url, {}) as response:
            following = re.search(r'<([^>]+)>;\s*rel="next"', response.headers.get("Link", ""))
            ours = following and following[1].startswith(f"{self.endpoint}/")
            return json.loads(response.read(2**25)), following[1] if following and ours else None

    def _open(self, url: str, headers: dict[str, str]) -> http.client.HTTPResponse:
        for _ in range(MAX_ATTEMPTS - 1):
            try:
                return open_url(url, headers, self._token)
            except urllib.error.HTTPError as error:
                if error.code != 429:
                    raise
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


def partial_file(target: Path) -> Path:
    return target.with_name(f"{target.name}.downloadInProgress")  # llama-server's name for it


def finish_file(target: Path, sha256: str, name: str) -> None:
    """Give a partial file its final name, if it has the right checksum."""
    if _sha256(partial := partial_file(target)) != sha256:
        partial.unlink()
        raise refusal(name, "the transferred file does not match its checksum", "Run this again.")
    partial.replace(target)
    sync_folder(target.parent)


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


def _sha256(path: Path) -> str:
    digest, remind = hashlib.sha256(), Reminder("checking")
    with path.open("rb") as file:
        while piece := file.read(2**22):
            digest.update(piece)
            remind("verifying the checksum", file.tell() / path.stat().st_size)
    return digest.hexdigest()
