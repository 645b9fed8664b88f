"""What the shipped Dockerfile builds from: Debian under the names of NVIDIA's images, and a tiny source.

The source's llama-server loads a library of its own, and then runs the lab's server.
"""

import shutil
import tempfile
from pathlib import Path

from lab import build, downloads, image, machine, mirror
from lab.layout import GUEST_ADDRESS, GUEST_ROOT, LIVE
from lab.shell import run

CUDA_VERSION, TAG, PORT = "12.4.1", "v0.0.1", 8002
SOURCE = {
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.14)
project(llama C)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
add_library(llama SHARED llama.c)
set_target_properties(llama PROPERTIES SOVERSION 1)
add_executable(llama-server main.c)
target_link_libraries(llama-server llama)
""",
    "llama.c": 'const char *server(void) { return "/usr/local/bin/lab-server"; }\n',
    "main.c": "#include <unistd.h>\nconst char *server(void);\n"
    "int main(int count, char **words) { return execv(server(), words); }\n",
}
BASE = f"""\
FROM lab-debian
COPY --from=llama-lab:b{downloads.LLAMA_BUILD} /opt /opt
COPY --from=llama-lab:b{downloads.LLAMA_BUILD} /usr/local/lib/standins /usr/local/lib/standins
COPY --from=llama-lab:b{downloads.LLAMA_BUILD} {image.ENTRYPOINT} /usr/local/bin/lab-server
COPY source /srv/source
RUN rm -rf /etc/apt/sources.list.d/* \\
 && echo 'deb [trusted=yes] http://{GUEST_ADDRESS}:{PORT}/ ./' > /etc/apt/sources.list \\
 && printf '[url "file:///srv/source"]\\ninsteadOf = http://127.0.0.1:8000/llama.cpp.git\\n' > ~/.gitconfig
"""


def add() -> None:
    """Give the running guest both base images, their packages, and the tag `TAG` on its hub."""
    folder = LIVE / GUEST_ROOT / "srv/cuda"
    (folder / "base").mkdir(parents=True)
    run("cp", "--archive", "--link", mirror.contents(build.pristine()) / "debian", folder)
    shutil.copyfile(downloads.template() / "root.tar", folder / "root.tar")
    (folder / "base/Dockerfile").write_text(BASE)
    commit = _write_repository(folder / "base/source")
    tags = (f"--tag=nvidia/cuda:{CUDA_VERSION}-{it}-ubuntu22.04" for it in ("devel", "runtime"))
    machine.ssh(
        "lxc1004",
        f"set -e; cd /srv/cuda; printf '{commit}\\trefs/tags/{TAG}\\n' >> /srv/hub/git-refs; "
        f"systemd-run python3 -m http.server --directory /srv/cuda/debian {PORT}; "
        f"docker import root.tar lab-debian; docker build --quiet {' '.join(tags)} base",
    )


def _write_repository(target: Path) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in SOURCE.items():
            Path(scratch, name).write_text(text)
        git = ("git", "-C", scratch, "-c", "user.name=The lab", "-c", "user.email=lab@localhost")
        for words in (("init",), ("add", "."), ("commit", "--message=A tiny llama-server")):
            run(*git, *words)
        run("git", "clone", "--bare", scratch, target)
        return run(*git, "rev-parse", "HEAD").strip()
