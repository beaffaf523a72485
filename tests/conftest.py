import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support import graphs

# Tests import the runtimes themselves, for expected values.
os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1", DO_NOT_TRACK="1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test has a state folder of its own, and none of the developer's settings."""
    for name in list(os.environ):
        if name.startswith("SKERRY_") and not name.startswith("SKERRY_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("SKERRY_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def run_op():
    return graphs.run_op
