"""Building llama.cpp's image on the node, for its card."""

import http.client
import json
import re
from dataclasses import replace

from ..errors import Unfit, refusal
from ..gpu.kind import Gpu
from ..progress import report, size
from ..state import owned
from ..state.change import BuildSpec
from ..state.releases import LAST_BUILT, Image
from ..state.store import RUNTIME
from ..system.commands import run, run_with_progress
from ..system.downloads import open_url, proxy_variables
from ..system.folders import temporary_folder
from ..system.host import cores, memory
from . import build_cache

JOB_MEMORY = 2 * 2**30  # a compiler can take this much for one of llama.cpp's kernel files
# What git, apt, curl, Docker and the compiler say when the network or the node fails them.
_NOT_THE_BUILDS_FAULT = re.compile(
    r"could not resolve|temporary failure|unable to access|failed to (fetch|connect|resolve source)"
    r"|connection (timed out|reset|refused)|network is unreachable|i/o timeout|early EOF|RPC failed"
    r"|TLS handshake|too ?many ?requests|no space left|killed signal|cannot allocate memory",
    re.IGNORECASE,
)


def build(image: Image, build_spec: BuildSpec, gpu: Gpu, *, no_cache: bool) -> Image:
    """Build an image. A ref is resolved only once, so a rebuild of `master` builds the same commit."""
    image = replace(image, commit=image.commit or resolve(build_spec.repository, image.ref))
    for_the_card = gpu.build_arguments(build_spec.cuda_version)
    number = re.fullmatch(r"b(\d+)", image.ref)
    arguments = {
        "LLAMA_REPOSITORY": build_spec.repository,
        "LLAMA_REF": image.ref,
        "LLAMA_COMMIT": image.commit,
        "LLAMA_BUILD_NUMBER": number[1] if number else "0",
        **for_the_card,
        "JOBS": str(jobs(memory()["MemAvailable"], cores())),
    }
    how = ", ".join(f"{name}={arguments[name]}" for name in (*for_the_card, "JOBS"))
    report("building", f"{image} with {how}")
    with temporary_folder(RUNTIME) as context, build_cache.recorded(build_spec.dockerfile):
        (context / "Dockerfile").write_text(build_spec.dockerfile)
        options = [f"--build-arg={name}={value}" for name, value in arguments.items()]
        proxy = proxy_variables()  # by name only, since an address can hold a password
        options += [f"--build-arg={name}" for name in proxy]
        options += ["--no-cache"] if no_cache else []
        ran = run_with_progress(
            "building",
            "docker",
            "build",
            f"--tag={LAST_BUILT}",
            *options,
            context,
            fraction_of=_compiled,
            env=proxy,
        )
        if ran.status and _NOT_THE_BUILDS_FAULT.search("\n".join(ran.tail(60))):
            hint = "Check the node's network, disk and memory, and try again."
            raise refusal(str(image), "could not be built now", hint, ran.tail(25))
        if ran.status:
            raise Unfit(
                str(image), "does not build", "Try another ref, or a published image.", ran.tail(25)
            )
    # With the containerd image store, the ID that --iidfile gives can be one that Docker does not know.
    built = json.loads(run("docker", "image", "inspect", LAST_BUILT).out)[0]["Id"]
    owned.add("image tag", LAST_BUILT, built, image.ref)
    return replace(image, id=built)


def jobs(spare_memory: int, cores: int) -> int:
    """Choose the number of compiler jobs.

    If memory ran out, the kernel would kill the old server first.
    """
    if spare_memory < JOB_MEMORY:
        cause = (
            f"a build needs {size(JOB_MEMORY)} of spare memory, and there is {size(spare_memory)}"
        )
        raise refusal("", cause, "Stop the server first, or use a published image.")
    return min(cores, spare_memory // JOB_MEMORY)


def resolve(repository: str, ref: str) -> str:
    """Find the commit of a branch or tag."""
    if re.fullmatch(r"[0-9a-f]{40}", ref):
        return ref
    commits = refs(repository)
    for name in (f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}"):
        if name in commits:
            return commits[name]
    raise refusal(
        repository, f"has no tag or branch {ref}", "Give one such as v1.0.0, or a whole commit ID."
    )


def refs(repository: str) -> dict[str, str]:
    """Return each ref's commit, from git's HTTP listing, since the node may have no git."""
    try:
        with open_url(f"{repository}/info/refs?service=git-upload-pack", {}) as reply:
            listing = reply.read(2**26).decode(errors="replace")
    except (OSError, http.client.HTTPException) as error:
        hint = "Check the node's network, and llama_repository."
        raise refusal(
            repository, f"cannot list its refs: {getattr(error, 'reason', error)}", hint
        ) from None
    found = re.findall(r"([0-9a-f]{40})\s(refs/[^\s\0]+)", listing)
    return {name: commit for commit, name in found}


def _compiled(line: str) -> float | None:
    """Read the percentage that CMake's makefiles put before each step."""
    percent = re.search(r"\[ *(\d{1,3})%\]", line)
    return int(percent[1]) / 100 if percent else None
