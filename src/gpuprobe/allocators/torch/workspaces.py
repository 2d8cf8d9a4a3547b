"""cuBLAS's workspaces, which torch keeps for each stream and thread that has multiplied matrices.

torch counts them as allocated, but they are the library's. Python has no way to list them. Their number is
read from the C++ map that holds them, and the segments must confirm it.
"""

import ctypes
import os
from collections.abc import Callable, Collection
from typing import Any

from gpuprobe.allocators.torch.segments import segments

LIBRARY = "libtorch_cuda.so"
SYMBOLS = {
    "_ZN2at4cuda33cublas_handle_stream_to_workspaceEv": "_ZN2at4cuda22getChosenWorkspaceSizeEv",
    "_ZN2at4cuda35cublaslt_handle_stream_to_workspaceEv": "_ZN2at4cuda26getCUDABlasLtWorkspaceSizeEv",
}
"""For cuBLAS and cuBLASLt: the function that gives the map, and the one that gives a workspace's size."""
_COUNT_OFFSET = 40
"""Where a `std::map` of libstdc++ keeps its number of entries."""


class _Kind:
    """The workspaces of one library, which all have the same size."""

    def __init__(self, torch: Any, map_address: int, size: Callable[[], int]) -> None:
        self._torch, self._size = torch, size
        self._count = ctypes.c_size_t.from_address(map_address + _COUNT_OFFSET)
        self._placed = 0
        self.bytes: dict[int, int] = {}
        self._blocks: dict[int, int] = {}

    def update(self, ordinals: Collection[int]) -> None:
        if (count := self._count.value) != self._placed:
            self._placed = count
            self._place(count, ordinals)

    def _place(self, count: int, ordinals: Collection[int]) -> None:
        """Share `count` out among the GPUs that have blocks of a workspace's size.

        A tensor may have that size too. So a GPU keeps those that it had, and the rest go round evenly.
        """
        size = self._size() if count else 0
        likely = {ordinal: self._blocks_of(size, ordinal, count) for ordinal in ordinals}
        had = self._blocks if sum(self._blocks.values()) <= count else {}
        blocks = {ordinal: min(had.get(ordinal, 0), likely[ordinal]) for ordinal in ordinals}
        for _ in range(min(count, sum(likely.values())) - sum(blocks.values())):
            with_more = [ordinal for ordinal in ordinals if blocks[ordinal] < likely[ordinal]]
            blocks[min(with_more, key=blocks.__getitem__)] += 1
        self._blocks = blocks
        self.bytes = {ordinal: number * size for ordinal, number in blocks.items()}

    def _blocks_of(self, size: int, ordinal: int, most: int) -> int:
        found = segments(self._torch, ordinal) if size else []
        if found is None:  # cudaMallocAsync lists no blocks
            return min(most, int(self._torch.cuda.memory_allocated(ordinal)) // size)
        return sum(segment.used_blocks.count(size) for segment in found)


class Workspaces:
    """The workspaces of cuBLAS and cuBLASLt. With a torch that hides them, there seem to be none."""

    def __init__(self, torch: Any) -> None:
        self._kinds: list[_Kind] = []
        try:
            library = ctypes.CDLL(LIBRARY, os.RTLD_NOLOAD)
        except OSError:
            return
        for names in SYMBOLS.items():
            if all(hasattr(library, name) for name in names):
                the_map, size = (ctypes.CFUNCTYPE(ctypes.c_size_t)((name, library)) for name in names)
                self._kinds.append(_Kind(torch, the_map(), size))

    def size(self, ordinal: int, ordinals: Collection[int]) -> int:
        """Their bytes on one of the GPUs that have a context."""
        total = 0
        for kind in self._kinds:
            kind.update(ordinals)
            total += kind.bytes.get(ordinal, 0)
        return total
