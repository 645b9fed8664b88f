"""The part of the preflight that checks the Compose project: ports, networks, mounts and images."""

import errno
import re
from dataclasses import replace

from ..errors import Unfit, refusal
from ..gpu.kinds import gpu_of
from ..images import images
from ..models.model_files import Mounts, on_the_node
from ..stack import project, server
from ..stack.project import Project
from ..stack.release_files import OWN_PART
from ..state import access, releases
from ..state.change import Request
from ..state.releases import Release
from ..state.settings import NodeSettings
from ..system.commands import ANY_STATUS, CommandResult, run
from ..system.http import try_to_listen

TRIAL_CONTAINER = "llama-trial"
# A fixed address on a network is still the old server's.
_OFFLINE = "\n---\nservices:\n  {}:\n    networks: !reset []\n    ports: !reset []\n    network_mode: none\n"


def check_network(
    resolved: Project, release: Release, old: server.Container | None, request: Request
) -> None:
    host, port = release.values["HOST"], release.values["PORT"]
    if resolved.is_on_node_network:
        return _require_free(host, port, old)
    if resolved.server.get("network_mode", "bridge") != "bridge":
        cause = "the server's network_mode leaves no way to probe it"
        raise refusal("", cause, "Put it on a Docker network, or on the node's own.")
    if host not in ("0.0.0.0", "::"):
        cause = f"has HOST={host}, but the server is on a Docker network, where nothing could reach that"
        raise Unfit(release.profile, cause, "Remove HOST. Choose the node's address in `ports`.")
    ports = resolved.server.get("ports", ())
    inner = [str(it["target"]) for it in ports]
    current = releases.current()
    if not request.starts_neighbours and current and old and old.address is not None:
        inner = [current.values["PORT"]]  # other containers use it, published or not
    if inner and port not in inner:
        cause = f"has PORT={port}, but the server's clients use port {inner[0]} of its container"
        raise Unfit(release.profile, cause, f"Set PORT={inner[0]} in this profile.")
    for mapping in (it for it in ports if str(it.get("published", "")).isdecimal()):
        _require_free(mapping.get("host_ip", "0.0.0.0"), str(mapping["published"]), old)
    return None


def _require_free(host: str, port: str, old: server.Container | None) -> None:
    listeners = (old.listener, *old.published.values()) if old else ()
    is_freed = port in (it[1] for it in listeners if it)
    try:
        try_to_listen(host, 0 if is_freed else int(port))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            hint = f"Choose another port, or stop what `ss -ltnp sport = {port}` shows."
            raise refusal("", f"port {port} is in use", hint) from None
        raise refusal(
            "", f"cannot listen on {host}", "HOST must be an address of the node."
        ) from None


def check_slot_folder(release: Release, writable: Mounts, every: Mounts) -> None:
    path = release.values.get("SLOT_SAVE_PATH", "")
    if path and (
        not on_the_node(path, writable) or on_the_node(path, writable) != on_the_node(path, every)
    ):
        hint = "Run deploy first: it mounts a folder for each profile's SLOT_SAVE_PATH."
        raise Unfit(f"SLOT_SAVE_PATH={path}", "is not a writable folder of the node", hint)


def prepare_neighbours(resolved: Project) -> None:
    """Require the external networks and volumes, and pull the other services' images."""
    for kind in ("network", "volume"):
        for name in (
            it["name"] for it in resolved.declared(f"{kind}s").values() if it.get("external")
        ):
            if run("docker", kind, "inspect", "--", name, accept=ANY_STATUS).status:
                hint = f"Start the project that owns it, or run `docker {kind} create` on the node."
                raise refusal("", f"the external {kind} {name} does not exist", hint)
    for service in resolved.neighbours.values():
        if "build" not in service and not images.describe(service["image"]):
            images.pull(service["image"])


def try_arguments(node: NodeSettings, resolved: Project, release: Release, secrets_env: str) -> int:
    """Have the candidate parse its real arguments, in a throwaway copy of the real service.

    That also proves that Docker can still start such a container. Return the build's number, or 0.
    """
    is_offline = not resolved.is_on_node_network and OWN_PART in release.compose
    compose = release.compose + (_OFFLINE.format(resolved.service) if is_offline else "")
    words = ("run", "--rm", "-T", "--no-deps", f"--name={TRIAL_CONTAINER}", resolved.service)
    # --version is given twice: a last flag that lacks its value would take one, and the model would load.
    ending = ("--version", "--version")
    with project.scratch_copy(node, replace(release, compose=compose), secrets_env) as folder:

        def attempt(*arguments: str) -> CommandResult:
            run("docker", "rm", "--force", TRIAL_CONTAINER, accept=ANY_STATUS)
            return server.compose(folder, *words, *arguments, accept=ANY_STATUS)

        for tried in {it.profile: it for it in (*release.members, release)}.values():
            if (ran := attempt(*tried.args, *ending)).status:
                raise _does_not_start(
                    tried, server.hide_api_keys(ran.err, access.key_in(secrets_env))
                )
        if cause := gpu_of(node).check_image(lambda: "\n".join(attempt("--list-devices").tail(50))):
            raise Unfit(str(release.image), f"would not run on the GPU: {cause.text}", cause.fix)
    number = re.search(r"(?:version:|\(build) (\d+)\b(?!\.)", ran.out + ran.err)
    return int(number[1]) if number else 0


def _does_not_start(release: Release, output: str) -> Unfit:
    said = output.partition("\nusage:")[0].strip().splitlines()[-8:]
    error = next((line.strip() for line in said if line.startswith("error")), "")
    cause = f"does not start on {release.image}" + (f": {error}" if error else "")
    hint = "Fix the profile, or choose another build. The old server was not touched."
    return Unfit(release.profile, cause, hint, (it for it in said if not it.startswith("warning")))
