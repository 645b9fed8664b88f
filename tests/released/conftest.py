"""What 4902b61 released must keep working. Its samples were made by that commit, and never change."""

import tarfile
from pathlib import Path

import yaml

SAMPLES = Path(__file__).with_name("samples")


def pinned(name):
    return yaml.safe_load((SAMPLES / f"{name}.yml").read_text())


def unpack(name, folder):
    with tarfile.open(SAMPLES / f"{name}.tar.gz") as archive:
        archive.extractall(folder, filter="tar")
    return folder
