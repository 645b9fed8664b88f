import pytest

from lab import downloads, prerequisites, release_build
from lab.release_build import RELEASE
from tests.contracts.servers import RealServer, SimulatedServer
from tests.support import skip_unless_in_ci

BUILDS = ["b9222", pytest.param(RELEASE, marks=pytest.mark.full)]


@pytest.fixture(scope="session")
def real_programs():
    if not prerequisites.runs_real_programs():
        skip_unless_in_ci("the real llama-server needs Linux on x86-64")
    return downloads


@pytest.fixture(params=BUILDS)
def build(request):
    return request.param


@pytest.fixture
def program(real_programs, build):
    """The path of the real llama-server of that build."""
    return (
        release_build.server() if build == RELEASE else downloads.llama_cpp()
    ) / "bin/llama-server"


@pytest.fixture(params=["simulated", "real"])
def server(request, build, tmp_path):
    """A llama-server that has not been started yet."""
    if request.param == "simulated":
        yield SimulatedServer(request.getfixturevalue("world"), is_release=build == RELEASE)
        return
    real = RealServer(request.getfixturevalue("program"), tmp_path, is_release=build == RELEASE)
    yield real
    real.kill()
