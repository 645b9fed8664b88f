import pytest

from lab import downloads, prerequisites
from tests.contracts.servers import RealServer, SimulatedServer
from tests.support import skip_unless_in_ci


@pytest.fixture(scope="session")
def real_programs():
    if not prerequisites.runs_real_programs():
        skip_unless_in_ci("the real llama-server needs Linux on x86-64")
    return downloads


@pytest.fixture(params=["simulated", "real"])
def server(request, tmp_path):
    """A llama-server that has not been started yet."""
    if request.param == "simulated":
        yield SimulatedServer(request.getfixturevalue("world"))
        return
    real = RealServer(request.getfixturevalue("real_programs"), tmp_path)
    yield real
    real.kill()
