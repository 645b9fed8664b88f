"""Inventories as people save them, their limits, and Ansible's reading of them."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from llamaops.config import inventory, profiles
from llamaops.config.files import Folder
from llamaops.config.groups import Groups
from tests.support import write
from tests.unit.test_inventory import BASE, load, problems

CLEAN = BASE + "      llama_probe: exact-ok\n      watchdog_observe_only: true\n"
FORMS = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "Notepad's UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-be"),
    "quotes": CLEAN.replace("1004", '"1004"')
    .replace("true", "'true'")
    .replace("lxc_host", '"lxc_host"')
    .encode(),
    "upper case": CLEAN.upper().replace("ONE", "one").replace("PVE:", "pve:").encode(),
    "what only PyYAML reads": (CLEAN + '      mine: {a:, b: "\\ud83d\\ude00"}\n').encode(),
    "JSON": json.dumps(yaml.safe_load(CLEAN), indent="\t").encode(),
    "anchors": (
        "---\nall: {vars: {mine: &id {lxc_vmid: 1004}}}\n"
        + CLEAN.replace("lxc_vmid: 1004", "<<: *id")
    ).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_result(tmp_path, form):
    path = write(tmp_path / "my l\u00e4b/hosts.yml", "")
    path.write_bytes(FORMS[form])
    found, clean = inventory.load(path), load(tmp_path, CLEAN)
    assert found.select("ONE")[0].settings == clean.nodes["one"].settings
    assert found.proxmox["pve"].settings == clean.proxmox["pve"].settings


def test_a_profile_is_found_in_any_case_and_accent(tmp_path):
    write(tmp_path / "profiles/Cafe\u0301.ENV", "export model='a/b'\r")
    assert profiles.named(Folder(tmp_path), "caf\u00e9.env").values["MODEL"] == "a/b"
    assert "Cafe\u0301" in profiles.every(Folder(tmp_path))


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 99))


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        pytest.param(
            CLEAN + "      llama_profile: \u201cbig\u201d\n", 11, "typographic", id="quoted value"
        ),
        pytest.param(
            CLEAN + "      \u2018llama_dir\u2019: /a\n", 11, "typographic", id="quoted key"
        ),
        pytest.param(CLEAN + "\u00a0\u00a0llama_dir: /a\n", 11, "no-break spaces", id="no-break"),
        pytest.param(CLEAN + "      LXC_VMID: 1005\n", 11, "lxc_vmid is written twice", id="twice"),
        pytest.param(CLEAN + "      x: \x1b\n", 11, "control character", id="control"),
        pytest.param(CLEAN + '      llama_dir: "/a\\nb"\n', 11, "absolute path", id="newline"),
        pytest.param(BOMB, 17, "over 500000 values", id="aliases"),
        pytest.param("a: &a [*a]", 1, "over 500000 values", id="an alias of itself"),
        pytest.param("a: " + "[" * 200, 1, "nested over 64 deep", id="nesting"),
        pytest.param(CHAIN, 63, "nested over 64 deep", id="nesting by aliases"),
        pytest.param(
            CLEAN + "".join(f"    n{n}:\n" for n in range(2000)),
            2009,
            "over 2000 hosts",
            id="hosts",
        ),
    ],
)
def test_what_is_ambiguous_or_too_much_is_refused_with_its_line(tmp_path, text, line, said):
    (problem,) = problems(lambda: load(tmp_path, text))
    assert f"hosts.yml:{line}: " in problem
    assert said in problem


@pytest.mark.parametrize(
    "text", ["<<: {[1]: 2}", "x: !!map [a]", "x: !!int y", f"x: {'1:' * 400}1.5"]
)
def test_an_impossible_value_is_refused(tmp_path, text):
    assert "not valid YAML" in problems(lambda: load(tmp_path, text))[0]


def test_a_group_in_another_case_keeps_its_variables(tmp_path):
    write(tmp_path / "group_vars/llama_nodes.yml", "llama_log_files: 7")
    found = load(tmp_path, CLEAN.replace("llama_nodes", "LLAMA_NODES"))
    assert found.nodes["one"].settings.llama_log_files == 7


def test_a_file_that_is_too_large_is_refused(tmp_path):
    assert "larger than 5120 KiB" in problems(lambda: load(tmp_path, "#" * (5 * 2**20 + 1)))[0]
    profile = write(tmp_path / "a.env", "#" * (64 * 1024 + 1))
    assert "larger than 64 KiB" in problems(lambda: profiles.read(profile))[0]


def random_groups(chance, tag, folder):
    """Groups that contain each other, with the same few variables set at every level."""

    def variables():
        values = [
            chance.random(),
            "text",
            "010",
            True,
            None,
            [1, 2],
            {f"k{chance.randint(0, 2)}": 1},
        ]
        return {name: chance.choice(values) for name in chance.sample("abc", chance.randint(1, 2))}

    names, hosts = (
        [f"{letter}{tag}" for letter in chance.sample("pqrst", 5)],
        [f"x{tag}", f"y{tag}"],
    )
    groups = {}
    for place, name in enumerate(names):
        priority = (
            {"ansible_group_priority": chance.randint(-1, 3)} if chance.random() < 0.3 else {}
        )
        groups[name] = {
            "vars": variables() | priority,
            "hosts": {
                it: chance.choice([None, None, variables()])
                for it in hosts
                if chance.random() < 0.6
            },
            "children": {child: None for child in names[place + 1 :] if chance.random() < 0.3},
        }
    for kind, owners in (("group_vars", names), ("host_vars", hosts)):
        for owner in (it for it in owners if chance.random() < 0.3):
            for ending in chance.choice(
                [[""], [".yml"], [".yaml", ".json"], ["/b.yml", "/a.yaml"]]
            ):
                write(folder / kind / f"{owner}{ending}", json.dumps(variables()))
    return groups


@pytest.mark.full
def test_variables_are_those_that_ansible_reads(tmp_path):
    chance, document = random.Random(7), {"all": {"vars": {"a": "all", "b": "all"}}}
    for tag in range(100):
        document |= random_groups(chance, tag, tmp_path)
    write(tmp_path / "group_vars/all.yml", "b: yes\nc: 0x10\nd: 1_000\ne: '1:30'\n")
    path = write(tmp_path / "hosts.yml", yaml.safe_dump(document, sort_keys=False))
    assert_read_as_ansible_does(path, Groups(path, lambda _: False), at_least=190)


def assert_read_as_ansible_does(path, groups, at_least):
    listed = subprocess.run(
        [Path(sys.executable).with_name("ansible-inventory"), "--inventory", path, "--list"],
        env={"HOME": str(path.parent), "LANG": "C.UTF-8"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
    )
    ours = {host: dict(groups.variables(host)) for host in groups.members("all")}
    for variables in ours.values():
        variables.pop("ansible_group_priority", None)
    assert len(ours) > at_least
    assert ours == json.loads(listed.stdout)["_meta"]["hostvars"]
