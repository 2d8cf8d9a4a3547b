"""torch's allocator. Only this package touches torch's private parts."""

from gpuprobe.allocators.torch.allocator import TorchAllocator, being_compiled

__all__ = ["TorchAllocator", "being_compiled"]
