"""What torch has in use: what it counts as allocated, with live graphs' pools, and without workspaces."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from gpuprobe.allocators.base import Allocator, AllocatorReading, Cache, Caveat, fill
from gpuprobe.allocators.torch.counters import PRIVATE_POOLS, RELEASES, STATS, Counters, SharedCounters, wrap
from gpuprobe.allocators.torch.graphs import GraphPools
from gpuprobe.allocators.torch.segments import Segment, segments
from gpuprobe.allocators.torch.workspaces import Workspaces
from gpuprobe.units import MIB

_LARGEST_SMALL_BLOCK = MIB


def being_compiled() -> bool:
    """Whether torch.compile is tracing the caller. It would trace our edges too, or fail."""
    compiler = sys.modules.get("torch.compiler")
    return (
        compiler is not None
        and hasattr(compiler, "is_dynamo_compiling")
        and compiler.is_dynamo_compiling() is True
    )


def _imported_torch() -> ModuleType | None:
    """None if torch is absent, a mock, a CPU build, or half imported."""
    torch = sys.modules.get("torch")
    if not isinstance(torch, ModuleType) or not hasattr(vars(torch).get("_C"), STATS[0]):
        return None
    return torch if hasattr(vars(torch).get("cuda"), "get_allocator_backend") else None


class TorchAllocator(Allocator):
    """torch's allocator, with any of its three settings."""

    def __init__(self) -> None:
        self._torch: Any = None
        self._corrections: dict[int, int] = {}
        """By GPU, what was added to torch's own figure at the previous reading."""
        self._retries: dict[int, int] = {}
        self._filled: Counter[int] = Counter()
        self._missed_the_start = False

    def attach(self, edge: Callable[[], None]) -> bool:
        """Hook into torch if it has been imported, and say whether it may be using a GPU."""
        if self._torch is None:
            if (torch := _imported_torch()) is None:
                return False
            self._hook_into(torch, edge)
        return bool(self._started())

    def _hook_into(self, torch: Any, edge: Callable[[], None]) -> None:
        def releases(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            edge()
            try:
                return original(*args, **kwargs)
            finally:
                edge()

        # Bound now, so that a test which patches them later misleads only itself.
        self._started, self._capturing = torch.cuda.is_initialized, torch.cuda.is_current_stream_capturing
        self._empty_cache = torch._C._cuda_emptyCache
        self._counters = SharedCounters(torch)
        self._graphs = GraphPools(torch, edge)
        self._workspaces = Workspaces(torch)
        for name in RELEASES:
            wrap(torch._C, name, releases)
        self._torch, self._missed_the_start = torch, self._started()

    def capturing(self) -> bool:
        """Whether this thread is capturing a CUDA graph."""
        return bool(self._capturing())

    def read(self, ordinals: Iterable[int]) -> dict[int, AllocatorReading]:
        """A reading of each GPU."""
        ordinals = list(ordinals)
        if self._missed_the_start and any(self._counters.stats(each).get(PRIVATE_POOLS) for each in ordinals):
            self._graphs.find_earlier_graphs()
        readings = {ordinal: self._read(ordinal, ordinals) for ordinal in ordinals}
        self._missed_the_start = False
        return readings

    def _read(self, ordinal: int, ordinals: list[int]) -> AllocatorReading:
        counters = self._counters.read(ordinal)
        in_graphs, graphs_known = self._graphs.free_bytes(ordinal, counters)
        correction = in_graphs - self._workspaces.size(ordinal, ordinals) - self._filled[ordinal]
        earlier, self._corrections[ordinal] = self._corrections.get(ordinal, 0), correction
        used = max(0, counters.allocated + correction)
        # Nothing says whether the correction changed before the peak or after it.
        peak = max(used, counters.allocated_peak + min(earlier, correction))
        caveats = self._caveats(ordinal, counters)
        exact = graphs_known and earlier == correction and not (self._missed_the_start or caveats)
        return AllocatorReading(used, peak, counters.reserved, counters.reserved_peak, exact, caveats)

    def _caveats(self, ordinal: int, counters: Counters) -> tuple[Caveat, ...]:
        """An expandable segment maps page after page until one fails, and no counter shows those pages."""
        if counters.retries == self._retries.get(ordinal, 0):
            return ()
        self._retries[ordinal] = counters.retries
        found = segments(self._torch, ordinal) or []
        return ("failed_request",) if not found or any(each.expandable for each in found) else ()

    def release_cache(self) -> None:
        """Give the driver back what torch can."""
        self._empty_cache()

    def _bytes(self, ordinal: int, counter: str) -> int:
        return int(self._counters.stats(ordinal)[f"{counter}_bytes"]["all"]["current"])

    def cache(self, ordinal: int) -> Cache:
        """What torch still has cached."""
        found, reserved = segments(self._torch, ordinal), self._bytes(ordinal, "reserved")
        if found is None:
            return Cache(reserved - self._bytes(ordinal, "allocated"), 0, reserved)
        # The user can allocate from a `MemPool` of their own, but not from a graph's pool.
        usable = [each for each in found if each.private_pool not in self._graphs.ever_used]
        return Cache(
            sum(sum(each.free_blocks) for each in usable), self._largest_block(ordinal, found), reserved
        )

    def _largest_block(self, ordinal: int, found: list[Segment]) -> int:
        """The largest request that the cache would serve on the current stream."""
        common = [each for each in found if not each.private_pool]
        stream = self._torch.cuda.current_stream(ordinal).cuda_stream if common else None
        return max((size for each in common if each.stream == stream for size in each.free_blocks), default=0)

    def _free_blocks(self, ordinal: int) -> list[tuple[int, int | None]]:
        """Sizes and streams, largest first, so that each request's best fit is the block that is meant."""
        found = segments(self._torch, ordinal)
        if found is None:
            return [(self.cache(ordinal).size or 0, None)]
        blocks: list[tuple[int, int | None]] = []
        for segment in found:
            for size in () if segment.private_pool else segment.free_blocks:
                first = min(size, _LARGEST_SMALL_BLOCK) if segment.small else size
                blocks += [(first, segment.stream), (size - first, segment.stream)]
        return sorted(blocks, key=lambda block: -block[0])

    def _take(self, ordinal: int, size: int, stream: int | None) -> int | None:
        """A pointer, if the request can be served from the cache."""
        cuda, reserved = self._torch.cuda, self._bytes(ordinal, "reserved")
        try:
            pointer: int = cuda.caching_allocator_alloc(size, ordinal, stream)
        except cuda.OutOfMemoryError:
            return None
        if self._bytes(ordinal, "reserved") <= reserved:
            return pointer
        cuda.caching_allocator_delete(pointer)
        self._empty_cache()
        return None

    def fill_cache(self, ordinal: int) -> Callable[[], None]:
        """Take the cached blocks, and return what gives them back."""
        pointers: list[int] = []

        def take(size: int) -> bool:
            if pointer := self._take(ordinal, size, stream):
                pointers.append(pointer)
            return bool(pointer)

        def give_back() -> None:
            while pointers:
                self._torch.cuda.caching_allocator_delete(pointers.pop())
            self._filled[ordinal] -= taken

        before = self._bytes(ordinal, "allocated")
        for block in self._free_blocks(ordinal):
            size, stream = block
            fill(size, take)
        taken = self._bytes(ordinal, "allocated") - before
        self._filled[ordinal] += taken
        return give_back
