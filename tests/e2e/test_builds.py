"""llama.cpp's numbered release, and a build from the shipped Dockerfile."""

from lab import control, cuda_base, layout
from lab.release_build import RELEASE
from tests.e2e.harness import Operator


def test_an_upgrade_to_the_release_and_back_with_one_model_and_with_a_router(lab):
    inv = lab.serve().inv
    control.add_image(RELEASE)
    inv.profile("embed", f"MODEL={layout.EMBED_MODEL}\nKIND=embedding\nCTX=512")
    (inv.path.parent / "profiles/both.env").write_text("MODELS=small,embed\n")
    for profile in ("small", "both"):
        inv("switch-profile", profile)
        assert inv.json("upgrade", "--image", f"llama-lab:{RELEASE}")["verdict"] == "ok"
        assert (
            "Paris"
            in lab.chat("What is the capital of France?", 16, model="qwen3.6").read().decode()
        )
        assert ("--load-mode" in lab.container()["Args"]) == (profile == "small")
        assert inv.json("health")["verdict"] == "ok"

        lab.deploy_a_watchdog_to_run()
        control.fault("garbage", "small" if profile == "both" else "")
        lab.chat("Hello", 40, model="qwen3.6").read()
        assert lab.run_the_watchdog_until("ended") == [("began", "garbage"), ("ended", "ok")]
        assert inv.json("rollback", "--build")["image"] == "llama-lab:b9222"


def test_the_shipped_dockerfile_builds_a_server_that_passes_the_gate(lab, tmp_path):
    control.reset()
    cuda_base.add()
    inv = Operator(tmp_path)
    del inv.node["llama_dockerfile"], inv.node["llama_image"]
    inv.node["llama_ref"] = cuda_base.TAG
    assert inv.json("deploy")["verdict"] == "ok"
    assert lab.node("docker exec llama-server ls /app").split() == [
        "libllama.so",
        "libllama.so.1",
        "llama-server",
    ]
