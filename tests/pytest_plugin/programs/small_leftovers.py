"""Every test leaves a little. One also leaves garbage that has grown old."""

import gc

import pytest

from suite_tools import KEPT, allocate, log

allocate(0)
gc.disable()
gc.callbacks.append(lambda phase, details: phase == "start" and log(details["generation"]))


@pytest.mark.parametrize("number", range(20))
def test_keeps(number):
    KEPT.append(allocate("2MiB"))


def test_old_garbage():
    cycle = [allocate("2MiB")]
    cycle.append(cycle)
    gc.collect(1)
