import pytest

import gpuprobe
from gpuprobe.testing import allocate


@pytest.mark.gpu_needs(memory="8GiB")
def test_large_batch():
    assert allocate("8GiB").size == 8 * 2**30


def test_out_of_memory_path(gpu_hold):
    gpu_hold(leave="1GiB")
    with pytest.raises(gpuprobe.OutOfMemory):
        allocate("2GiB")
