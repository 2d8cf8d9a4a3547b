"""Writes how long the tests and the making of the report took. The sampler is up before the clock starts."""

import time
from pathlib import Path

import pytest

started = []


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop():
    started.append(time.perf_counter())


def pytest_unconfigure():
    Path("seconds").write_text(str(time.perf_counter() - started[0]))
