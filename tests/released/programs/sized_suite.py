"""The suite behind data/baseline.json, which was written with no GROWTH_MIB."""

import os

import pytest

from gpuprobe.testing import allocate

MIB = 2**20


@pytest.fixture(scope="module", autouse=True)
def _context():
    allocate(0)


def use(mib, usage):
    with allocate(mib * MIB):
        assert usage.added == mib * MIB  # reading it makes sure that the block is seen


def test_steady(gpu_usage):
    use(300, gpu_usage)


@pytest.mark.parametrize("name", ["größe"])
def test_may_grow(gpu_usage, name):
    use(1000 + int(os.environ.get("GROWTH_MIB", 0)), gpu_usage)
