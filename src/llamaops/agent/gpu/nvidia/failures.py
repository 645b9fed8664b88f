"""Recognising why CUDA does not work in a container."""

import re
from pathlib import Path

from ...system.commands import ANY_STATUS, run
from ...system.files import read_text
from ...verdict import Cause
from ..device import major_of
from .devices import UVM, UVM_DRIVER

CDI_FOLDERS = ("/etc/cdi", "/var/run/cdi")
_CDI_MAJOR = re.compile(r"""path"?:\s*"?/dev/nvidia-uvm["\s,][^}]*?major"?:\s*(\d+)""")
_CDI_ENTRY = re.compile(r"(?=- path:)")
# libcuda and the other driver libraries come from the node, so a restart may bring them back.
_MISSING_LIBRARY = re.compile(r"\b(lib(?!cuda\.|nvidia-)[\w.+-]+): cannot open shared object")
_WRONG_BUILD = re.compile(
    "CUDA driver version is insufficient|no kernel image is available|forward compatibility"
)


def in_start_log(log: str) -> str | None:
    """Return the line in which llama-server says that CUDA did not start."""
    failure = re.search(r"failed to initialize CUDA[\w :/-]{0,80}", log)
    return failure[0] if failure else None


def in_container(container_id: str) -> str | None:
    """Run nvidia-smi in a container, and return its error if the card has been taken away."""
    inside = run("docker", "exec", container_id, "nvidia-smi", "--list-gpus", accept=ANY_STATUS)
    failure = re.search("Failed to initialize NVML.*", inside.out)
    return failure[0] if failure else None


def wrong_image(log: str) -> Cause | None:
    if missing := _MISSING_LIBRARY.search(log):
        return Cause(f"the image lacks {missing[1]}", "Run rollback, or upgrade to another image.")
    if wrong := _WRONG_BUILD.search(log):
        fix = "Run rebuild, or upgrade to an image for this driver and card."
        return Cause(f"the image was not built for this card or driver ({wrong[0]})", fix)
    return None


def stale_cdi_spec() -> Cause | None:
    """Find a saved CDI spec that has the UVM major number of an earlier boot."""
    actual = major_of(UVM_DRIVER)
    for spec in (path for folder in CDI_FOLDERS for path in sorted(Path(folder).glob("*"))):
        entries = _CDI_ENTRY.split(read_text(spec) or "") if spec.is_file() else []
        for found in filter(None, map(_CDI_MAJOR.search, entries)):
            if actual and int(found[1]) != actual:
                fix = f"On the node, run nvidia-ctk cdi generate --output={spec}. Then run restart."
                return Cause(f"{spec} gives {UVM} major {found[1]}, but it has {actual}", fix)
    return None
