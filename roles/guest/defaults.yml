nvidia_toolkit_url: https://nvidia.github.io/libnvidia-container
# Compose comes last, since a Compose that works is the sign that all are there.
llama_docker_packages: [docker.io, docker-cli, docker-buildx, docker-compose]
