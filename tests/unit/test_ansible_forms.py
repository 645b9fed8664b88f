"""The inventories that people already have: INI, folders, ranges, references and other roles' keys."""

import json
import random

import pytest
import yaml

from llamaops.config import inventory
from llamaops.config.groups import Groups
from llamaops.config.location import locate
from llamaops.config.references import Resolver
from tests.support import SAMPLES, inv, write
from tests.unit.test_files import assert_read_as_ansible_does, random_groups
from tests.unit.test_inventory import BASE, load, problems

HERE = ("127.0.0.1", None, 9)


@pytest.mark.parametrize(
    ("name", "logins"),
    [
        ("host-range.yml", {"127.0.0.1": (None,) * 3, "127.0.0.2": (None,) * 3}),
        ("own-nvidia-key.yml", {"n1": HERE}),
        ("plain.ini", {"n1": HERE}),
        ("ssh-user.yml", {"n1": ("127.0.0.1", "root", 9)}),
        ("templated.yml", {"n1": ("127.0.0.1", "ops", 9)}),
        ("unused-proxmox-group.yml", {"n1": HERE}),
    ],
)
def test_each_sample(name, logins):
    nodes = inventory.load(SAMPLES / "inventories" / name).nodes.values()
    found = {it.name: it.settings for it in nodes}
    assert logins == {
        name: (it.ansible_host, it.ansible_user, it.ansible_port) for name, it in found.items()
    }


def as_ini(groups):
    def pairs(variables):
        return [(key, repr(value)) for key, value in (variables or {}).items()]

    lines = []
    for name, group in groups.items():
        lines.append(f"[{name}]  # hosts")
        for host, variables in group["hosts"].items():
            lines.append(" ".join([host, *(f"{k}={json.dumps(v)}" for k, v in pairs(variables))]))
        lines += [f"[{name}:vars]", "; a note", *(f"{k} = {v}" for k, v in pairs(group["vars"]))]
        lines += [f"[{name}:children]", *group["children"]]
    return "\n".join(lines)


@pytest.mark.full
def test_a_folder_of_ini_and_yaml_files_with_ranges_is_read_as_ansible_reads_it(tmp_path):
    chance, folder = random.Random(11), tmp_path / "inventory"
    for tag in range(60):
        groups = random_groups(chance, tag, folder)
        pattern = chance.choice(["[1:3]", "[08:11]", "[a:e:2]", "[0:1].[x:y]", "[1:2]:2222", ":22"])
        chance.choice(list(groups.values()))["hosts"][f"range{tag}-n{pattern}"] = {"a": tag}
        text = as_ini(groups) if tag % 2 else yaml.safe_dump(groups, sort_keys=False)
        write(folder / (f"{tag}" if tag % 2 else f"more/{tag}.yml"), text)
    words = "a=yes b=1.10 c='x y' d=[1,2] e=010 f=True g=\"'5'\" # h=1"
    write(folder / "words", f"alone {words}\n[all:vars]\nz=a b # c\n[late]\nx1 b=late\n")
    write(folder / "notes.md", "not an inventory")
    assert_read_as_ansible_does(folder, Groups(folder, lambda _: False), at_least=250)


def test_a_folder_with_hosts_yml_leaves_out_other_inventories(tmp_path):
    write(tmp_path / "hosts.yml", BASE)
    write(tmp_path / "staging.yml", BASE.replace("one", "other"))
    write(tmp_path / "requirements.yml", "- a role")
    write(tmp_path / "users.ini", "[all:vars]\nansible_user=ops")
    (node,) = inventory.load(locate(str(tmp_path)).path).nodes.values()
    assert (node.name, node.settings.ansible_user, node.folder.inventory) == (
        "one",
        "ops",
        tmp_path,
    )


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("n1 ansible_port = 9", "not key=value"),
        ("n1 ansible_user='ops", "quote is not closed"),
        ("ansible_user=ops", "in place of a host"),
        ("[llama_nodes:var]", "Did you mean vars?"),
        ("[llama nodes]", "not a section header"),
        ("n[01:100]", "not a range"),
        ("n[1:999999999]", "over 2000 hosts"),
        ("n1 lxc_vmid=7", "lxc_vmid must be greater"),
    ],
)
def test_a_mistake_in_ini_is_named_with_its_line(tmp_path, line, said):
    path = write(tmp_path / "hosts", f"[llama_nodes]\n{line}\n")
    (problem,) = problems(lambda: inventory.load(path))
    assert "hosts:2: " in problem
    assert said in problem


def test_references_keep_their_type_and_other_braces_stay_text(tmp_path):
    lines = """
      ids: {gpu: [1005]}
      base: "/srv/{{ inventory_hostname }}"
      lxc_vmid: "{{ ids.gpu[0] }}"
      llama_dir: "{{ base }}/llama"
      llama_models_dir: !unsafe "/{{ base }}"
      watchdog_alert_command: [docker, ps, "{{json .Names}}", "{{ base }}"]
      ansible_ssh_common_args: -J a
      ansible_ssh_extra_args: -4
      ansible_private_key_file: my-key
      ansible_python_interpreter: auto_silent
      unused: "{{ lookup('env', 'X') }}"
      ansible_become_pass: !vault abc
    """
    given = load(tmp_path, BASE.replace("      lxc_vmid: 1004\n", lines)).nodes["one"].settings
    assert (given.lxc_vmid, given.llama_dir) == (1005, "/srv/one/llama")
    assert given.llama_models_dir == "/{{ base }}"
    assert given.watchdog_alert_command == ("docker", "ps", "{{json .Names}}", "/srv/one")
    assert given.ansible_ssh_common_args == ("-J", "a", "-4")
    assert (given.ansible_ssh_private_key_file, given.ansible_python_interpreter) == (
        "my-key",
        "python3",
    )


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("watchdog_webhook_url: !vault s3cret", "use watchdog_webhook_url_env"),
        ("ansible_user: '{{ hidden }}'\n      hidden: !vault s3cret", "Ansible Vault"),
        ("ansible_user: \"{{ lookup('env', 'USER') }}\"", "lookup"),
        ("ansible_ssh_user: '{{ admin }}'", "admin, which is not defined"),
        ("ansible_user: '{{ lxc_host | upper }}'", "filter"),
        ("ansible_user: '{{ ansible_user }}'", "refers to itself"),
        ("lxc_core: 4", "Did you mean lxc_cores?"),
        ("watchdog_intreval: 4", "Did you mean watchdog_interval?"),
    ],
)
def test_a_value_that_cannot_be_used_is_refused_with_the_way_out(tmp_path, line, said):
    (problem,) = problems(lambda: load(tmp_path, f"{BASE}      {line}\n"))
    assert "hosts.yml:9: " in problem
    assert said in problem
    assert "s3cret" not in problem


def test_other_roles_keys_stop_only_the_task_that_reads_them(tmp_path):
    theirs = "lxc_id: 1, lxc_memory: 1, watchdog_device: a, nvidia_driver_version: latest"
    node = load(tmp_path, f"{BASE}all: {{vars: {{{theirs}}}}}\n").nodes["one"]
    assert [it.cause.split()[0] for it in node.provision_problems] == ["nvidia_driver_version"]


def test_only_the_hosts_in_use_are_checked(tmp_path):
    text = BASE.replace("    pve:", "    spare: {ansible_host: !vault x}\n    pve:")
    path = write(tmp_path / "hosts.yml", f"{text}    plain: {{llama_dir: x}}\n")
    assert [*inventory.load(path, "one").nodes] == ["one"]
    assert len(problems(lambda: inventory.load(path, "all"))) == 1
    write(path, f"{text}    neighbour: {{lxc_host: pve, lxc_vmid: 7}}\n")
    assert "lxc_vmid" in problems(lambda: inventory.load(path, "one"))[0]


def test_a_comment_that_ansible_would_keep_in_our_value_is_refused(tmp_path):
    text = "[llama_nodes]\nn1\n[all:vars]\ntheirs=a # b\nlxc_vmid=100 # c\nllama_dir=/opt/ai  # d\n"
    (problem,) = problems(lambda: inventory.load(write(tmp_path / "hosts.ini", text)))
    assert "hosts.ini:6: llama_dir has a comment" in problem


@pytest.mark.parametrize(("known", "user"), [({}, "ops"), ({"secret_login": "me"}, "me")])
def test_a_default_filter_is_used_for_a_variable_that_is_not_set(known, user):
    text = "{{ secret_login | default('ops') }}"
    assert Resolver(known, is_command=False).resolve(text) == user


def test_a_default_filter_does_not_stand_in_for_what_a_vault_may_hold(tmp_path):
    write(tmp_path / "group_vars/all/vault.yml", "$ANSIBLE_VAULT;1.1;AES256\n00\n")
    node = "{ansible_host: 127.0.0.1, llama_models_dir: \"{{ mine | default('/wrong') }}\"}"
    hosts = write(tmp_path / "hosts.yml", f"llama_nodes: {{hosts: {{node: {node}}}}}\n")
    ran = inv("render", "--out", tmp_path / "out", "--inventory", hosts, code=2)
    assert "may be in a vault" in ran.err
