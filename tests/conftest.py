import gc
import logging
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support import graphs, warm
from tests.support.postgres import Postgres, find_programs
from tests.support.processes import Service

pytest_plugins = ["tests.support.selection", "tests.support.hub"]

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
settings.register_profile("sample", settings.get_profile("seeded"), max_examples=10)


def pytest_configure(config):
    settings.load_profile("sample" if config.getoption("sample") else "seeded")
    # Compiling an OpenCL kernel takes a second, so all tests and runs share one cache.
    if hasattr(config, "cache"):
        for name in ("POCL_CACHE_DIR", "OPENCV_OPENCL_CACHE_DIR"):
            os.environ.setdefault(name, str(config.cache.mkdir(name.lower())))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The modules and tests stay to the end, so no garbage collection need look at them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop():
    with warm.available():
        return (yield)


def _forget_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith("SKERRY_") and not name.startswith("SKERRY_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("SKERRY_MIN_FREE_MB", "0")  # Or each test would leave a reserve behind.


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test has a state folder of its own, and none of the developer's settings."""
    _forget_settings(monkeypatch)
    monkeypatch.setenv("SKERRY_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("SKERRY_MODEL_CACHE", str(tmp_path / "model-cache"))
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def _warnings_are_captured():
    """NNCF sets the handlers of its logger to ERROR, and pytest lends it those of the root."""
    for handler in logging.root.handlers:
        handler.setLevel(logging.NOTSET)


@pytest.fixture
def run_op():
    return graphs.run_op


@pytest.fixture(scope="session")
def postgres():
    """A PostgreSQL server that tests share. One that harms a server starts its own."""
    if find_programs() is None:
        pytest.skip("PostgreSQL is not installed; `make test` installs it")
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path / 'test.db'}"
    else:
        server = request.getfixturevalue("postgres")
        url = server.new_database()
        yield url
        server.drop_database(url)


@pytest.fixture(scope="session")
def _shared_service(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        _forget_settings(patch)
        started = Service(tmp_path_factory.mktemp("service") / "home")
    with started:
        yield started


@pytest.fixture
def service(_shared_service, home, monkeypatch):
    """A running `skerry up` that tests share. One that harms a service starts its own."""
    monkeypatch.setenv("SKERRY_HOME", str(_shared_service.home))
    yield _shared_service
    _shared_service.cancel_all()  # A job left waiting would show in the next test's reports.
