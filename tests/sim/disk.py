"""A machine's files, kept in a temporary folder, with a disk that can fill or lose power."""

import errno
import os
import re
import shutil
import stat
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

IN_MEMORY = ("/run/", "/dev/", "/sys/")


class Disk:
    """Its methods take the paths that the machine itself would use."""

    def __init__(self, root):
        self.root = str(root)
        self.free = 60 * 2**30  # writing does not lower it, and deleting raises it
        self.modes = {}  # for files whose mode no real file can have
        self._synced_sizes = {}  # of the real files that have been written since their last sync
        self._descriptors = {}
        Path(root).mkdir()

    def __call__(self, path):
        """The real path. `tempfile` gives one that is real already."""
        return Path(self.root + str(path).removeprefix(self.root))

    def read(self, path):
        with suppress(FileNotFoundError, NotADirectoryError):
            return self(path).read_text()
        return ""

    def write(self, path, content, mode=0o644):
        """As a person would, so it is on the disk at once."""
        self(path).parent.mkdir(parents=True, exist_ok=True)
        self(path).write_bytes(content if isinstance(content, bytes) else content.encode())
        self(path).chmod(mode)

    def append(self, path, text):
        self.write(path, self.read(path) + text)

    def edit(self, path, old, new):
        assert old in self.read(path)
        self(path).write_text(self.read(path).replace(old, new))

    def remove(self, pattern):
        for path in list(Path(self.root).glob(str(pattern).lstrip("/"))):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()

    def glob(self, pattern):
        found = Path(self.root).glob(pattern.lstrip("/"))
        return sorted(str(path).removeprefix(self.root) for path in found)

    def contents(self, *folders):
        """Every file and link below these folders, to tell whether anything has changed."""
        paths = (path for folder in folders for path in self(folder).rglob("*"))
        return {
            str(path).removeprefix(self.root): str(path.readlink())
            if path.is_symlink()
            else (path.stat().st_mode, path.read_bytes() if path.stat().st_size < 2**23 else None)
            for path in paths
            if path.is_symlink() or path.is_file()
        }

    def make_device(self, path, major, minor):
        """A real device node needs root, so this is a file that holds its numbers."""
        self.write(path, f"char {major}:{minor}")

    def device_numbers(self, path):
        numbers = re.fullmatch(r"char (\d+):(\d+)", self.read(path))
        return numbers and (int(numbers[1]), int(numbers[2]))

    def status(self, path, *, follow_symlinks=True):
        found = os.stat(self.root + path, follow_symlinks=follow_symlinks)  # noqa: PTH116
        if path in self.modes:
            return SimpleNamespace(st_mode=self.modes[path])
        if path.startswith("/dev/") and (numbers := self.device_numbers(path)):
            return SimpleNamespace(st_mode=stat.S_IFCHR | 0o666, st_rdev=os.makedev(*numbers))
        return found

    def open(self, process, path, flags, mode):
        real = self.root + path
        if flags & (os.O_WRONLY | os.O_RDWR) and not path.startswith(IN_MEMORY):
            self.require_space(path)
            kept = self(path).stat().st_size if flags & os.O_APPEND and self(path).exists() else 0
            self._synced_sizes.setdefault(real, kept)
        descriptor = os.open(real, flags, mode)
        self._descriptors[descriptor] = process, real, os.fstat(descriptor).st_ino
        return descriptor

    def require_space(self, path):
        if self.free <= 0 and not path.startswith(IN_MEMORY):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)

    def rename(self, source, target):
        self(source).replace(self(target))
        self._synced_sizes.pop(self.root + target, None)
        if self.root + source in self._synced_sizes:
            self._synced_sizes[self.root + target] = self._synced_sizes.pop(self.root + source)

    def unlink(self, path):
        size = self(path).lstat().st_size
        self(path).unlink()
        self.free += 0 if path.startswith(IN_MEMORY) else size

    def sync(self, descriptor=None):
        if descriptor is None:
            self._synced_sizes.clear()
        else:
            self._synced_sizes.pop(self._descriptors[descriptor][1], None)

    def close_files_of(self, process):
        """As the kernel does at a kill: locks are freed, and what was buffered is never written."""
        for descriptor, (owner, _, inode) in list(self._descriptors.items()):
            if owner is process:
                del self._descriptors[descriptor]
                with suppress(OSError), Path(os.devnull).open("w") as nothing:
                    if os.fstat(descriptor).st_ino == inode:
                        os.dup2(nothing.fileno(), descriptor)

    def lose_power(self):
        """What was written and not synced is lost."""
        for real, size in self._synced_sizes.items():
            with suppress(FileNotFoundError):
                os.truncate(real, size)
        self._synced_sizes.clear()
