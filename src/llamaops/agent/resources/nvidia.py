"""NVIDIA's driver, from its own installer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..errors import Exit, Failure, Problem, refusal
from ..gpu.nvidia import driver, smi
from ..progress import report
from ..system.commands import ANY_STATUS, run, run_with_progress
from ..system.files import write_text
from ..system.folders import temporary_folder
from ..system.host import kernel_release
from .base import Resource, State

MODULE_TYPE_FLAG_SINCE = 555  # the first branch whose installer has --kernel-module-type


@dataclass(frozen=True)
class Driver(Resource):
    """The driver, or with no `module` only its libraries. A guest uses its host's kernel module."""

    kind = "driver"
    version: str
    url: str  # of the folder that holds a folder for each version
    module: Literal["", "proprietary", "open"] = ""

    @property
    def label(self) -> str:
        return "NVIDIA driver" if self.module else "NVIDIA libraries"

    def expected(self) -> State:
        module = {"module": f"{self.version} ({self.module})"} if self.module else {}
        return {"libraries": self.version, "nvidia-smi": "present", "installer": "done", **module}

    def actual(self) -> State:
        state = {"libraries": smi.library_version() or ""}
        state["nvidia-smi"] = "present" if Path("/usr/bin/nvidia-smi").exists() else ""
        state["installer"] = "cut short" if driver.UNFINISHED.exists() else "done"
        if self.module:
            state["module"] = str(driver.module_for(kernel_release()) or "")
        if state != self.expected() and driver.is_packaged():
            hint = (
                f"Install {self.version} with apt, or purge its NVIDIA packages and run this again."
            )
            raise refusal(
                self.label, "came from apt, and must not be mixed with NVIDIA's installer", hint
            )
        if state != self.expected() and self.module and (users := driver.users()):
            hint = "Stop these processes, or the guests that they run in. The installer fails otherwise."
            raise refusal(self.label, "cannot be replaced while its module is in use", hint, users)
        return state

    def disruption(self, actual: State) -> str | None:
        return f"install the {self.label} {self.version}"

    def fix(self, actual: State) -> None:
        name = f"NVIDIA-Linux-x86_64-{self.version}.run"
        with temporary_folder(Path("/var/tmp")) as scratch:  # /tmp may be RAM
            installer = scratch / name
            report("fetching", name)
            patient = (
                "--retry",
                "3",
                "--retry-connrefused",
                "--speed-time",
                "60",
                "--speed-limit",
                "1",
            )
            fetch = ("curl", "--fail", "--silent", "--show-error", "--location", *patient)
            hint = "Check nvidia_driver_version and nvidia_driver_url."
            _require(name, hint, *fetch, "--output", installer, f"{self.url}/{self.version}/{name}")
            installer.chmod(0o700)
            report("installing", f"{self.label} {self.version}")
            hint = "Read /var/log/nvidia-installer.log. A new kernel may need a later driver."
            write_text(driver.UNFINISHED, self.version)
            _require(name, hint, installer, "--silent", f"--tmpdir={scratch}", *self._options())
            driver.UNFINISHED.unlink()
        run("ldconfig", accept=ANY_STATUS)

    def _options(self) -> list[str]:
        if not self.module:
            return ["--no-kernel-modules"]
        if int(self.version.partition(".")[0]) >= MODULE_TYPE_FLAG_SINCE:
            return ["--dkms", f"--kernel-module-type={self.module}"]
        return ["--dkms", *(["-m=kernel-open"] if self.module == "open" else [])]


def _require(place: str, hint: str, *argv: str | Path) -> None:
    if (ran := run_with_progress("installing", *argv)).status:
        cause = f"{Path(argv[0]).name} exited {ran.status}"
        raise Failure(Exit.CHECK_FAILED, Problem(place, cause, hint, ran.tail()))
