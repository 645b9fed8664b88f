"""SSH as operators have it."""

import subprocess

import pytest

from lab import layout
from tests.support import eventually, inv_at_terminal, write

CHECK = ("deploy", "--check")


def configure(operator, text, known=None):
    """Reach the lab through an ssh config alone. Returns the known_hosts file."""
    known_hosts = write(
        operator.folder / "known", layout.KNOWN_HOSTS.read_text() if known is None else known
    )
    aliases = write(
        operator.folder / "aliases",
        f"{text}\nHost my-pve\n HostName 127.0.0.1\n Port 22100\n"
        "Host my-node\n HostName 127.0.0.1\n Port 22104\n"
        f'Host *\n User root\n UserKnownHostsFile "{known_hosts}"\n'
        + ("" if "IdentityFile" in text else f' IdentityFile "{layout.SSH_KEY}"\n'),
    )
    write(operator.folder / "config", f'Include "{aliases}"\n')
    operator.all.clear()
    operator.all["ansible_ssh_common_args"] = "-F ../config"
    operator.inventory["proxmox"]["hosts"]["pve"] = {"ansible_host": "my-pve"}
    operator.node.pop("ansible_port", None)
    operator.node["ansible_host"] = "my-node"
    return known_hosts


def test_included_aliases_and_hashed_known_hosts(deployed, operator):
    subprocess.run(["ssh-keygen", "-Hf", configure(operator, "")], check=True, capture_output=True)
    assert operator(*CHECK, "--json").json["changed"] == 0


@pytest.mark.parametrize(
    "way",
    [
        "ProxyJump my-pve",
        "ProxyJump my-pve,root@my-pve",
        f"ProxyCommand ssh -F '{layout.SSH_CONFIG}' -W %h:%p pve",
    ],
)
def test_through_the_proxmox_host(deployed, operator, way):
    text = f"Host my-node\n HostName 127.0.0.1\n Port 22104\n {way}"
    # From the host, the guest has its own address, and the host has port 22.
    text = text.replace("127.0.0.1", layout.GUEST_ADDRESS).replace(
        "22104", "22\n HostKeyAlias node"
    )
    text = text.replace("root@my-pve", "again") + "\nHost again\n HostName 127.0.0.1\n Port 22"
    known = layout.KNOWN_HOSTS.read_text()
    configure(
        operator,
        text,
        known
        + known.replace("[127.0.0.1]:22104", "node").replace("[127.0.0.1]:22100", "127.0.0.1"),
    )
    assert operator(*CHECK, "--json").json["changed"] == 0


def test_a_node_with_no_sshd(deployed, operator):
    del operator.all["ansible_host"]
    operator.inventory["proxmox"]["hosts"]["pve"]["ansible_host"] = "127.0.0.1"
    deployed.node("systemctl stop ssh")
    try:
        assert operator(*CHECK, "--json").json["changed"] == 0
        assert operator("health", "--json").json["verdict"] == "ok"
    finally:
        deployed.pve("pct exec 1004 -- systemctl start ssh")


def test_a_node_with_no_proxmox_host(deployed, operator):
    del operator.node["lxc_host"], operator.inventory["proxmox"]
    assert operator("deploy", "--json").json["changed"] == 0
    assert operator("validate-reboot", "--json").json["links"][0]["name"] == "driver"


def test_a_key_that_only_the_agent_holds(deployed, operator, tmp_path):
    configure(operator, "IdentityFile /nonexistent")
    assert "accepts none of your keys" in operator(*CHECK, code=5).err
    socket = tmp_path / "agent"
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as agent:
        try:
            eventually(socket.exists)
            subprocess.run(
                ["ssh-add", "-q", layout.SSH_KEY],
                env={"SSH_AUTH_SOCK": socket, "PATH": "/usr/bin"},
                check=True,
            )
            operator(*CHECK, env={"SSH_AUTH_SOCK": str(socket)})
        finally:
            agent.terminate()


def test_a_key_with_a_passphrase(deployed, operator):
    key = write(operator.folder / "key", layout.SSH_KEY.read_text())
    key.chmod(0o600)
    subprocess.run(["ssh-keygen", "-p", "-N", "sesame", "-f", key], check=True, capture_output=True)
    configure(operator, f'IdentityFile "{key}"')
    del operator.node["lxc_host"]
    ran = inv_at_terminal(*CHECK, "--inventory", operator.save(), answers={"Passphrase": "sesame"})
    assert ran.code == 0, ran.out


def test_a_user_with_sudo(deployed, operator):
    deployed.node(
        "useradd -m admin; cp -r /root/.ssh ~admin; chown -R admin ~admin; echo admin:sesame | chpasswd"
    )
    operator.node["ansible_user"] = "admin"
    deployed.node.put("/etc/sudoers.d/admin", "admin ALL=(ALL) NOPASSWD: ALL\n")
    assert operator(*CHECK, "--json").json["changed"] == 0

    deployed.node.put("/etc/sudoers.d/admin", "admin ALL=(ALL) ALL\n")
    assert "password is required" in operator(*CHECK, code=5).err
    for password, code in (("sesame", 0), ("mistyped", 5)):
        ran = inv_at_terminal(
            *CHECK, "--inventory", operator.save(), answers={"sudo password": password}
        )
        assert ran.code == code, ran.out
        assert password not in ran.out


def test_an_unknown_host_key_is_shown_and_asked_about(deployed, operator):
    pve_only = layout.KNOWN_HOSTS.read_text().splitlines()[0]
    known_hosts = configure(operator, "", pve_only)
    fingerprint = deployed.node("ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key").split()[1]
    assert fingerprint in operator("deploy", "--yes", code=5).err

    words = (*CHECK, "--inventory", operator.save())
    assert inv_at_terminal(*words, answers={"Trust it?": "n"}).code == 5
    assert known_hosts.read_text() == pve_only
    assert inv_at_terminal(*words, answers={fingerprint: "y"}).code == 0
    assert known_hosts.read_text() == layout.KNOWN_HOSTS.read_text()


def test_a_changed_or_revoked_host_key_is_refused(deployed, operator):
    pve, node = layout.KNOWN_HOSTS.read_text().splitlines()
    configure(operator, "StrictHostKeyChecking no", f"{pve}\n{pve.replace('22100', '22104')}\n")
    error = operator("deploy", "--yes", code=5).err
    assert "has changed" in error
    assert "ssh-keygen -R '[127.0.0.1]:22104'" in error
    configure(operator, "", f"{pve}\n{node}\n@revoked {node}\n")
    assert "revoked" in operator(*CHECK, code=5).err


def test_a_host_known_by_another_kind_of_key(deployed, operator):
    pve = layout.KNOWN_HOSTS.read_text().splitlines()[0]
    configure(
        operator,
        "",
        f"{pve}\n[127.0.0.1]:22104 {deployed.node('cat /etc/ssh/ssh_host_ecdsa_key.pub')}",
    )
    assert operator(*CHECK, "--json").json["ok"]
