"""An AMD card: its device nodes, and its files in sysfs. Each server on it takes 1 GiB of VRAM."""

import os
import stat
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from . import card, driver

RENDER_NODE = "/dev/dri/renderD128"
FOLDER = driver.MODULES / "amdgpu/0000:03:00.0"  # guests see /sys/module too
CLASSES = Path("/run/lab/class")  # in place of /sys/class
TOTAL = 12 * 2**30
RX_6700 = {
    "vendor": "0x1002",
    "device": "0x73df",
    "class": "0x030000",
    "board_info": "type : cem",
    "mem_info_vram_total": TOTAL,
    "mem_info_vram_used": 0,
    "mem_info_gtt_total": 8 * 2**30,
    "mem_info_gtt_used": 0,
    "gpu_busy_percent": 0,
    "power/control": "auto",
}


def plug_in() -> None:
    (FOLDER / "power").mkdir(parents=True)
    for name, value in RX_6700.items():
        (FOLDER / name).write_text(f"{value}\n")
    (FOLDER / "driver").symlink_to("../../amdgpu")
    driver.CARD.parent.mkdir(parents=True)
    driver.CARD.with_name(FOLDER.name).symlink_to(FOLDER)
    (CLASSES / "drm/renderD128").mkdir(parents=True)
    (CLASSES / "drm/renderD128/device").symlink_to(FOLDER)
    (CLASSES / "net").symlink_to("../devices/virtual/net")
    subprocess.run(["mount", "--bind", CLASSES, "/sys/class"], check=True)
    Path(RENDER_NODE).parent.mkdir()
    os.mknod(RENDER_NODE, stat.S_IFCHR | 0o660, os.makedev(226, 128))
    if os.fork() == 0:
        _count_memory()


def _count_memory() -> None:
    while True:
        with suppress(OSError):
            used = len(card.contexts(RENDER_NODE)) * 2**30
            (FOLDER / ".used").write_text(f"{used}\n")
            (FOLDER / ".used").replace(FOLDER / "mem_info_vram_used")
        time.sleep(0.3)
