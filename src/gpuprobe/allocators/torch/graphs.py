"""The private pools of CUDA graphs.

torch counts a pool's free blocks as cache. But a graph writes to them whenever it is replayed, and nothing
else can have them, so they are in use for as long as the graph lives.
"""

import gc
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from gpuprobe.allocators.torch.counters import Counters, wrap
from gpuprobe.allocators.torch.segments import PoolId, segments


class _Look(NamedTuple):
    """What the segments showed, and when it is worth looking again."""

    pools: frozenset[PoolId]
    captures: int
    allocated: int
    """A tensor in a pool may have been freed once torch has less than this allocated."""
    free_bytes: int


class GraphPools:
    """Knows which graphs live. torch's statistics cannot tell their pools from those of dead graphs."""

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._graphs: weakref.WeakSet[Any] = weakref.WeakSet()
        self._captures = 0
        self._looks: dict[int, _Look] = {}
        wrap(torch.cuda.CUDAGraph, "capture_end", self._captured)

    def _captured(self, original: Callable[..., Any], graph: Any, *args: Any, **kwargs: Any) -> Any:
        self._graphs.add(graph)
        self._captures += 1
        return original(graph, *args, **kwargs)

    def find_earlier_graphs(self) -> None:
        """Those that were captured before we watched. It takes some 50 ms."""
        kind = self._torch.cuda.CUDAGraph
        self._graphs.update(each for each in gc.get_objects() if issubclass(type(each), kind))

    def _live_pools(self) -> frozenset[PoolId]:
        pools = set()
        for graph in list(self._graphs):
            with suppress(RuntimeError):  # it was reset, or its capture failed
                pools.add(tuple(graph.pool()))
        return frozenset(pools)

    def free_bytes(self, ordinal: int, counters: Counters) -> int:
        """The part of the live graphs' pools that torch does not count as allocated."""
        if not self._graphs or not (pools := self._live_pools()):
            return 0
        look = self._looks.get(ordinal)
        if not look or look[:2] != (pools, self._captures) or counters.allocated < look.allocated:
            self._looks[ordinal] = look = self._look(ordinal, pools, counters)
        return look.free_bytes

    def _look(self, ordinal: int, pools: frozenset[PoolId], counters: Counters) -> _Look:
        private = [each for each in segments(self._torch, ordinal) or () if each.private_pool in pools]
        has_tensors = any(each.used_blocks for each in private)
        free = sum(sum(each.free_blocks) for each in private)
        return _Look(pools, self._captures, counters.allocated if has_tensors else 0, free)
