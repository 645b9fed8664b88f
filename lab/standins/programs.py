"""Putting a stand-in on a system's PATH."""

from pathlib import Path


def write(path: Path, target: str) -> None:
    """`target` is a function of this package, as module:function."""
    module, function = target.split(":")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(script(module, function))
    path.chmod(0o755)


def script(module: str, function: str, *first: str) -> str:
    return (
        "#!/usr/bin/python3 -IS\n"
        "import sys\n"
        "sys.path.append('/usr/local/lib')\n"
        f"from standins.{module} import {function}\n"
        f"sys.exit({function}([*{list(first)}, *sys.argv[1:]]))\n"
    )
