"""torch's allocator. Only this package touches torch's private parts."""

from gpuprobe.pools.torch.allocator import TorchPool, being_compiled

__all__ = ["TorchPool", "being_compiled"]
