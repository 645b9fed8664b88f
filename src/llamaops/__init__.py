"""Deploy and guard llama.cpp servers in Proxmox containers with an NVIDIA GPU."""

import sys

from llamaops.moved import MovedModules

sys.meta_path.append(MovedModules())
