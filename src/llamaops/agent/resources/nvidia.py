"""NVIDIA's driver, from its own installer."""

import http.client
import urllib.error
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from .. import clock
from ..errors import Exit, Failure, Problem, refusal
from ..gpu.nvidia import driver, smi
from ..progress import Reminder, report, size
from ..system import secure_boot
from ..system.commands import ANY_STATUS, TIMED_OUT, run, run_with_progress
from ..system.downloads import open_url
from ..system.files import write_text
from ..system.folders import temporary_folder
from ..system.host import kernel_release
from .base import Resource, State

MODULE_TYPE_FLAG_SINCE = 555  # the first branch whose installer has --kernel-module-type
DOWNLOAD_ATTEMPTS = 3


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
        state["installer"] = "cut short" if driver.is_cut_short() else "done"
        if self.module:
            state["module"] = str(driver.module_for(kernel_release()) or "")
        if state != self.expected() and driver.is_packaged():
            hint = (
                f"Install {self.version} with apt, or purge its NVIDIA packages and run this again."
            )
            raise refusal(
                self.label, "came from apt, and must not be mixed with NVIDIA's installer", hint
            )
        if state != self.expected() and self.module and (users := driver.other_users()):
            hint = "Stop these processes, or the guests that they run in. The installer fails otherwise."
            raise refusal(self.label, "cannot be replaced while its module is in use", hint, users)
        return state

    def disruption(self, actual: State) -> str | None:
        return f"install the {self.label} {self.version}"

    def fix(self, actual: State) -> None:
        with temporary_folder(Path("/var/tmp")) as scratch:  # /tmp may be RAM
            installer = self._download(scratch)
            report("installing", f"{self.label} {self.version}")
            write_text(driver.UNFINISHED, self.version)
            if self.module:
                driver.release()
            words = ("--silent", f"--tmpdir={scratch}", *self._options())
            # The shell script around the installer reads only TMPDIR.
            ran = run_with_progress("installing", installer, *words, env={"TMPDIR": str(scratch)})
        run("ldconfig", accept=ANY_STATUS)
        if self.module:
            driver.resume()
        # One that gives up by itself does so before it replaces any file.
        if 0 <= ran.status < TIMED_OUT:
            driver.UNFINISHED.unlink()
        if ran.status:
            hint = "Read /var/log/nvidia-installer.log. A new kernel may need a later driver."
            if driver.UNFINISHED.exists():
                hint += f" {driver.UNFINISHED} marks the driver as incomplete until it works."
            cause = f"exited {ran.status}"
            raise Failure(Exit.CHECK_FAILED, Problem(installer.name, cause, hint, ran.tail()))
        if self.module and not driver.is_in_dkms(self.version):  # the installer only warns of that
            cause = "is not registered with DKMS, so the next kernel would have no module"
            hint = f"Run `dkms install nvidia/{self.version}`, fix what it reports, and run this again."
            raise Failure(Exit.CHECK_FAILED, Problem(self.label, cause, hint, ran.tail()))

    def _download(self, folder: Path) -> Path:
        file = folder / f"NVIDIA-Linux-x86_64-{self.version}.run"
        report("fetching", file.name)
        for url in dict.fromkeys((self.url, _datacentre_url(self.url))):
            if not (trouble := _fetch(f"{url}/{self.version}/{file.name}", file)):
                file.chmod(0o700)
                return file
        key = "nvidia_driver_version and" if self.module else f"that {self.version} is at"
        hint = f"Check the network, and {key} nvidia_driver_url."
        raise Failure(Exit.CHECK_FAILED, Problem(file.name, "was not downloaded", hint, (trouble,)))

    def _options(self) -> list[str]:
        if not self.module:
            return ["--no-kernel-modules"]
        options = ["--dkms"]
        if int(self.version.partition(".")[0]) >= MODULE_TYPE_FLAG_SINCE:
            options.append(f"--kernel-module-type={self.module}")
        elif self.module == "open":
            options.append("-m=kernel-open")
        if secure_boot.is_enforced():  # it loads the module as a test, before DKMS can sign it
            options.append(f"--module-signing-secret-key={secure_boot.KEY}")
            options.append(f"--module-signing-public-key={secure_boot.CERTIFICATE}")
        return options


def _fetch(address: str, file: Path) -> str:
    """Download a file, with a progress bar. Return what went wrong, or an empty string."""
    remind = Reminder("fetching")
    for attempt in range(DOWNLOAD_ATTEMPTS):
        clock.sleep(2 * attempt)
        try:
            with open_url(address, {}) as reply, file.open("wb") as out:
                length, done = int(reply.headers.get("Content-Length") or 0), 0
                while piece := reply.read(2**20):
                    done += out.write(piece)
                    remind(file.name, done / length if length else None)
            if done >= length:
                return ""
            trouble = f"it broke off after {size(done)}"
        except (OSError, http.client.HTTPException) as error:
            trouble = str(error)
            if isinstance(error, urllib.error.HTTPError) and error.code < 500:
                break
    return trouble


def _datacentre_url(url: str) -> str:
    """Return the folder of the versions that NVIDIA publishes only for its datacentre cards."""
    folder = url.replace("/XFree86/Linux-x86_64", "/tesla")
    return folder.replace("//download.nvidia.com/tesla", "//us.download.nvidia.com/tesla")
