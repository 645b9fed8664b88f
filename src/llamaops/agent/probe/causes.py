"""Causes of a fault that outlast a restart of the server, or of Docker."""

import re
from pathlib import Path

from ..gpu.nvidia import smi
from ..gpu.nvidia.devices import on_this_host
from ..stack.server import Container
from ..state.settings import NodeSettings
from ..system.files import read_text
from ..verdict import Cause, VerdictName

CDI_FOLDERS = ("/etc/cdi", "/var/run/cdi")
_CDI_MAJOR = re.compile(r"""path"?:\s*"?/dev/nvidia-uvm["\s,][^}]*?major"?:\s*(\d+)""")
_NEXT_NODE = re.compile(r"(?=- path:)")
# libcuda and NVIDIA's other driver libraries come from the node, so a restart may bring them back.
_MISSING_LIBRARY = re.compile(r"\b(lib(?!cuda\.|nvidia-)[\w.+-]+): cannot open shared object")
_UNSUITED_BUILD = re.compile(
    "CUDA driver version is insufficient|no kernel image is available|forward compatibility"
)


def lasting(node: NodeSettings, container: Container, verdict: VerdictName) -> Cause | None:
    """Why a restart would not cure this verdict, if that is known."""
    if verdict == "slow" and (reason := smi.slowdown()):
        fix = (
            "Check the card's cooling and power supply, and reboot the host if its clocks stay low."
        )
        return Cause(f"the card holds its clocks down ({reason})", fix)
    if verdict in ("down", "cpu-fallback") and (cause := _in_the_image(container) or _in_cdi()):
        return cause
    return _in_the_model(node, container)


def _in_the_image(container: Container) -> Cause | None:
    log = container.start_log()
    if missing := _MISSING_LIBRARY.search(log):
        return Cause(f"the image lacks {missing[1]}", "Run rollback, or upgrade to another image.")
    if unsuited := _UNSUITED_BUILD.search(log):
        fix = "Run rebuild, or upgrade to an image for this driver and card."
        return Cause(f"the image does not suit the card or its driver ({unsuited[0]})", fix)
    return None


def _in_cdi() -> Cause | None:
    """A saved CDI spec keeps the UVM major of the boot in which it was generated."""
    actual = on_this_host((smi.UVM,))[0].major
    for spec in (path for folder in CDI_FOLDERS for path in sorted(Path(folder).glob("*"))):
        entries = _NEXT_NODE.split(read_text(spec) or "") if spec.is_file() else []
        for found in filter(None, map(_CDI_MAJOR.search, entries)):
            if actual and int(found[1]) != actual:
                fix = f"On the node, run nvidia-ctk cdi generate --output={spec}. Then run restart."
                return Cause(f"{spec} gives {smi.UVM} major {found[1]}, and it has {actual}", fix)
    return None


def _in_the_model(node: NodeSettings, container: Container) -> Cause | None:
    """A server that still answers would not come back from a restart."""
    from ..models import integrity
    from ..state import releases

    release = releases.current()
    is_served = release and release.profile == container.profile and not releases.PENDING.exists()
    if is_served and release and release.model:
        return integrity.damage(Path(node.models_dir), release.model)
    return None
