nvidia_toolkit_url: https://nvidia.github.io/libnvidia-container
llama_docker_packages: [docker.io, docker-cli, docker-compose, docker-buildx]
