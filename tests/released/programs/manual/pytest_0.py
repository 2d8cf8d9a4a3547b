from gpuprobe.testing import allocate


def test_buffer_is_released(gpu_usage):
    with allocate("256MiB"):
        assert gpu_usage.added == 256 * 2**20
    assert gpu_usage.kept == 0
