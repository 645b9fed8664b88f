from pathlib import Path

import pytest

from lab import control, machine, prerequisites
from tests.e2e.harness import Lab, Operator
from tests.support import skip_unless_in_ci

HERE = Path(__file__).parent
LONGEST_FIRST = [
    "test_builds.py",
    "test_new_host.py",
    "test_tools.py",
    "test_clients.py",
    "test_checks.py",
    "test_hung_docker.py",
    "test_hold.py",
    "test_real_stacks.py",
    "one_stack",
    "test_chat_model.py",
    "test_lifetime.py",
    "test_ownership.py",
    "test_kubernetes.py",
    "test_router.py",
    "test_host_reboots.py",
    "test_releases.py",
    "test_engines.py",
    "test_adopting.py",
    "test_watchdog.py",
    "test_traffic.py",
    "test_cards.py",
    "test_fleet.py",
]
# These share one lab, and are in every run. The other journeys are for `test --full`.
IN_EVERY_RUN = ("test_stack.py", "test_node_contract.py")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep each journey on one worker, and start the long ones first."""
    journeys = {it: it.path.relative_to(HERE).parts[0] for it in items if HERE in it.path.parents}
    for item, journey in journeys.items():
        item.add_marker(pytest.mark.xdist_group(journey))
        if item.path.name not in IN_EVERY_RUN:
            item.add_marker(pytest.mark.full)
    ranks = {journey: rank for rank, journey in enumerate(LONGEST_FIRST)}
    items.sort(key=lambda item: ranks.get(journeys.get(item), len(ranks)))


@pytest.fixture(scope="session")
def suitable_machine():
    if obstacle := prerequisites.obstacle():
        skip_unless_in_ci(obstacle.splitlines()[0])
    control.install_packages()


@pytest.fixture(scope="module")
def lab(suitable_machine, tmp_path_factory):
    """It is not yet reset or booted."""
    yield Lab(tmp_path_factory.mktemp("operator"))
    machine.halt(orderly=False)


@pytest.fixture
def operator(tmp_path):
    """A folder like that of `lab.inv`, which a test may change."""
    return Operator(tmp_path)
