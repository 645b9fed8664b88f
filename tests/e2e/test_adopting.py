"""Installing from a git URL, taking over a stack that was built by hand, and giving it back."""

from lab import control, layout, states
from tests.e2e.harness import CONFIG, STEADY
from tests.e2e.manual import Stranger, commands, repository

THEIR_FILES = (
    "cd /; find opt/llama etc/cron.d etc/systemd/system -path opt/llama/cache -prune -o "
    "\\( -type f -exec sha1sum {} + -o -type l -print \\) | sort"
)
MODELS = "find /opt/llama/cache/models--* -type f -printf '%p %i %T@\\n' | sort"
THEIR_CONTAINER = "docker inspect --format '{{.Image}} {{.State.StartedAt}}' llama-cpp"


def test_the_page_takes_over_and_gives_back_every_file(lab, tmp_path):
    def served():
        props = lab.get("/props")
        keys = ("default_generation_settings", "total_slots", "build_info")
        return [lab.get("/v1/models")["data"][0]["id"], *map(props.get, keys)]

    def everything():
        return lab.pve.snapshot(), lab.node.snapshot(), lab.node(THEIR_CONTAINER)

    control.reset()
    states.build_by_hand(layout.LOOKUP_MODEL)
    url = f"git+{repository(tmp_path / 'git').as_uri()}"
    stranger = Stranger(tmp_path / "my h\u00f6me", url, borrows_dependencies=True)
    adopt, cd, preview, deploy, rollback = commands("adopting.md", "Take it over")
    before, files, settings = everything(), lab.node(THEIR_FILES), served()
    kept = lab.node(MODELS), lab.pve(f"cat {CONFIG}")

    stranger.type(adopt)
    stranger.type(cd)
    stranger.set(**STEADY)
    assert "restart the server in /etc/cron.d/chores" in stranger.type(preview)
    assert everything() == before

    stranger.type(deploy)
    container = lab.container()
    assert (served(), container["Image"]) == (settings, before[2].split()[0])
    assert "LLAMA_ARG_TIMEOUT=900" in container["Config"]["Env"]
    assert (lab.node(MODELS), lab.pve(f"cat {CONFIG}")) == kept
    chores = lab.node("cat /etc/cron.d/chores").splitlines()
    assert [line.startswith("#") for line in chores] == [False, True]
    assert "0 changed" in stranger.type("inv deploy")

    assert "Release 0" in stranger.type(rollback)
    assert (lab.node(THEIR_FILES), served()) == (files, settings)
    assert lab.node("docker ps --all --format {{.Names}}") == "llama-cpp\n"
    lab.node.wait_until("systemctl is-active llama-gpu-watchdog.timer")
