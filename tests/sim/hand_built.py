"""The lab's hand-built stack, on a simulated host."""

from lab.layout import CHAT_MODEL, RECIPE
from tests.sim.models import Model

SNAPSHOT = "05188dccb06a1f06486f21305b3db75dd2c4bb76"


def build_by_hand(world):
    for machine in (world.pve, world.node):
        source = RECIPE / "hand-built" / machine.name
        for file in filter(lambda path: path.is_file(), source.rglob("*")):
            path = f"/{file.relative_to(source)}"
            machine.disk.write(path, file.read_text(), file.stat().st_mode & 0o755)
    world.pve("systemctl", "enable", "--now", "nvidia-modprobe-ensure")
    cache_the_model(world)
    world.disk.write("/opt/llama/.env", world.disk.read("/opt/llama/configs/daily.env"))
    world.node("docker", "tag", "llama:b9222", "llama-server:latest")
    world.node("systemctl", "enable", "llama-postboot-restart")
    world.node("systemctl", "enable", "--now", "llama-compose", "llama-gpu-watchdog.timer")
    world.wait_until(lambda: world.engine)
    return world


def cache_the_model(world):
    """As llama-server leaves it after a download of its own."""
    repository = CHAT_MODEL.partition(":")[0]
    folder = f"/opt/llama/cache/models--{repository.replace('/', '--')}"
    world.disk.write(f"{folder}/blobs/abc", Model(speed=80).file())
    world.disk.write(f"{folder}/refs/main", SNAPSHOT)
    link = world.disk(f"{folder}/snapshots/{SNAPSHOT}/SmolLM2-135M-Instruct-Q8_0.gguf")
    link.parent.mkdir(parents=True)
    link.symlink_to("../../blobs/abc")
