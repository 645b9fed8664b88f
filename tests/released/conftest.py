"""What was released must keep working. Each commit made its own samples, which never change."""

import tarfile
from pathlib import Path

import yaml

SAMPLES = Path(__file__).with_name("samples")
VERSIONS = FIRST, SECOND = "4902b61", "cfd98df"


def pinned(version, name):
    return yaml.safe_load((SAMPLES / version / f"{name}.yml").read_text())


def unpack(version, name, folder):
    with tarfile.open(SAMPLES / version / f"{name}.tar.gz") as archive:
        archive.extractall(folder, filter="tar")
    return folder
