"""Writes the time at every hundredth test, and once the report is made. The sampler is up by then."""

import itertools
import json
import time
from pathlib import Path

numbers, times = itertools.count(), []


def pytest_runtest_logstart():
    if next(numbers) % 100 == 0:
        times.append(time.perf_counter())


def pytest_unconfigure():
    Path("times.json").write_text(json.dumps([*times, time.perf_counter()]))
