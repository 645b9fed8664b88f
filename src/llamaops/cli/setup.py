"""Tasks that set a node up: init, adopt and provision."""

from __future__ import annotations

from typing import TYPE_CHECKING

from llamaops.cli.command import FORKS, command

if TYPE_CHECKING:
    from llamaops.cli.terminal import Result, Terminal
    from llamaops.config.inventory import Host
    from llamaops.operations.run import Run

FOLDER_HELP = {
    "dir": "The folder to make. Default: this one.",
    "proxmox": "The Proxmox host's address or ssh alias. Leave it out for a plain machine.",
    "address": "The node's own. Leave it out to go through `pct exec`.",
    "name": "The node's name. Default: lxc and its ID, or llama on a plain machine.",
    "user": "The SSH user. Default: root.",
    "ssh_args": "More options for ssh, as in --ssh-args='-F FILE'.",
}


@command(
    writes=True,
    repeatable=(),
    optional=(),
    **FOLDER_HELP,
    vmid="The container's ID. Default: 1004.",
    profile="The first profile, which is copied for you to edit. Default: qwen3.6-mtp.",
    api_key="Make an API key, in a file that git ignores.",
    connect="Test the connection. Default: yes.",
)
def init(
    terminal: Terminal,
    dir: str = ".",
    proxmox: str = "",
    address: str = "",
    vmid: str = "",
    name: str = "",
    user: str = "root",
    ssh_args: str = "",
    profile: str = "",
    api_key: bool = False,
    connect: bool = True,
    json: bool = False,
) -> Result:
    """Make an operator's folder, by prompts or by flags. It overwrites nothing."""
    from contextlib import closing

    from llamaops.cli.flags import whole_number
    from llamaops.cli.fleet import open_inventory
    from llamaops.cli.onboarding import write_new
    from llamaops.cli.terminal import Result
    from llamaops.config.files import typed
    from llamaops.operations import init
    from llamaops.operations.run import Run

    if not proxmox and not address:
        proxmox = terminal.ask("The Proxmox host's address or ssh alias (none for a plain machine)")
        vmid = vmid or (proxmox and terminal.ask("The container's ID", "1004"))
        address = terminal.ask(
            "The node's address or ssh alias" + " (none to use `pct exec`)" * bool(proxmox)
        )
        profile = profile or terminal.ask("The first profile", "qwen3.6-mtp")
        api_key = api_key or terminal.trust(
            "Make an API key? Without one, anyone on the network can use the server"
        )
    number, root = whole_number("--vmid", vmid or "1004"), typed(dir)
    answers = init.Answers(
        proxmox, address, number, name, user, ssh_args, profile or "qwen3.6-mtp", api_key
    )
    fields, next_step = write_new(terminal, init.files(root, answers)), "provision --check"
    if api_key and str(root / "inventory/hosts.yml") in fields["kept"]:
        terminal.line(
            "No API key was made, since hosts.yml exists. Set llama_api_key_command in it."
        )
    if connect:
        with closing(Run(open_inventory(terminal, str(root / "inventory")), terminal)) as run:
            next_step = init.test_connection(run)
    terminal.line(
        f"Next, in {root}: `inv {next_step}`; or `inv adopt`, if you have built a stack by hand."
    )
    return Result(fields)


@command(
    writes=True,
    repeatable=(),
    optional=(),
    **FOLDER_HELP
    | {"proxmox": "With no inventory yet: the Proxmox host, on which the container is found."},
    vmid="The container's ID, if several run llama-server.",
    container="The Docker container, if several do.",
)
def adopt(
    terminal: Terminal,
    host: str | None = None,
    dir: str = ".",
    proxmox: str = "",
    address: str = "",
    vmid: str = "",
    name: str = "",
    user: str = "root",
    ssh_args: str = "",
    container: str | None = None,
    inventory: str | None = None,
    json: bool = False,
) -> Result:
    """Read a hand-built setup, and write its inventory and profiles. The hosts are only read."""
    from llamaops.agent.errors import refusal
    from llamaops.cli import onboarding
    from llamaops.cli.flags import whole_number
    from llamaops.cli.fleet import Fleet
    from llamaops.operations import adopt, init

    if proxmox or address:
        answers = init.Answers(
            proxmox, address, whole_number("--vmid", vmid or "1004"), name, user, ssh_args
        )
        return onboarding.adopt_anew(
            terminal, dir, answers, container, search=bool(proxmox and not vmid)
        )

    if (dir, vmid, name, user, ssh_args) != (".", "", "", "root", ""):
        cause = "--dir, --vmid, --name, --user and --ssh-args are for a new inventory"
        raise refusal("adopt", cause, "Add --proxmox or --address, or leave them out.")

    def action(run: Run, node: Host) -> Result:
        return onboarding.tell_adopted(terminal, node, adopt.read(run, node, container), [])

    return Fleet(terminal, inventory, host).roll(action)


@command(
    check="Say what would change, as far as that can be seen yet, and write nothing.",
    diff="The same, with each difference.",
    reboot="Reboot the host if that is needed, with consent, and carry on.",
)
def provision(
    terminal: Terminal,
    host: str | None = None,
    check: bool = False,
    diff: bool = False,
    reboot: bool = False,
    yes: bool = False,
    forks: str = FORKS,
    inventory: str | None = None,
    json: bool = False,
) -> Result:
    """Install the host's driver, make the container, and give it NVIDIA's libraries and Docker."""
    from llamaops.cli.deployment import tell_provisioned
    from llamaops.cli.fleet import Fleet
    from llamaops.operations.provision import Provision

    def action(run: Run, node: Host) -> Result:
        job = Provision(run, node, may_reboot=reboot)
        done = job.preview() if check or diff else job.apply()
        return tell_provisioned(terminal, node, done, check=check or diff, with_diff=diff)

    fleet = Fleet(terminal, inventory, host)
    return fleet.each(action, forks) if check or diff else fleet.roll(action)
