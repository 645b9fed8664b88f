# 580 is the last branch for Pascal, and drives every later card.
nvidia_driver_version: 580.178.04
nvidia_driver_url: https://download.nvidia.com/XFree86/Linux-x86_64
