"""From a wheel and a bare Proxmox host to a server that survives a reboot."""

import re
import sys

from lab import control, layout, mirror
from tests.e2e.harness import BOOT_ID, CONFIG
from tests.e2e.manual import Stranger, commands, repository, run
from tests.support import write

COMPLETING = (
    "source <(llamaops --print-completion-script bash); COMP_WORDS=(llamaops swi); "
    "_complete_llamaops llamaops swi; echo $COMPREPLY"
)
CURL_ON_THE_HOST = '#!/bin/bash\nexec ssh my-proxmox pct exec 1004 -- curl --silent "${@@Q}"\n'
CUT_WHILE_UNPACKING = {
    "python3.13-minimal": "rm /usr/bin/python3.13",
    "docker-buildx": "dpkg --remove docker-compose",
}


def test_the_page_holds_though_the_power_is_cut_in_the_middle_of_a_package(lab, tmp_path):
    control.reset(bare=True)
    home = tmp_path / "my h\u00f6me"
    source = repository(tmp_path / "source")
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", home, cwd=source)
    stranger = Stranger(home, next(home.glob("*.whl")))
    init, cd, preview, provision, deploy, validate = commands("new-host.md", "Serve a model")

    untouched, first_boot = lab.pve.snapshot(), lab.pve(BOOT_ID)
    stranger.type(init)
    stranger.type(cd)
    stranger.use_the_lab(lab.inv)
    assert "install the NVIDIA driver" in stranger.type(preview)
    assert lab.pve.snapshot() == untouched

    with stranger.start(*provision.split(), "--yes") as cut_short:
        while lab.pve(BOOT_ID, check=False) in ("", first_boot):
            assert cut_short.poll() is None
            lab.pve("sleep 1", check=False)
        lab.pve.wait_until("pgrep -f '^/usr/bin/dpkg .*--unpack'")  # the host sees the guest's too
        cut_short.kill()
        lab.pve("pct stop 1004")
    stranger.type(provision)
    config = lab.pve(f"cat {CONFIG}")
    for line in ("unprivileged: 1", "onboot: 1", "startup: order=5,up=20", "dev2: /dev/nvidia-uvm"):
        assert line in config
    assert lab.pve("systemctl is-active nvidia-persistenced") == "active\n"

    for package, undo_what_follows in CUT_WHILE_UNPACKING.items():  # wherever the cut above fell
        status = f"/^Package: {package}$/,/^$/s/^Status: .*/Status: install reinstreq unpacked/"
        lab.pve(f"pct exec 1004 -- {undo_what_follows}")
        lab.pve(f"pct exec 1004 -- sed -i '{status}' /var/lib/dpkg/status")
        stranger.type(provision)
        assert lab.pve("pct exec 1004 -- dpkg --audit") == ""

    deployed = stranger.type(deploy)
    assert "answers on the GPU" in deployed
    notes = re.findall(r" note +([^:\n]*)", deployed)
    beyond_the_lookup_model = ("json", "long-answer")
    assert notes == [f"it does not pass the check {name}" for name in beyond_the_lookup_model]
    # Only the lab's own hosts reach the node's address, so a curl of that name runs on one.
    write(home / "venv/bin/curl", CURL_ON_THE_HOST).chmod(0o755)
    request = next(line for line in deployed.splitlines() if line.lstrip().startswith("curl "))
    assert '"choices"' in stranger.type(request.strip())
    add, switch = commands("new-host.md", "Serve another model")
    assert "switch-profile" in stranger.type(add.replace(add.split()[-1], layout.CHAT_MODEL))
    second = stranger.type(switch.replace(switch.split()[-1], "smollm2-135m-instruct-q8_0"))
    assert "smollm2-135m-instruct-q8_0 answers on the GPU" in second
    stranger.type("inv rollback")
    assert "checks passed, and the server is ok" in stranger.type(validate)
    for task in ("provision", "deploy"):
        assert "0 changed" in stranger.type(f"llamaops {task}")
    assert run("bash", "-c", COMPLETING, env=stranger.env) == "switch-profile\n"

    lab.inv.node["ansible_host"] = None  # the new guest has another host key
    kernel = mirror.later_kernel()
    lab.pve.put("/etc/kernel/proxmox-boot-pin", f"{kernel}\n")
    (finding,) = lab.inv.json("doctor", "--before-reboot", code=1)["findings"]
    command = re.search("`(apt .*?)`", finding["fix"])[1]
    lab.pve(
        f"{command.replace('install', 'install --yes --no-install-recommends', 1)} && depmod {kernel}"
    )
    assert lab.inv.json("doctor", "--before-reboot")["findings"] == []
