import pytest

import gpuprobe


@pytest.mark.parametrize("n", range(4))
def test_it(n):
    with gpuprobe.testing.allocate("2GiB"), gpuprobe.measure():
        pass
