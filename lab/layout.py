"""Where the lab keeps its files, and how it is reached.

`LLAMAOPS_LAB=N` selects another lab, with its own disks and ports. The tests use those, side by
side, and so leave the one that you practise on as it is.
"""

import os
import zlib
from pathlib import Path

NUMBER = int(os.environ.get("LLAMAOPS_LAB") or 0)

RECIPE = Path(__file__).resolve().parent
CHECKOUT = RECIPE.parent
SHARED = CHECKOUT / ".lab"  # by all labs of this checkout
CACHE = SHARED / "cache"
SSH_KEY = SHARED / "id_ed25519"

HOME = SHARED / f"lab-{NUMBER}" if NUMBER else SHARED
LIVE = HOME / "live"  # the Proxmox host's root file system
GUEST_ROOT = Path("var/lib/lxc/1004/rootfs")  # the guest's, within the host's
GUEST_CONFIG = LIVE / "var/lib/pve-cluster/files/nodes/pve/lxc/1004.conf"

SSH_CONFIG = HOME / "ssh_config"
KNOWN_HOSTS = HOME / "known_hosts"
CONSOLE_LOG = HOME / "console.log"
FLEET = HOME / "fleet.yml"  # an inventory of both guests
DELAY = HOME / "delay_ms"

FIRST_CGROUP = f"llamaops-lab-{zlib.crc32(bytes(SHARED)):08x}"
CGROUP = f"{FIRST_CGROUP}-{NUMBER}" if NUMBER else FIRST_CGROUP

GUEST_ADDRESS = "192.0.2.4"
SSH_PORTS = {"pve": 22100 + 10 * NUMBER, "lxc1004": 22104 + 10 * NUMBER}
SERVER_PORT = 18089 + 10 * NUMBER
# A port on this machine's loopback, and where it leads inside the lab.
RELAYS = {
    SSH_PORTS["pve"]: ("127.0.0.1", 22),
    SSH_PORTS["lxc1004"]: (GUEST_ADDRESS, 22),
    SERVER_PORT: (GUEST_ADDRESS, 8089),
}

# The models on the lab's hub, as a profile names them.
CHAT_MODEL = "lab/SmolLM2-135M-Instruct-GGUF:Q8_0"
LOOKUP_MODEL = "lab/lookup-GGUF:F32"
NAN_MODEL = "lab/lookup-nan-GGUF:F32"
EMBED_MODEL = "lab/all-MiniLM-L6-v2-GGUF:F32"
RERANK_MODEL = "lab/ms-marco-MiniLM-L6-v2-GGUF:F32"
TOOLS_MODEL = "lab/granite-4.0-350m-GGUF:Q8_0"
VISION_MODEL = "lab/SmolVLM-256M-Instruct-GGUF:Q8_0"  # only after `control.add_vision_model`
PROJECTOR_FILE = "mmproj-F32.gguf"
