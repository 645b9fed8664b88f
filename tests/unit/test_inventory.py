import pytest

from llamaops.agent.errors import Exit, Failure
from llamaops.config import inventory, secrets
from tests.support import CHECKOUT, write

BASE = """\
proxmox:
  hosts:
    pve: {ansible_host: 127.0.0.1}
llama_nodes:
  hosts:
    one:
      lxc_host: pve
      lxc_vmid: 1004
"""


def load(folder, text=BASE):
    return inventory.load(write(folder / "hosts.yml", text))


def problems(action):
    with pytest.raises(Failure) as refused:
        action()
    assert refused.value.code == Exit.REFUSED
    return [f"{problem} | {problem.hint}" for problem in refused.value.problems]


def test_variables_follow_ansibles_precedence(tmp_path):
    write(tmp_path / "group_vars/all.yml", "b: all_file\nc: all_file\n")
    write(tmp_path / "group_vars/llama_nodes/main.yaml", "c: group_file\nd: group_file\n")
    write(tmp_path / "host_vars/one", "e: host_file\n")
    text = """\
all:
  vars: {a: all, b: all, z: all}
  children:
    llama_nodes:
      vars: {a: parent, b: parent}
      children:
        gpu:
          vars: {a: child}
          hosts:
            one: {d: host, e: host}
"""
    variables = load(tmp_path, text).nodes["one"].variables
    assert [variables[key] for key in "abcdez"] == [
        "child",
        "all_file",
        "group_file",
        "host",
        "host_file",
        "all",
    ]


def test_a_node_has_the_reference_defaults_and_goes_through_pct(tmp_path):
    node = load(tmp_path).nodes["one"]
    assert (node.settings.llama_dir, node.settings.llama_profile) == ("/opt/llama", "qwen3.6-mtp")
    assert node.through_pct


def test_anchors_quoted_numbers_and_the_operators_own_keys(tmp_path):
    text = (
        BASE.replace("one:", "one: &one")
        + '    two:\n      <<: *one\n      lxc_vmid: "1005"\n      mine: [1]\n'
    )
    two = load(tmp_path, text).nodes["two"]
    assert (two.settings.lxc_host, two.settings.lxc_vmid, two.variables["mine"]) == (
        "pve",
        1005,
        [1],
    )


def test_selecting_nodes(tmp_path):
    loaded = load(tmp_path, BASE + "    two:\nspare:\n  hosts:\n    two:\n")

    def names(pattern):
        return [node.name for node in loaded.select(pattern)]

    assert (names("all"), names("spare"), names("two, one")) == (
        ["one", "two"],
        ["two"],
        ["two", "one"],
    )
    assert "several nodes" in problems(lambda: loaded.select(None))[0]
    assert "Did you mean two?" in problems(lambda: loaded.select("twoo"))[0]


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        (BASE + "      llama_profle: x\n", 9, "Did you mean llama_profile?"),
        (BASE + "      llama_api_key: hunter2\n", 9, "Keep secrets out"),
        (BASE + "      llama_dir: opt\n", 9, "must be an absolute path"),
        (BASE + "      watchdog_interval: yes\n", 9, "must be a number"),
        (BASE + "      watchdog_engine: ollama\n", 9, "no model is named"),
        (BASE + "      watchdog_check_gpu: false\n", 9, "only for a server of another engine"),
        (BASE + "      watchdog_webhook_format: teams\n", 9, "'ntfy'"),
        (BASE + "      ansible_host: -oProxyCommand=x\n", 9, "address or ssh alias"),
        (BASE + "      lxc_vmid: 1005\n", 9, "written twice"),
        (BASE + "\tx: 1\n", 9, "tab"),
        (BASE + "     x: [\n", 9, "not valid YAML"),
        (BASE + "      x: !!python/name:os.system\n", 9, "not valid YAML"),
        (BASE + "      llama_extra_roles: [absent]\n", 9, "no role absent"),
        (BASE + "    two: {lxc_host: pve, lxc_vmid: 1004}\n", 9, "is one's already"),
        (BASE.replace("lxc_host: pve", "lxc_host: pv"), 7, "Did you mean pve?"),
        (BASE.replace("1004", "7"), 8, "lxc_vmid must be greater"),
        ("llama_nodes:\n  hosts:\n    - one\n", 2, "must be a mapping"),
        ("llama_nodes:\n  host:\n    one:\n", 2, "Did you mean hosts?"),
        ("llama_nodes:\n  children:\n    llama_nodes:\n", 3, "contains itself"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, line, said):
    (problem,) = problems(lambda: load(tmp_path, text))
    assert f"hosts.yml:{line}: " in problem
    assert said in problem
    assert "hunter2" not in problem


def test_every_mistake_is_named_at_once(tmp_path):
    assert (
        len(problems(lambda: load(tmp_path, BASE + "      nvidia_card: 1\n      llama_dir: x\n")))
        == 2
    )


def test_the_examples_placeholders_do_not_validate():
    found = problems(lambda: inventory.load(CHECKOUT / "inventory/hosts.example.yml"))
    assert [("ansible_host must be" in problem) for problem in found] == [True, True]


def test_secrets_come_from_a_variable_or_a_command(tmp_path, monkeypatch):
    text = (
        BASE
        + "      llama_api_key_env: KEY\n      llama_hf_token_command: [printf, 'tok\\nnote']\n"
    )
    node = load(tmp_path, text).nodes["one"]
    monkeypatch.setenv("KEY", "s3$'x")
    assert (secrets.for_node(node).api_key, secrets.hub_token(node)) == ("s3$'x", "tok")
    monkeypatch.delenv("KEY")
    assert "KEY is empty or not set" in problems(lambda: secrets.for_node(node).api_key)[0]


@pytest.mark.parametrize("ref", ["1.10", "0123456", "1_000", "12e45"])
def test_a_ref_that_looks_like_a_number_is_read_as_written(tmp_path, ref):
    assert load(tmp_path, f"{BASE}      llama_ref: {ref}\n").nodes["one"].settings.llama_ref == ref


def test_a_folder_that_climbs_out_is_refused(tmp_path):
    (problem,) = problems(lambda: load(tmp_path, f"{BASE}      llama_dir: /opt/../..\n"))[:1]
    assert "llama_dir" in problem


def test_a_vast_inventory_is_refused_before_it_has_been_read(tmp_path):
    hosts = "".join(f"    node{number}:\n" for number in range(60_000))
    (problem,) = problems(lambda: load(tmp_path, f"llama_nodes:\n  hosts:\n{hosts}[not: yaml"))
    assert "hosts.yml:10003: this has over 10000 entries" in problem
