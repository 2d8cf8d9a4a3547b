"""A stand-in for torch on a GPU. Tensors take memory and hold no data; a dtype is its size in bytes."""

from caching_pool import Array

from torch import _C, accelerator, cuda

__all__ = ["OutOfMemoryError", "Tensor", "accelerator", "cuda", "empty", "matmul", "ones", "randn", "zeros"]
__version__ = "2.13.0+stand.in"

OutOfMemoryError = _C.OutOfMemoryError
uint8, float16, float32 = 1, 2, 4
WORKSPACE = 32 * 2**20


class Tensor(Array):
    def __matmul__(self, other):
        """The first product on a device leaves a cuBLAS workspace in the pool for good."""
        self.pool.workspace = self.pool.workspace or Array(self.pool, WORKSPACE, 1)
        return Tensor(self.pool, (self.shape[0], other.shape[-1]), self.item_size)


def empty(*shape, dtype=float32, device):
    cuda.init()
    return Tensor(_C.allocator(cuda._index(device)), shape[0] if len(shape) == 1 else shape, dtype)


zeros = ones = randn = empty
matmul = Tensor.__matmul__
