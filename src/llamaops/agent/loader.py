"""The start of the one-file agent. It imports the package from the sources that follow it.

A running agent holds all its sources in memory, so replacing the file never disturbs it.
"""

import gc
import marshal
import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, ModuleType

BYTECODE = Path("/run/llamaops/bytecode")  # compiling is half of a short command's time


class Sources:
    def __init__(self, sources: dict[str, str], *, may_write: bool) -> None:
        self._sources, self._may_write = sources, may_write

    def cache_bytecode(self) -> None:
        self._may_write = True
        for name in self._sources:
            self._code(name)

    def find_spec(
        self, name: str, _path: object = None, _target: object = None
    ) -> ModuleSpec | None:
        if name not in self._sources:
            return None
        return ModuleSpec(name, self, is_package=self._is_package(name))  # type: ignore[arg-type]

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        exec(self._code(name), vars(module))

    def _code(self, name: str) -> CodeType:
        source = self._sources[name]
        file, stamp = BYTECODE / name, (sys.version, source)
        with suppress(OSError, EOFError, ValueError, TypeError):
            made_from, code = marshal.loads(file.read_bytes())
            if made_from == stamp and isinstance(code, CodeType):
                return code
        code = compile(source, name, "exec")
        if self._may_write:
            with suppress(OSError):
                BYTECODE.mkdir(mode=0o700, exist_ok=True)
                file.write_bytes(marshal.dumps((stamp, code)))
        return code

    def _is_package(self, name: str) -> bool:
        return any(other.startswith(f"{name}.") for other in self._sources)


def start(sources: dict[str, str]) -> None:
    gc.set_threshold(50_000)  # importing makes many objects, and no garbage
    sys.meta_path.insert(0, Sources(sources, may_write=sys.argv[1:] == ["watchdog"]))
    from llamaops.agent.main import main

    status = main(sys.argv[1:])
    gc.freeze()  # so that Python exits without collecting them
    sys.exit(status)
