"""The tasks, flags and Python names that an operator's scripts may use."""

import importlib
import inspect
from functools import reduce

import pytest

from llamaops.cli import namespace
from tests.released.conftest import pinned

NAMES = pinned("python-names")


def test_every_task_keeps_its_flags():
    for task, flags in pinned("tasks").items():
        offered = {it.names[0].replace("_", "-") for it in namespace[task].get_arguments()}
        assert set(flags.split()) <= offered, task


def assert_takes(function, released):
    """Every call that the released parameters allowed must still bind to the same names."""
    positional, _, keywords = (part.split() for part in released.partition("*"))
    signature = inspect.signature(function)
    parameters = [it for it in signature.parameters.values() if it.name != "self"]
    signature = signature.replace(parameters=parameters)
    by_place, by_name = ([word.rstrip("=") for word in words] for words in (positional, keywords))
    bound = signature.bind(*by_place, **{name: name for name in by_name}).arguments
    assert bound == {name: name for name in by_place + by_name}
    required = [word for word in positional if not word.endswith("=")]
    signature.bind(*required, **{word: word for word in keywords if not word.endswith("=")})


@pytest.mark.parametrize("module", NAMES)
def test_every_name_is_where_it_was_and_takes_the_same_arguments(module):
    for name, parameters in NAMES[module].items():
        found = reduce(getattr, name.split("."), importlib.import_module(module))
        if parameters:
            assert_takes(found, parameters)
