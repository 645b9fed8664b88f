"""The tasks that set a node up: `init`, `adopt` and `provision`."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from llamaops.agent.errors import Failure, Problem, refusal
from llamaops.cli import flags
from llamaops.cli.fleet import Fleet, open_inventory
from llamaops.cli.output.adoption import print_adopted, write_files
from llamaops.cli.output.changes import print_provisioned, print_whole_plan
from llamaops.cli.output.terminal import Result, Terminal
from llamaops.config import scaffold
from llamaops.config.files import shown, typed
from llamaops.config.inventory import Host
from llamaops.operations import adopt as adoption
from llamaops.operations.init import (
    Answers,
    files,
    test_connection,
    trial,
    with_facts,
)
from llamaops.operations.provision import Provision
from llamaops.operations.run import Run


def init(terminal: Terminal, dir: str, vmid: int | None, connect: bool, **given: Any) -> Result:
    root, answers = typed(dir), Answers(vmid=vmid, **given)
    if not answers.proxmox and not answers.address:
        answers = _ask(terminal, answers)
    new, next_step = files(root, answers), "provision --reboot"
    try:
        if connect and not (root / "inventory/hosts.yml").exists():
            with closing(Run(trial(root, answers), terminal)) as run:
                new = files(root, answers := with_facts(run, answers))
    except Failure as failure:
        hint = (
            f"Delete {shown(root / 'inventory/hosts.yml')} and run init again, or edit that file."
        )
        unsized = Problem("", "the host was not seen, so nothing was sized for it", hint)
        raise Failure(failure.code, *failure.problems, unsized) from None
    finally:  # a host that does not answer costs none of the answers
        fields = write_files(terminal, new)
    if str(key := scaffold.key_file(root / "inventory", answers.node)) in fields["written"]:
        terminal.line(f"Clients need the API key in {shown(key)}. Git ignores it, so keep a copy.")
    if connect:
        with closing(Run(open_inventory(terminal, str(root / "inventory")), terminal)) as run:
            next_step = test_connection(run)
    terminal.line(f"The settings are yours to edit, in {shown(root / 'inventory/hosts.yml')}.")
    terminal.line(
        f"Next, in {root}: run `inv {next_step}`, or `inv adopt` if a server already runs."
    )
    return Result(fields)


def adopt(fleet: Fleet, dir: str, vmid: int | None, container: str | None, **given: Any) -> Result:
    terminal, answers = (
        fleet.terminal,
        Answers(vmid=vmid, **given),
    )
    if answers.proxmox or answers.address:
        search = bool(answers.proxmox) and vmid is None
        node, found = adoption.read_new(terminal, typed(dir), answers, container, search=search)
        return print_adopted(terminal, node, found)
    if (dir, vmid, answers) != (".", None, Answers("", "")):
        cause = "--dir, --vmid, --name, --user and --ssh-args are for a new inventory"
        raise refusal("adopt", cause, "Add --proxmox or --address, or leave them out.")
    return fleet.roll(
        lambda run, node: print_adopted(terminal, node, adoption.read(run, node, container))
    )


def provision(
    fleet: Fleet, check: bool, diff: bool, reboot: bool, upgrade_driver: bool = False
) -> Result:
    def action(run: Run, node: Host) -> Result:
        job = Provision(run, node, may_reboot=reboot, upgrade_driver=upgrade_driver)
        show_plan = partial(print_whole_plan, fleet.terminal, node)
        done = job.preview() if check or diff else job.apply(show_plan)
        return print_provisioned(fleet.terminal, node, done, check=check or diff, with_diff=diff)

    return fleet.each(action) if check or diff else fleet.roll(action)


def _ask(terminal: Terminal, given: Answers) -> Answers:
    proxmox = terminal.ask(
        "The Proxmox host's address or ssh alias (leave empty for a plain machine)"
    )
    vmid = "" if given.vmid is None else str(given.vmid)
    if proxmox:
        vmid = terminal.ask("The container's ID (leave empty for a free one)", vmid)
    optional = " (leave empty to use `pct exec`)" if proxmox else ""
    return replace(
        given,
        proxmox=proxmox,
        vmid=flags.whole()("--vmid", vmid) if vmid else None,
        address=terminal.ask(f"The node's address or ssh alias{optional}"),
        profile=given.profile or terminal.ask("The first profile (leave empty for one that fits)"),
    )
