import contextlib
import gc
import io

import pytest

from autograd_pitfalls import setup


@pytest.fixture(autouse=True)
def device():
    with contextlib.redirect_stdout(io.StringIO()):
        return setup()


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()
