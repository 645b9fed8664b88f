services:
  llama:
    image: llama-server:latest
    container_name: llama-cpp
    restart: unless-stopped
    ports: ["${PORT:-8089}:8080"]
    volumes: [./cache:/root/.cache/llama.cpp]
    environment:
      LLAMA_CACHE: /root/.cache/llama.cpp
      LLAMA_ARG_TIMEOUT: "900"
    devices: [/dev/nvidia0, /dev/nvidiactl, /dev/nvidia-uvm, /dev/nvidia-uvm-tools]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]
    command: >
      -hf ${MODEL} --host 0.0.0.0 --port 8080 --ctx-size ${CTX} -ngl ${NGLAYERS:-999}
      -fa ${FLASHATTN} -t ${THREADS} --parallel 1 -ctk ${CACHE_TYPE_K} -ctv ${CACHE_TYPE_V}
      --temp 0.6 --top-k 20 --jinja --mlock --no-mmap --fit off --no-mmproj
