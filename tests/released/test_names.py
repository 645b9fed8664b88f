"""The tasks, flags, keys and Python names that an operator's scripts may use."""

import pytest

from llamaops.agent.profile.keys import KEYS
from llamaops.cli import collection, main, namespace
from llamaops.config import schema
from tests.released.conftest import SECOND, VERSIONS, pinned


@pytest.mark.parametrize("version", VERSIONS)
def test_every_task_keeps_its_flags(version):
    for task, flags in pinned(version, "tasks").items():
        offered = {it.names[0].replace("_", "-") for it in namespace[task].get_arguments()}
        assert set(flags.split()) <= offered, task


@pytest.mark.parametrize("version", VERSIONS)
def test_every_inventory_key_stays(version):
    assert set(pinned(version, "inventory-keys").split()) <= schema.KEYS.keys()


def test_every_profile_key_stays():
    assert set(pinned(SECOND, "profile-keys").split()) <= KEYS.keys()


def test_the_three_python_names(monkeypatch, capsys):
    assert collection().task_names == namespace.task_names
    monkeypatch.setattr("sys.argv", ["llamaops", "--version"])
    with pytest.raises(SystemExit):
        main()
    assert capsys.readouterr().out.startswith("llamaops 0.")
