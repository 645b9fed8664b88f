import os

from hypothesis import HealthCheck, settings

# Each worker has a lab of its own. This must be set before lab.layout is imported.
os.environ["LLAMAOPS_LAB"] = str(1 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]))

pytest_plugins = ["tests.sim.fixtures"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
