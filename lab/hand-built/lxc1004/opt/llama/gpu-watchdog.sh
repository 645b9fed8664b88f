#!/bin/sh
used=$(nvidia-smi --query-gpu=memory.used --format=csv,noheader,nounits)
if [ "$used" = 0 ]; then
    echo "$(date) no VRAM in use" >> /var/log/llama-gpu-watchdog.log
    docker restart llama-cpp
fi
