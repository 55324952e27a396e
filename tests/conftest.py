import contextlib
import gc
import io
import os

import pytest

import on_mock
from autograd_pitfalls import setup


def pytest_collection_finish():
    gc.collect()
    gc.freeze()  # or each full collection in a test would walk all that the test files import


@pytest.fixture(autouse=True)
def device(request):
    with contextlib.redirect_stdout(io.StringIO()):
        return setup("cpu" if request.node.get_closest_marker("cpu_only") else None)


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def mock_environment():
    """`on_mock.environment`, where the device can be built."""
    if reason := on_mock.why_not():
        (pytest.fail if os.environ.get("AUTOGRAD_PITFALLS_REQUIRE_MOCK") else pytest.skip)(reason)
    return on_mock.environment


@pytest.fixture
def with_and_without_float64(mock_environment, tmp_path_factory):
    """Calls `run(environment)` for the mock without float64, and again if having it could matter.

    A run that never asked for float64 would go just the same with it.
    """

    def both(run):
        refusals = tmp_path_factory.mktemp("mock") / "refusals"
        run(mock_environment(refusals))
        if refusals.exists():
            run(mock_environment())

    return both
