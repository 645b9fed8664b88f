"""Starting other engines in the guest, with their models loaded, for the watchdog to guard."""

import json
import shlex
import shutil

from lab import downloads, layout, machine
from lab.build import HUB_REPOSITORY
from lab.downloads import LLAMA_BUILD

CHAT = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1}
EMBED = {"input": "Hello"}
OLLAMA_MODELFILE = f"""\
FROM /{HUB_REPOSITORY}/SmolLM2-135M-Instruct-Q8_0.gguf
TEMPLATE "{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"
PARAMETER use_mmap false
PARAMETER num_thread 1
"""


def start_ollama() -> None:
    if not (folder := layout.LIVE / layout.GUEST_ROOT / "opt/ollama").exists():
        shutil.copytree(downloads.ollama(), folder, symlinks=True)
    machine.ssh(
        "lxc1004",
        f"systemctl start ollama && {_curl('11434/')} && cd /tmp && "
        f"echo {shlex.quote(OLLAMA_MODELFILE)} > Modelfile && /opt/ollama/bin/ollama create chat",
    )
    _load("11434/v1/chat/completions", "chat", CHAT)


def start_model_runner() -> None:
    _run_standin("docker-model-runner", "model-runner")
    _load("12434/engines/v1/chat/completions", "ai/chat", CHAT)
    _load("12434/engines/v1/embeddings", "ai/embed", EMBED)


def start_localai() -> None:
    _run_standin("local-ai", "local-ai")
    _load("8080/v1/chat/completions", "chat", CHAT)
    _load("8080/v1/embeddings", "embed", EMBED)


def _run_standin(container: str, program: str) -> None:
    devices = " ".join(f"--device /dev/nvidia{node}" for node in ("0", "ctl", "-uvm"))
    machine.ssh(
        "lxc1004",
        f"docker rm --force {container}; docker run --detach --init --name {container} "
        f"--network host {devices} --volume /{HUB_REPOSITORY}:/models:ro "
        f"--entrypoint /app/{program} llama-lab:b{LLAMA_BUILD}",
    )


def _load(address: str, model: str, body: dict[str, object] | dict[str, str]) -> None:
    request = shlex.quote(json.dumps({"model": model, **body}))
    machine.ssh("lxc1004", f"{_curl(address)} --data {request}")


def _curl(address: str) -> str:
    return f"curl --fail --retry 20 --retry-delay 1 --retry-connrefused http://127.0.0.1:{address}"


STARTERS = {"ollama": start_ollama, "model-runner": start_model_runner, "localai": start_localai}
