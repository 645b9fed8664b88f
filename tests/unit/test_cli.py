import ast
import json
import os
import socket
import subprocess
import sys
import threading

import paramiko
import pytest

from tests.support import CHECKOUT, SHIPPED_PROFILES, command, inv, inv_at_terminal, write


@pytest.fixture
def port():
    """A loopback port on which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield closed


@pytest.fixture
def hosts(tmp_path, port):
    text = (
        "llama_nodes:\n  hosts:\n    node:\n      ansible_host: 127.0.0.1\n"
        f"      ansible_port: {port.getsockname()[1]}\n"
        "      ansible_ssh_common_args: -F none -o ConnectTimeout=1\n"
    )
    return write(tmp_path / "inventory/hosts.yml", text)


def test_help_for_a_task_with_a_positional_does_not_run_it():
    shown = inv("switch-profile", "--help").out
    assert "serve another profile" in shown
    assert "Do not wait for running requests" in shown


def test_listing_tasks_loads_no_heavy_library():
    code = "import sys, tasks; print(*{'fabric', 'pydantic', 'jinja2', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=CHECKOUT).strip() == b""


@pytest.mark.full
@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["deploy", "--host", "nod"], "Did you mean node?"),
        (["switch-profile", "qwen3.6"], "Did you mean qwen3.6-mtp?"),
        (["switch-profile", "--frobnicate"], "is not a flag"),
        (["switch-profile", "qwen3.6-mtp", "--dry"], "no preview"),
        (["upgrade", "--ref", "a", "--image", "b"], "one of --ref and --image"),
        (["upgrade", "--ref", "a;b"], "cannot be a;b"),
        (["rollback", "--to", "last"], "whole number"),
        (["validate-reboot", "--reboot", "both"], "guest or host"),
        (["bench", "--concurrency", "1,0"], "from 1 to 64"),
        (["tune", "qwen3.6-mtp", "--vary", "CTX=big"], "CTX cannot be big"),
    ],
)
def test_bad_input_is_refused_before_anything_connects(hosts, words, said):
    ran = inv(*words, "--inventory", hosts, "--json", code=2)
    assert said in ran.err
    assert ran.json["ok"] is False


def test_an_undefined_template_variable_is_named_with_its_line(hosts, tmp_path):
    write(tmp_path / "templates/systemd/llama-compose.service.j2", "[Unit]\n{{ llama_dri }}\n")
    error = inv("deploy", "--inventory", hosts, code=2).err
    assert "llama-compose.service.j2:2: llama_dri is undefined\n  Did you mean llama_dir?" in error


def test_an_unreachable_host(hosts):
    assert "connection refused" in inv("health", "--inventory", hosts, code=5).err


@pytest.mark.full
def test_a_host_that_never_answers(hosts, port):
    port.listen()
    assert "no SSH server answers" in inv("health", "--inventory", hosts, code=5).err


def test_without_hosts_yml_the_first_line_names_the_lab(hosts, tmp_path):
    hosts.rename(hosts.with_name("lab.yml"))
    ran = inv("render", "--out", "out", env={"LLAMAOPS_INVENTORY": ""}, cwd=tmp_path)
    assert ran.out.startswith("Using inventory/lab.yml")


def test_render_works_offline_and_leaves_secrets_out(hosts, tmp_path):
    hosts.write_text(hosts.read_text() + "      llama_api_key_env: KEY\n")
    inv("render", "--out", tmp_path / "out", "--inventory", hosts, env={"KEY": "hunter2"})
    stack = tmp_path / "out/node/opt/llama"
    assert "CTX=163840" in (stack / ".env").read_text()
    assert "${CTX:+" in (stack / "compose.yaml").read_text()
    assert "hunter2" not in (stack / "secrets.env").read_text()


def test_an_operators_profile_wins_over_a_shipped_one(hosts):
    write(hosts.parent / "profiles/gemma4-e2b.env", "MODEL=own/model\n")
    listed = {
        p["name"]: p["values"]
        for p in inv("profiles", "--inventory", hosts, "--json").json["profiles"]
    }
    assert set(SHIPPED_PROFILES) <= set(listed)
    assert listed["gemma4-e2b"]["MODEL"] == "own/model"


def test_the_agent_needs_only_the_standard_library_of_python_310():
    for file in (CHECKOUT / "src/llamaops/agent").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(), feature_version=(3, 10))):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) and not node.level else []
            outside = {name for name in names if name.split(".")[0] not in sys.stdlib_module_names}
            assert all(name.startswith("llamaops.agent.") for name in outside), file


AS_ON_WINDOWS = """
import importlib, os, pkgutil, socket, sys, fabric, invoke, jinja2, pydantic, llamaops
sys.modules.update(dict.fromkeys("fcntl grp pty pwd resource termios".split()))
del os.sysconf, os.uname, os.statvfs, os.major, os.fchmod, os.sync, os.O_DIRECTORY, socket.AF_UNIX
for module in pkgutil.walk_packages(llamaops.__path__, "llamaops."):
    importlib.import_module(module.name)
llamaops.cli.main()
"""


@pytest.mark.full
def test_the_operators_side_uses_nothing_that_windows_lacks(tmp_path):
    """It renders files, and goes as far as a login, which the server refuses."""

    def llamaops(*words):
        argv = [sys.executable, "-c", AS_ON_WINDOWS, *words, "--inventory", inventory]
        env = {"PATH": os.defpath, "USER": "me", "HOME": str(tmp_path)}
        return subprocess.run(argv, env=env, capture_output=True, text=True)

    def refuse_a_login():
        transport = paramiko.Transport(listener.accept()[0])
        transport.add_server_key(key)
        transport.start_server(server=paramiko.ServerInterface())

    key = paramiko.ECDSAKey.generate()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        known = write(tmp_path / "known", f"[127.0.0.1]:{port} {key.get_name()} {key.get_base64()}")
        options = f"-F none -p {port} -o UserKnownHostsFile={known} -o IdentityFile=none"
        node = {"ansible_host": "127.0.0.1", "ansible_ssh_common_args": options}
        inventory = write(
            tmp_path / "hosts.yml", json.dumps({"llama_nodes": {"hosts": {"a": node}}})
        )
        threading.Thread(target=refuse_a_login, daemon=True).start()
        assert "accepts none of your keys" in llamaops("health").stderr
    assert llamaops("render", "--out", tmp_path / "out").returncode == 0


def test_the_wrapper_explains_a_python_that_is_too_old(tmp_path):
    for name in ("inv", "requirements.lock"):
        write(tmp_path / name, (CHECKOUT / name).read_text())
    write(tmp_path / "bin/python3", '#!/bin/sh\n[ "$1" = -V ] && echo Python 3.9.2\n').chmod(0o755)
    for tool in ("dirname", "cksum", "cat"):
        (tmp_path / "bin" / tool).symlink_to(subprocess.getoutput(f"command -v {tool}"))
    ran = subprocess.run(
        ["/bin/sh", tmp_path / "inv"], env={"PATH": tmp_path / "bin"}, capture_output=True
    )
    assert ran.returncode == 2
    assert b"needs Python 3.11 or later, and found Python 3.9.2" in ran.stderr


def test_json_into_a_closed_pipe_is_no_traceback():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(
        **command(["profiles", "--json"], {}), stdout=writing, stderr=subprocess.PIPE
    )
    os.close(writing)
    assert (done.returncode, b"Error" in done.stderr) == (1, False)


def test_text_that_the_locale_cannot_show_is_no_traceback(tmp_path):
    profile = write(tmp_path / "p.env", "MODEL=a/b\nALIAS=m\u00f6del\n")
    plain = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert "ALIAS=" in inv("show-profile", profile, env=plain).out


@pytest.mark.parametrize("has_ui", [False, True])
def test_a_build_downloads_the_web_ui_only_if_it_is_asked_for(hosts, tmp_path, has_ui):
    hosts.write_text(
        hosts.read_text() + f"      llama_web_ui: {has_ui}\n      llama_memlock: {has_ui}\n"
    )
    inv("render", "--out", tmp_path / "out", "--inventory", hosts)
    dockerfile, compose = (
        next(tmp_path.rglob(it)).read_text() for it in ("Dockerfile", "compose.yaml")
    )
    assert ("-DLLAMA_USE_PREBUILT_UI=OFF" not in dockerfile) is has_ui
    assert ("memlock: -1" in compose) is has_ui


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("stauts", "there is no task stauts\n  Did you mean status?"),
        ("help swich-profile", "Did you mean switch-profile?"),
        ("switch-profile", "switch-profile needs a NAME"),
        ("logs -f", "logs has no flag -f\n  Did you mean --follow?"),
        ("help watchdog", "watchdog.pause or watchdog.resume"),
        ("help -e profiles", "there is no flag -e"),
        ("deploy --chek", "Did you mean --check?"),
        ("deploy now", "deploy does not take the word now"),
        ("stop --for", "--for needs a value\n  `inv help stop` explains it."),
    ],
)
def test_a_mistaken_command_line_gets_a_hint(words, said):
    assert said in inv(*words.split(), code=1).err


@pytest.mark.parametrize("words", [[], ["help"]])
def test_the_tasks_are_listed_in_groups_with_the_everyday_ones_first(words):
    listed = inv(*words).out
    assert listed.splitlines()[2] == "Everyday:"
    assert listed.index("Setup:") < listed.index("Measuring:") < listed.index("lab.up")
    assert "--no-dedupe" not in listed


def test_help_explains_one_task():
    assert "Start it again after this time" in " ".join(inv("help", "stop").out.split())


def test_the_wrong_folder_gets_a_hint(tmp_path):
    assert (
        "Go to your folder"
        in inv("status", env={"LLAMAOPS_INVENTORY": ""}, cwd=tmp_path, code=2).err
    )


@pytest.mark.full
def test_long_lines_break_between_words(hosts):
    words = inv("switch-profile", "nothing", "--inventory", hosts, code=2).err.split()
    ran = inv_at_terminal(
        "switch-profile", "nothing", "--inventory", hosts, answers={}, env={"COLUMNS": "50"}
    )
    assert ran.out.split() == words
    assert max(len(it) for it in ran.out.splitlines() if " " in it.strip() and "/" not in it) <= 50
    table = inv_at_terminal("profiles", answers={}, env={"COLUMNS": "50"}).out
    assert "unsloth/Qwen3.6-35B-A3B-MTP-GGUF:UD-Q4_K_M" in table
