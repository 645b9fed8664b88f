"""Stacks as people run them, with real Docker networks, a real Caddy and a real systemd unit."""

import json
import re
import shutil

import pytest

from lab import control, downloads, layout, lookup
from llamaops.agent.system.commands import assignments
from tests import routers
from tests.e2e.harness import Operator
from tests.e2e.manual import block
from tests.support import SAMPLES, write

LOOKUP = "/srv/hub/lab/lookup-GGUF/*.gguf"
GPU = "--gpus all " + " ".join(
    f"--device /dev/nvidia{it}" for it in ("0", "ctl", "-uvm", "-uvm-tools")
)
SEED = 125  # its router has a folder, an id with a slash, and settings of its own
NEIGHBOURS = ("llama-open-webui-1", "webui-open-webui-1")
QUESTION = {"messages": [{"role": "user", "content": "What is the capital of France?"}]}


@pytest.fixture
def node(lab, tmp_path):
    """The lab with no stack, and a new operator's folder."""
    control.reset()
    lab.inv = Operator(tmp_path)
    return lab


def test_neighbours_and_a_volume_are_taken_over_and_given_back(node):
    def seen_by_the_neighbours():
        curl = "curl -fsS --retry 60 --retry-delay 1 --retry-all-errors http://llama:8080/v1/models"
        lists = (json.loads(lab.node(f"docker exec {name} {curl}")) for name in NEIGHBOURS)
        return [[model["id"] for model in it["data"]] for it in lists]

    def neighbours():
        return lab.node(f"docker inspect --format {{{{.State.StartedAt}}}} {' '.join(NEIGHBOURS)}")

    lab, stack = node, (SAMPLES / "stacks/with-a-ui.yml").read_text()
    stack = stack.replace("./models:", "weights:").replace("-c 2048", "-c ${SIZE}")
    stack += "    restart: unless-stopped\n    labels: {price: 5$$, login: PRIVATE}\n"
    stack += "volumes: {weights: {labels: {share: PRIVATE}}}\n"
    other = (SAMPLES / "stacks/ui-in-its-own-project.yml").read_text()
    lab.node.put("/opt/llama/docker-compose.yml", stack)
    lab.node.put(
        "/opt/webui/compose.yaml", other.replace("init: true", "restart: always\n    init: true")
    )
    for path, size in ((".env", 2048), ("configs/short.env", 2048), ("configs/long.env", 4096)):
        lab.node.put(f"/opt/llama/{path}", f"SIZE={size}\n")
    lab.node(
        f"cd /opt/llama && docker compose create && cp {LOOKUP} "
        "/var/lib/docker/volumes/llama_weights/_data/own.gguf && docker compose up -d && "
        "cd /opt/webui && docker compose up -d"
    )
    names, started = seen_by_the_neighbours(), neighbours()

    assert lab.inv.json("adopt")["services"] == ["open-webui"]
    assert "PRIVATE" not in (lab.inv.path.parent / "compose/lxc1004.yaml").read_text()
    assert len(lab.inv("deploy", "--yes").out.splitlines()) <= 25
    assert lab.inv.json("deploy")["changed"] == 0
    assert seen_by_the_neighbours() == names == [["own.gguf"]] * 2
    lab.inv("switch-profile", "long")
    assert (seen_by_the_neighbours(), neighbours(), lab.context()) == (names, started, 4096)

    lab.inv("stop")
    lab.node("docker volume prune -af")
    lab.inv("start")
    lab.inv("validate-reboot", "--reboot", "guest", "--yes")
    assert seen_by_the_neighbours() == names
    assert lab.inv.json("status")["services"] == {"open-webui": "running"}

    lab.inv("rollback", "--to", "0")
    assert (seen_by_the_neighbours(), lab.context()) == (names, 2048)
    assert lab.node("cat /opt/llama/docker-compose.yml") == stack


def test_a_script_is_read_and_a_plain_container_is_taken_over(node):
    lab = node
    script = (
        '#!/bin/sh\nexport TZ=UTC\nexec /app/llama-server -m /m/own.gguf -t 1 -c "$SIZE" "$@"\n'
    )
    lab.node.put("/opt/s/start.sh", script)
    lab.node.put(
        "/opt/s/compose.yaml",
        "services: {llm: {image: 'llama-lab:b9222', entrypoint: /start.sh, command: --port 8089,\n"
        "  network_mode: host, env_file: .env, volumes: ['./start.sh:/start.sh', '/srv/m:/m']}}\n",
    )
    for path, size in ((".env", 1024), ("configs/a.env", 1024), ("configs/b.env", 3072)):
        lab.node.put(f"/opt/s/{path}", f"SIZE={size}\n")
    lab.node(
        f"mkdir /srv/m; cp {LOOKUP} /srv/m/own.gguf; cd /opt/s; chmod +x *.sh; docker compose up -d"
    )
    lab.await_the_server()
    assert lab.inv.json("adopt")["profile"] == "a"
    assert lab.inv.json("show-profile", "b")["values"]["CTX"] == "3072"
    assert "TZ: UTC" in (lab.inv.path.parent / "compose/lxc1004.yaml").read_text()
    for folder in ("compose", "host_vars"):
        shutil.rmtree(lab.inv.path.parent / folder)

    lab.node(
        f"cd /opt/s; docker compose down; docker run -d --name llm --restart always {GPU} --init "
        "-p 8089:8080 -v /srv/m:/m:ro -e 'NOTE=a $b' --cap-add IPC_LOCK --shm-size 1g --ulimit nofile=4096 "
        "--oom-kill-disable=false --uts host llama-lab:b9222 -m /m/own.gguf --host 0.0.0.0 -t 1 -c 2048"
    )
    lab.await_the_server()
    lab.node("docker network create proxy && docker network connect proxy llm")
    old = lab.node("docker inspect --format {{.Id}} llm")
    assert "Docker's setting UTSMode is not kept" in lab.inv.json("adopt")["differences"]
    lab.inv("deploy", "--yes")
    new = lab.container()
    assert (new["HostConfig"]["ShmSize"], len(new["HostConfig"]["CapAdd"])) == (2**30, 1)
    assert "llm" in new["NetworkSettings"]["Networks"]["proxy"]["Aliases"]
    assert "NOTE=a $b" in new["Config"]["Env"]
    lab.inv("rollback")
    assert lab.node("docker inspect --format {{.Id}} llm") == old

    lab.inv("deploy", "--yes", "--force")
    lab.node("docker container prune --force")
    assert lab.inv.json("rollback")["release"] == 0


def test_the_caddy_recipe_streams_over_tls_with_files_from_the_hub_and_from_here(node):
    lab, heading = node, "Put TLS in front, with Caddy"
    shutil.copy(downloads.caddy(), layout.LIVE / layout.GUEST_ROOT / "caddy")
    command = json.dumps(["/caddy", "run", "--config", "/etc/caddy/Caddyfile"])
    lab.node(
        "made=$(docker create llama-lab:b9222) && docker cp /caddy $made:/ && docker commit "
        f"-c 'ENTRYPOINT {command}' -c 'ENV XDG_DATA_HOME=/data' $made caddy:2 && docker rm $made"
    )
    write(lab.inv.path.parent / "compose/lxc1004.yaml", block("recipes.md", heading, "yaml"))
    caddyfile = block("recipes.md", heading, "caddyfile").replace("my-node", "localhost")
    write(lab.inv.folder / "files/Caddyfile", caddyfile)
    write(lab.inv.path.parent / "profiles/chat.jinja", f"{{# mine #}}{lookup.TEMPLATE}")
    files = f"DRAFT_MODEL={layout.LOOKUP_MODEL}\nCHAT_TEMPLATE_FILE=local:chat.jinja"
    lab.inv.profile("small", f"ALIAS=zed,abe\nSLOT_SAVE_PATH=/slots\n{files}")
    lab.inv("deploy")
    assert lab.node("ss -Hltn sport = 8089").split()[3::5] == ["127.0.0.1:8089"]

    root = "/var/lib/docker/volumes/llama_caddy/_data/caddy/pki/authorities/local/root.crt"
    curl = f"curl -fsSN --cacert {root} https://localhost"
    lab.node.wait_until(f"{curl}/health")
    assert json.loads(lab.node(f"{curl}/v1/models"))["data"][0]["id"] == "abe"
    assert "{# mine #}" in lab.node(f"{curl}/props")
    body = json.dumps(QUESTION | {"stream": True, "max_tokens": 1500, "ignore_eos": True})
    # The first event arrives while the slot is still at work.
    both = lab.node(
        f"{curl}/v1/chat/completions -d '{body}' | (head -1; {curl}/slots; cat > /dev/null)"
    )
    assert re.match(r'data: .*\n.*"is_processing":true', both)
    lab.node(
        f"""{curl}/slots/0?action=save -d '{{"filename": "kept"}}' && test -s /opt/llama/slots/kept"""
    )

    with lab.inv.start("restart") as restart:
        lab.node.wait_until("iptables -t nat -S OUTPUT | grep -q llamaops-hold")
        assert "Paris" in lab.node(f"{curl}/v1/chat/completions -d '{json.dumps(QUESTION)}'")
        assert "1 request waited" in restart.communicate()[0]

    server = lab.started()
    write(lab.inv.folder / "files/Caddyfile", caddyfile.replace("\n}", "\n\theader X-New yes\n}"))
    lab.inv("deploy")
    lab.node.wait_until(f"{curl}/health -D - | grep -qi x-new")
    assert lab.started() == server


def test_a_native_server_under_systemd_is_watched_and_then_moved_to_a_managed_stack(node):
    lab = node
    shutil.copytree(
        downloads.llama_cpp(), layout.LIVE / layout.GUEST_ROOT / "opt/llama.cpp", symlinks=True
    )
    lab.node(f"cp {LOOKUP} /srv/own.gguf")
    command = "/app/llama-server -m /srv/own.gguf --host 0.0.0.0 --port 8089 -t 1 -np 1 -c 65536 --no-mmap"
    lab.node.put(
        "/etc/systemd/system/llm.service", f"[Service]\nExecStart={command}\nTimeoutStopSec=2\n"
    )
    lab.node("systemctl start llm")
    lab.await_the_server()

    lab.inv("adopt")
    lab.inv.node["llama_stall_seconds"] = 8
    lab.deploy_a_watchdog_to_run()
    main = "systemctl show --value --property=MainPID llm"
    first = lab.node(main)
    body = json.dumps({"prompt": "x" * 16000, "n_predict": 1})
    passes = "while kill -0 $!; do systemctl start llama-gpu-watchdog.service; done 2> /dev/null"
    assert "tokens_evaluated" in lab.node(
        f"curl -fsS 127.0.0.1:8089/completion -d '{body}' & {passes}"
    )
    assert (lab.node(main), lab.node("cat /srv/inbox.jsonl", check=False)) == (first, "")

    for fault, verdict in (("garbage", "garbage"), ("wedge", "wedged")):
        control.fault(fault)
        lab.node(
            f"curl -s -m 2 127.0.0.1:8089/v1/chat/completions -d '{json.dumps(QUESTION)}'",
            check=False,
        )
        alerts = [it for it in lab.run_the_watchdog_until("ended") if it[1] != "suspect"]
        assert alerts == [("began", verdict), ("ended", "ok")]
        assert lab.last_remedy() == ("watchdog", "restart", "ok")

    adopted = lab.inv.path.parent / "host_vars/lxc1004.yml"
    adopted.write_text(re.sub(r"(?m)^watchdog_.*\n", "", adopted.read_text()))
    lab.inv("provision")
    lab.inv("watchdog.pause")
    lab.node("systemctl stop llm")
    assert lab.inv.json("deploy")["verdict"] == "ok"
    lab.inv("watchdog.resume")
    assert lab.container()["State"]["Running"]
    assert (lab.get("/v1/models")["data"][0]["id"], lab.context()) == ("own.gguf", 65536)


def test_a_random_router_is_kept_whole(node):
    def look():
        listing, found = lab.get("/models")["data"], lab.node("docker inspect $(docker ps -q)")
        (container,) = json.loads(found)
        return routers.observed(listing, container["Args"], assignments(container["Config"]["Env"]))

    lab, router = node, routers.generate(SEED, "llama-lab:b9222")
    devices = ", ".join(f"/dev/nvidia{it}" for it in ("0", "ctl", "-uvm", "-uvm-tools"))
    lab.node.put("/opt/llama/docker-compose.yml", f"{router.compose}    devices: [{devices}]\n")
    lab.node.put("/opt/llama/models.ini", router.preset)
    for file in router.files:
        lab.node(f"install -D {LOOKUP} /opt/llama/models/{file}")
    lab.node("cd /opt/llama && docker compose up -d")
    lab.await_the_server()
    before = look()
    assert 0 < len(before["loaded"]) < len(before["arguments"])
    lab.inv("adopt")
    lab.inv("deploy", "--yes")
    assert look() == before
