"""Our part of Docker's build cache, which every project on a node shares."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ..errors import Failure
from ..state import owned
from ..system import dockerd
from ..system.commands import run

# BuildKit describes a RUN by its command, and any other step as `[STAGE 2/5] INSTRUCTION`.
_STEP = re.compile(r"(?:mount / from exec /bin/sh -c |\[[^]]*\] )(.+)", re.DOTALL)


@contextmanager
def recorded(dockerfile: str) -> Iterator[None]:
    """Record what a build adds, whether or not it succeeds. Another project may build meanwhile."""
    before = {it["ID"] for it in dockerd.build_cache()}
    try:
        yield
    finally:
        with suppress(Failure):
            new = {it["ID"]: it for it in dockerd.build_cache() if it["ID"] not in before}
            ours = [id for id, it in new.items() if _is_step_of(dockerfile, it["Description"])]
            for id in ours:  # this also visits the parents that it appends: a base image's layers
                owned.add("build cache", id)
                ours += [it for it in _parents(new[id]) if it in new and it not in ours]


def unused() -> dict[str, int]:
    """Return the bytes that each of our records would free."""
    ours = {entry.name for entry in owned.entries("build cache")}
    records = (it for it in dockerd.build_cache() if it["ID"] in ours) if ours else ()
    return {it["ID"]: 0 if it["Shared"] else it["Size"] for it in records if not it["InUse"]}


def prune(keep_bytes: int = 0) -> None:
    """Remove our records, oldest first, until the whole cache is this small."""
    if ids := unused():
        keeping = [f"--keep-storage={keep_bytes}"] if keep_bytes else []
        only = f"--filter=id=^({'|'.join(ids)})$"
        run("docker", "builder", "prune", "--all", "--force", only, *keeping, timeout=900)
        left = {it["ID"] for it in dockerd.build_cache()}
        for entry in owned.entries("build cache"):
            if entry.name not in left:
                owned.forget("build cache", entry.name)


def _is_step_of(dockerfile: str, description: str) -> bool:
    step, lines = _STEP.fullmatch(description), dockerfile.replace("\\\n", "").splitlines()
    instructions = (re.sub(r"^RUN( +--\S+)*", "", line).split() for line in lines)
    return step is not None and step[1].split() in instructions


def _parents(record: dict[str, Any]) -> list[str]:
    """Docker 26 has a space in this key."""
    return list(record.get("Parents") or record.get(" Parents") or ())
