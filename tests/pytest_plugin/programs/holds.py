"""Tests that use `gpu_hold`, and one that finds the holds gone."""

import gpuprobe
from suite_tools import use


def used():
    return gpuprobe.devices()[0].used


def test_size(gpu_hold):
    use("10MiB")
    before = used()
    gpu_hold("8GiB")
    assert used() - before == 8 * 2**30


def test_leave(gpu_hold):
    gpu_hold(leave="1GiB")
    use("900MiB")
    use("1100MiB")


def test_after():
    assert used() == 512 * 2**20
