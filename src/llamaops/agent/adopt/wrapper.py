"""Finding the arguments that a wrapper script would give llama-server for another profile."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from ..errors import refusal
from ..system.commands import ANY_STATUS, assignments, run
from ..system.files import write_text
from ..system.folders import temporary_folder
from .discover import Stack

MARK = "llamaops-arguments"
STUB = f"#!/bin/sh\nprintf '%s\\0' {MARK} \"$@\" {MARK}\nexport -p\nprintf '\\0'\n"
CONTAINER = "llamaops-read-script"
TIMEOUT = 20  # seconds


def dry_run(
    stack: Stack, words: list[str], variables: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """Run the script, with a stub in place of llama-server. Return the stub's arguments and environment.

    The container is a throwaway one, with no network and no GPU, and its mounts are read-only.
    """
    with temporary_folder(Path("/var/tmp")) as folder:  # /run may forbid running a program
        write_text(folder / "stub", STUB, 0o755)
        write_text(
            folder / "env", "".join(f"{name}={it}\n" for name, it in variables.items()), 0o600
        )
        mounts = {**stack.mounts, stack.binary: str(folder / "stub")}
        options = [f"--volume={source}:{target}:ro" for target, source in mounts.items() if source]
        options += ["--rm", "--network=none", f"--name={CONTAINER}", f"--env-file={folder / 'env'}"]
        options += [f"--workdir={stack.workdir}", f"--entrypoint={words[0]}"]
        ran = run(
            "docker",
            "run",
            *options,
            stack.image_id,
            *words[1:],
            timeout=TIMEOUT,
            accept=ANY_STATUS,
        )
        run("docker", "rm", "--force", CONTAINER, accept=ANY_STATUS)
    parts = ran.out.split(f"{MARK}\0")
    if len(parts) < 3:
        raise refusal(
            "", "its script does not reach llama-server without a network, a GPU or writing", ""
        )
    exported = shlex.split(parts[-1].partition("\0")[0])
    return parts[-2].split("\0")[:-1], assignments(it for it in exported if "=" in it)
