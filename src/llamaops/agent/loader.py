"""The head of the one-file agent: it imports the package from the sources that follow it.

A running agent holds all its sources, so replacing the file on disk never disturbs it.
"""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


class Sources:
    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = sources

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
        exec(compile(self._sources[name], name, "exec"), vars(module))

    def _is_package(self, name: str) -> bool:
        return any(other.startswith(f"{name}.") for other in self._sources)


def start(sources: dict[str, str]) -> None:
    sys.meta_path.insert(0, Sources(sources))
    from llamaops.agent.main import main

    sys.exit(main(sys.argv[1:]))
