"""The simulated llama-server and the real one, behind one interface."""

import ctypes
import json
import os
import signal
import subprocess
import time
from contextlib import ExitStack

from lab import downloads, lookup
from lab.layout import PROJECTOR_FILE
from lab.standins.faults import PTRACE_INTERRUPT, PTRACE_SEIZE
from llamaops.agent.probe.api import Api
from llamaops.agent.system import http, processes
from tests.sim.llama_engine import RELEASE_BUILD
from tests.sim.llama_main import llama_server
from tests.sim.models import Model
from tests.sim.process import Process
from tests.support import eventually, free_port

TIMEOUT = 60  # for a reply that must come
# ChatML, with the model's turn opened in a thought that it never closes.
THINKER = """\
{%- for m in messages %}<|im_start|>{{ m.role }}
{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
<think>{% endif %}"""

# It refuses a system message that is not first, and is otherwise the lookup model's own.
STRICT = (
    "{% for it in messages[1:] %}{% if it.role == 'system' %}"
    "{{ raise_exception('System message must be at the beginning.') }}{% endif %}{% endfor %}"
) + lookup.TEMPLATE

PRESET = """\
[*]
t = 1
[chat]
m = {}
c = 2048
alias = old-name
[embedding]
m = {}
embeddings = true
[rerank]
m = {}
reranking = true
"""


class Server:
    is_release = False  # it is 1.0.0, and not build 9222

    def start(self, *args, model="sound"):
        """`model` is a key of `SimulatedServer.MODELS`. The endless one never finishes loading."""
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.api = Api(self.url)
        usual = [
            "--port",
            str(port),
            "--metrics",
            "--fit",
            "off",
            "-t",
            "1",
            "-c",
            "2048",
            "-np",
            "1",
        ]
        self._launch(model, [*usual, *args])
        wanted = 503 if model == "endless" else 200
        self.wait_until(lambda: self.has_ended or self.get("/health").status == wanted)
        return self

    def start_router(self, limit):
        """With the models `chat`, `embedding` and `rerank`, none of them loaded."""
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.api = Api(self.url)
        self._launch_router(["--port", str(port), "--metrics", "--models-max", str(limit)])
        self.wait_until(lambda: self.has_ended or self.get("/health").status == 200)

    def get(self, path, timeout=TIMEOUT):
        return self.api.request(path, timeout)

    def chat(self, prompt, tokens, timeout=TIMEOUT, **more):
        return self.api.request("/v1/chat/completions", timeout, _body(prompt, tokens, **more))

    def open_stream(self, prompt, tokens=-1, **more):
        """The open response, and what hangs up."""
        data = json.dumps(_body(prompt, tokens, stream=True, ignore_eos=True, **more)).encode()
        post, held = http.StreamedPost(f"{self.url}/v1/chat/completions", data, {}), ExitStack()
        return held.enter_context(post.response(TIMEOUT)), lambda: (post.cut(), held.close())

    def send_and_leave_open(self, prompt, tokens):
        """Returns the connection, whose reply has not been waited for."""
        connection = http.connection_to(self.url, TIMEOUT)
        connection.connect()
        connection.request(
            "POST", "/v1/chat/completions", json.dumps(_body(prompt, tokens, ignore_eos=True)), {}
        )
        return connection


def _body(prompt, tokens, **more):
    messages = [{"role": "user", "content": prompt}]
    return {"messages": messages, "max_tokens": tokens, "temperature": 0, **more}


class SimulatedServer(Server):
    MODELS = {  # noqa: RUF012
        "sound": Model(essay_tokens=10**6),
        "nan": Model(has_nan=True),
        "thinking": Model(thinks=True),
        "endless": Model(load_seconds=10**6),
        "small": Model(calls_tools=False),
        "tools": Model(),
        "vision": Model(),
        "embedding": Model(kind="embedding"),
    }

    def __init__(self, world, *, is_release):
        self.is_release = is_release
        self.node, self.wait, self.wait_until = world.node, world.wait, world.wait_until

    def _launch(self, model, args):
        self.node.disk.write("/model.gguf", self.MODELS[model].file())
        self._run(["-m", "/model.gguf", *args, *["--mmproj", "/model.gguf"] * (model == "vision")])

    def file_of(self, text):
        self.node.disk.write("/file", text)
        return "/file"

    def _launch_router(self, args):
        files = {
            f"/{kind}.gguf": Model(kind=kind, weights_mib=1)
            for kind in ("chat", "embedding", "rerank")
        }
        for path, model in files.items():
            self.node.disk.write(path, model.file())
        self.node.disk.write("/models.ini", PRESET.format(*files))
        self._run(["--models-preset", "/models.ini", *args])

    def signal_its_child(self, number):
        self.process.api.loaded[0].child.signal(number)

    def kill_its_child_unnoticed(self):
        entry = self.process.api.loaded[0]
        entry.child.signal(signal.SIGKILL)
        entry.is_stuck = True

    def _run(self, args):
        self.process = Process(
            self.node,
            ["llama-server"],
            lambda: llama_server(args, RELEASE_BUILD if self.is_release else 9222),
        )

    def signal(self, number):
        self.process.signal(number)

    def hang_its_main_thread(self):
        self.process.engine.is_wedged = True

    @property
    def has_ended(self):
        return not self.process.is_alive

    @property
    def status(self):
        return self.process.status

    @property
    def log(self):
        return self.process.stdout.text


class RealServer(Server):
    wait, wait_until = staticmethod(time.sleep), staticmethod(eventually)

    def __init__(self, program, folder, *, is_release):
        self.program, self.folder, self.is_release, self.process = program, folder, is_release, None

    def _launch(self, model, args):
        file = downloads.lookup_models() / f"{'nan' if model == 'nan' else 'lookup'}-F32.gguf"
        if model == "endless":
            os.mkfifo(file := self.folder / "endless.gguf")
        elif model == "thinking":
            (template := self.folder / "thinker.jinja").write_text(THINKER)
            file, args = downloads.chat_model(), [*args, "--chat-template-file", template]
        elif model == "vision":
            file = downloads.vision_model()
            args = [*args, "--mmproj", file.with_name(PROJECTOR_FILE)]
        elif model == "embedding":
            file = downloads.encoder_models() / downloads.EMBED_FILE
        elif model in ("small", "tools"):
            file = downloads.chat_model() if model == "small" else downloads.tools_model()
        self._run(["-m", file, *args])

    def file_of(self, text):
        (file := self.folder / "file").write_bytes(
            text if isinstance(text, bytes) else text.encode()
        )
        return file

    def _launch_router(self, args):
        preset = self.folder / "models.ini"
        encoders = (
            downloads.encoder_models() / it for it in (downloads.EMBED_FILE, downloads.RERANK_FILE)
        )
        preset.write_text(PRESET.format(downloads.lookup_models() / "lookup-F32.gguf", *encoders))
        self._run(["--models-preset", preset, *args])

    def signal_its_child(self, number):
        os.kill(self._child(), number)

    def kill_its_child_unnoticed(self):
        """9222 looks once, when the child's output ends. A tracer keeps it from seeing the exit."""
        child = self._child()
        assert ctypes.CDLL(None).ptrace(PTRACE_SEIZE, child, None, None) == 0
        os.kill(child, signal.SIGKILL)
        time.sleep(2)
        os.waitpid(child, 0)

    def _child(self):
        (child,) = set(processes.descendants_of(self.process.pid).pids) - {self.process.pid}
        return child

    def _run(self, args):
        with (self.folder / "log").open("w") as log:
            argv = [self.program, *args]
            env = os.environ | {"LLAMA_CACHE": str(self.folder)}  # a router offers what is cached
            self.process = subprocess.Popen(argv, stdout=log, stderr=log, env=env)

    def signal(self, number):
        self.process.send_signal(number)
        if number == signal.SIGSTOP:
            os.waitpid(self.process.pid, os.WUNTRACED)

    def hang_its_main_thread(self):
        for request in (PTRACE_SEIZE, PTRACE_INTERRUPT):
            assert ctypes.CDLL(None).ptrace(request, self.process.pid, None, None) == 0
        os.waitpid(self.process.pid, 0)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    @property
    def has_ended(self):
        return self.process.poll() is not None

    @property
    def status(self):
        return self.process.returncode

    @property
    def log(self):
        return (self.folder / "log").read_text()
