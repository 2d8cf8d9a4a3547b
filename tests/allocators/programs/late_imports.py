"""Programs in which it matters when, or whether, a framework is imported."""

import sys
from unittest import mock

import gpuprobe
from gpuprobe.testing import allocate
from program_tools import MIB


def product_in_the_span_that_imports_torch():
    with gpuprobe.measure() as usage:
        from torch_tools import product

        product()
    return usage


def mocked_frameworks():
    fakes = {name: mock.MagicMock() for name in ("torch", "cupy", "jax", "jax._src.xla_bridge")}
    allocate(0)
    with mock.patch.dict(sys.modules, fakes), gpuprobe.measure() as first:
        _block = allocate("10MiB")

    from torch_tools import tensor

    always_capturing = mock.patch("torch.cuda.is_current_stream_capturing", return_value=True)
    with gpuprobe.measure(), always_capturing, gpuprobe.measure() as second:
        tensor(20)
    return first.added // MIB, second.added // MIB


def frameworks_that_are_only_imported():
    import cupy  # noqa: F401
    import jax  # noqa: F401
    import torch

    with gpuprobe.measure() as usage:
        pass
    return usage.footprint, torch.cuda.is_initialized(), gpuprobe.driver.cuda().started()
