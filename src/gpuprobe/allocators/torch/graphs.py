"""The private pools of CUDA graphs.

torch counts a pool's free blocks as cache. But a graph writes to them whenever it is replayed, and nothing
else can have them, so they are in use for as long as the graph lives.
"""

import gc
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from gpuprobe._guard import Guard
from gpuprobe._time import TimeBudget, now
from gpuprobe.allocators.torch.counters import Counters, wrap
from gpuprobe.allocators.torch.segments import PoolId, segments


class _Look(NamedTuple):
    """What the segments showed."""

    free_bytes: int
    frees: int | None
    """How many blocks torch had freed by then. None if the pools had none that could be."""


class GraphPools:
    """Knows which graphs live. torch's statistics cannot tell their pools from those of dead graphs."""

    def __init__(self, torch: Any, edge: Callable[[], None]) -> None:
        """It calls `edge` where a pool begins or ceases to count, so that peaks fall on the right side."""
        self._torch, self._edge = torch, edge
        self._live: dict[int, PoolId] = {}
        """By the id of the graph."""
        self.ever_used: set[PoolId] = set()
        self._looks: dict[int, _Look] = {}
        self._budget = TimeBudget(now())
        wrap(torch.cuda.CUDAGraph, "capture_end", self._captured)
        wrap(torch.cuda.CUDAGraph, "reset", self._resets)

    def _captured(self, original: Callable[..., Any], graph: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(graph, *args, **kwargs)
        with Guard():
            self._follow(graph)
            self._edge()
        return result

    def _resets(self, original: Callable[..., Any], graph: Any, *args: Any, **kwargs: Any) -> Any:
        self._forget(id(graph))
        return original(graph, *args, **kwargs)

    def _follow(self, graph: Any) -> None:
        if self._torch.cuda.get_allocator_backend() == "native":  # the other counts graphs' memory itself
            self._live[id(graph)] = pool = tuple(graph.pool())
            self.ever_used.add(pool)
            self._looks.clear()
            weakref.finalize(graph, self._forget, id(graph)).atexit = False

    def _forget(self, graph_id: int) -> None:
        if graph_id in self._live:
            self._edge()
            del self._live[graph_id]
            self._looks.clear()

    def find_earlier_graphs(self) -> None:
        """Follow those that were captured before we watched. It takes some 50 ms."""
        kind = self._torch.cuda.CUDAGraph
        for graph in [each for each in gc.get_objects() if issubclass(type(each), kind)]:
            with suppress(RuntimeError):  # it has not been captured, or was reset
                self._follow(graph)

    def free_bytes(self, ordinal: int, counters: Counters) -> tuple[int, bool]:
        """What torch does not count as allocated of the live graphs' pools, and whether that is sure.

        Any block that torch frees may be a pool's. In a hot loop there is no time to look after each.
        """
        if not self._live:
            return 0, True
        look, started = self._looks.get(ordinal), now()
        if look and look.frees in (None, counters.frees):
            return look.free_bytes, True
        if look and not self._budget.allows(started):
            return look.free_bytes, False
        self._looks[ordinal] = look = self._look(ordinal, counters)
        self._budget.spend(now() - started)
        return look.free_bytes, True

    def _look(self, ordinal: int, counters: Counters) -> _Look:
        pools = set(self._live.values())
        private = [each for each in segments(self._torch, ordinal) or () if each.private_pool in pools]
        has_tensors = any(each.used_blocks for each in private)
        return _Look(sum(sum(each.free_blocks) for each in private), counters.frees if has_tensors else None)
