"""What gpuprobe needs from a framework's memory pool."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol


class PoolReading(NamedTuple):
    """Bytes now, and their highs since the previous reading. Not `exact` if `peak` is an estimate."""

    used: int = 0
    peak: int = 0
    reserved: int = 0
    reserved_peak: int = 0
    exact: bool = True

    def at_rest(self) -> "PoolReading":
        """The next reading, if nothing happens."""
        return PoolReading(self.used, self.used, self.reserved, self.reserved)

    def then(self, later: "PoolReading") -> "PoolReading":
        """Two readings in a row, as one."""
        peak, reserved_peak = max(self.peak, later.peak), max(self.reserved_peak, later.reserved_peak)
        return PoolReading(later.used, peak, later.reserved, reserved_peak, self.exact and later.exact)


class Pool(Protocol):
    def attach(self, edge: Callable[[], None]) -> bool:
        """Hook into the framework if the user has imported it, and say whether it may be using a GPU.

        This imports nothing and starts nothing. The pool calls `edge` on both sides of a cache release.
        """

    def capturing(self) -> bool:
        """Whether this thread is capturing a CUDA graph, which a reading could break."""

    def read(self, ordinals: Iterable[int]) -> dict[int, PoolReading]:
        """Readings for devices that have a context."""

    def release_cache(self) -> None: ...
