"""Where the lab keeps its files, and how it is reached."""

import zlib
from pathlib import Path

RECIPE = Path(__file__).resolve().parent
CHECKOUT = RECIPE.parent
HOME = CHECKOUT / ".lab"
CACHE = HOME / "cache"
LIVE = HOME / "live"  # the Proxmox host's root file system
GUEST_ROOT = Path("var/lib/lxc/1004/rootfs")  # the guest's, within the host's
GUEST_CONFIG = LIVE / "var/lib/pve-cluster/files/nodes/pve/lxc/1004.conf"

SSH_CONFIG = HOME / "ssh_config"
SSH_KEY = HOME / "id_ed25519"
KNOWN_HOSTS = HOME / "known_hosts"
CONSOLE_LOG = HOME / "console.log"
FLEET = HOME / "fleet.yml"  # an inventory of both guests
DELAY = HOME / "delay_ms"

CGROUP = f"llamaops-lab-{zlib.crc32(bytes(HOME)):08x}"

GUEST_ADDRESS = "192.0.2.4"
SSH_PORTS = {"pve": 22100, "lxc1004": 22104}
SERVER_PORT = 18089
# A port on this machine's loopback, and where it leads inside the lab.
RELAYS = {
    SSH_PORTS["pve"]: ("127.0.0.1", 22),
    SSH_PORTS["lxc1004"]: (GUEST_ADDRESS, 22),
    SERVER_PORT: (GUEST_ADDRESS, 8089),
}
