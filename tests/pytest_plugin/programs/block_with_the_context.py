"""A block that is made along with the CUDA context, and never freed."""

import pytest

import gpuprobe


@pytest.mark.gpu_limit("100MiB")
def test_it():
    cuda = gpuprobe.driver.cuda()
    cuda.retain(0)
    cuda.allocate(0, 200 * 2**20)
