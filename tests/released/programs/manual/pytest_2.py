import pytest

from gpuprobe.testing import allocate


@pytest.mark.gpu_limit("2GiB")
def test_inference_fits():
    assert allocate("1GiB").size == 2**30
