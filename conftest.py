"""At the root, so that a missing device stops the notebooks' run as well as the tests'."""

import os

import pytest

from autograd_pitfalls import device


def pytest_configure(config):
    try:
        chosen = device.choose()
    except RuntimeError as error:
        raise pytest.UsageError(str(error)) from None
    if chosen.type == "lazy":
        raise pytest.UsageError("Every run of the suite tries the lessons on 'lazy'; omit DEVICE.")
    if hasattr(config, "workerinput"):  # the workers already use every core between them
        os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_report_header():
    return f"device: {device.choose()}"
