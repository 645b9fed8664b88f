"""Checks on the machine that has the card: the card, its kernel module and its device files."""

import re
from pathlib import Path

from ...check import DEPLOY, PROVISION, Check, CheckContext, CheckResult, device_files, unit
from ...system.commands import ANY_STATUS, run
from ..base import FIXES, Card
from ..device import major_of
from ..pci import VFIO_DRIVER
from . import cards, devices, driver, smi

_SUITABLE = "Set nvidia_driver_version to a driver that supports the card, and run provision."


def _card(context: CheckContext) -> CheckResult:
    found = context.once(driver.facts)
    if not found.cards:
        if held := driver.pci_cards():
            fix = (
                "Remove its hostpci line from the VM, and any setting that gives it to "
                f"{VFIO_DRIVER} at boot. Then reboot."
            )
            return CheckResult(
                f"{held[0]} is reserved for a virtual machine", fix, "gpu-lost", where="host"
            )
        fix = "Power the host off, and check the card's slot and power cable."
        return CheckResult("there is no NVIDIA card on the PCI bus", fix, "gpu-lost", where="host")
    suits = found.installed and not cards.incompatibility(found.cards, found.installed)
    card = smi.read_card(context.devices) if found.loaded and suits else Card()
    card = card or Card(fault="nvidia-smi hangs: the GPU may be lost", fault_kind="hardware")
    if card.fault and card.fault_kind == "hardware":
        errors = re.findall(r"NVRM: (Xid .*)", run("dmesg", accept=ANY_STATUS).out)
        fix = FIXES[card.fault_kind]
        return CheckResult("; ".join([card.fault, *errors[-1:]]), fix, "gpu-lost", where="host")
    return CheckResult(", ".join(map(str, found.cards)))


def _card_warning(context: CheckContext) -> CheckResult:
    if (card := smi.read_card(context.devices)) and card.warning:
        fix = "The card works. If it begins to fail, show this to its vendor."
        return CheckResult(f"nvidia-smi says: {card.warning}", fix, severity="advice", where="host")
    return CheckResult("nvidia-smi shows no warning")


def _modules(context: CheckContext) -> CheckResult:
    found = context.once(driver.facts)
    if found.holder and not found.loaded:
        fix = "Run provision, which blacklists it, and reboot the host."
        return CheckResult(f"{found.holder} is loaded, and holds the card", fix, "gpu-lost")
    if found.installed and (why := cards.incompatibility(found.cards, found.installed)):
        return CheckResult(why, _SUITABLE, "gpu-lost")
    if not found.loaded and not found.installed:
        if not found.libraries:
            return CheckResult("no NVIDIA driver is installed", PROVISION, "gpu-lost")
        fix = _build_for(found.kernel, found)
        return CheckResult(
            f"kernel {found.kernel} has no NVIDIA module", fix, "gpu-lost", where="host"
        )
    for module in ("nvidia", "nvidia_uvm"):
        if not Path("/sys/module", module).is_dir():
            fix = "Run deploy. If it does not load, read `dmesg` on the host: Secure Boot can refuse it."
            return CheckResult(f"{module} is not loaded", fix, "gpu-lost")
    return CheckResult(f"nvidia {found.loaded}, nvidia_uvm")


def _next_kernel(context: CheckContext) -> CheckResult:
    found, kernel = context.once(driver.facts), driver.next_kernel()
    module = driver.module_for(kernel)
    if not module and found.loaded:
        pin = (
            f" Or keep this one: `proxmox-boot-tool kernel pin {found.kernel}`."
            if found.is_proxmox
            else ""
        )
        detail = f"kernel {kernel} will boot next, and has no NVIDIA module"
        return CheckResult(detail, _build_for(kernel, found) + pin, severity="reboot", where="host")
    if module and found.loaded and (why := cards.incompatibility(found.cards, module)):
        return CheckResult(f"at the next boot, {why}", _SUITABLE, severity="reboot")
    return CheckResult(f"kernel {kernel} boots next. Its NVIDIA module: {module or 'none, as now'}")


def _dkms(context: CheckContext) -> CheckResult:
    version = context.once(driver.facts).libraries or ""
    if version and driver.is_in_dkms(version) is False:
        detail = f"DKMS does not know driver {version}, so a new kernel would get no module"
        fix = f"Run `dkms install nvidia/{version}`."
        return CheckResult(detail, fix, severity="advice", where="host")
    return CheckResult("it has the driver, or is not installed")


def _host_libraries(_: CheckContext) -> CheckResult:
    loaded, libraries = smi.module_version(), smi.library_version()
    if loaded == libraries:
        return CheckResult(f"version {loaded}")
    detail = f"module {loaded} is loaded, but the host's own libraries are {libraries or 'missing'}"
    return CheckResult(
        detail, "Run provision: it says whether a reboot is needed.", severity="advice"
    )


def _build_for(kernel: str, found: driver.DriverFacts) -> str:
    """`dkms autoinstall` succeeds, and does nothing, for a driver that is not registered."""
    version = found.libraries or ""
    if needed := cards.needed_for(kernel, version):
        return (
            f"Set nvidia_driver_version to {needed} or later, and run provision --upgrade-driver."
        )
    verb = f"install nvidia/{version}" if driver.is_in_dkms(version) is False else "autoinstall"
    return (
        f"Run `apt install {found.headers_for(kernel)} && dkms {verb} -k {kernel}`. "
        "If that does not build, set a later nvidia_driver_version, and run provision --upgrade-driver."
    )


def _host_device_files(context: CheckContext) -> CheckResult:
    major = major_of(devices.UVM_DRIVER)
    return device_files({path: devices.device(path, major).state() for path in context.devices})


def _readiness(_: CheckContext) -> CheckResult:
    return unit("nvidia-modprobe-ensure.service", DEPLOY)


CHECKS = (
    Check("card", "card", _card),
    Check("card warnings", "card", _card_warning, "extra"),
    Check("kernel modules", "module", _modules),
    Check("next kernel", "module", _next_kernel, "extra", predicts_reboot=True),
    Check("DKMS", "module", _dkms, "extra"),
    Check("host libraries", "module", _host_libraries, "extra"),
    Check("readiness unit", "host nodes", _readiness, predicts_reboot=True),
    Check("host device nodes", "host nodes", _host_device_files),
)
