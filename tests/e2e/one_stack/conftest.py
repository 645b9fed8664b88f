import pytest

from lab import machine
from tests.e2e.harness import Lab


@pytest.fixture(scope="package")
def serving(suitable_machine, tmp_path_factory):
    yield Lab(tmp_path_factory.mktemp("operator")).serve()
    machine.halt(orderly=False)
