"""What gpuprobe needs from a framework's allocator."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct, structs

from gpuprobe._json import Bytes

Caveat = Literal["failed_request", "unreported_cache", "vanished_cache", "unreadable"]
"""Why a reading is less than the whole story.

- `failed_request`: it took memory from the driver for a request that then failed, and gave it back.
- `unreported_cache`: it was used, and does not say how much it has taken from the driver.
- `vanished_cache`: memory that it took from the driver is no longer in its count, so may pass for direct.
- `unreadable`: a library may be reusing memory that it does not tell us about. Only this one lasts.
"""


class AllocatorReading(Struct, array_like=True, frozen=True, gc=False):
    """An allocator's bytes on one GPU now, and their highs since the previous reading."""

    used: Bytes = 0
    peak: Bytes = 0
    reserved: Bytes = 0
    """What it has taken from the driver: `used`, and its cache."""
    reserved_peak: Bytes = 0
    exact: bool = True
    """False if `peak` is an estimate."""
    caveats: tuple[str, ...] = ()
    """Each is a `Caveat`, or one of a later release."""
    unseen: Bytes = 0
    """How much higher than `peak` it may have been."""

    def brief(self) -> tuple[object, ...]:
        """Its fields as they are stored: the last two only if they say something."""
        fields = structs.astuple(self)
        return fields if self.caveats or self.unseen else fields[:-2]

    def at_rest(self) -> "AllocatorReading":
        """The next reading, if nothing happens."""
        lasting = UNREADABLE.caveats if "unreadable" in self.caveats else ()
        return AllocatorReading(self.used, self.used, self.reserved, self.reserved, True, lasting)

    def then(self, later: "AllocatorReading") -> "AllocatorReading":
        """Two readings in a row, as one."""
        peak = max(self.peak, later.peak)
        return structs.replace(
            later,
            peak=peak,
            unseen=max(self.peak + self.unseen, later.peak + later.unseen) - peak,
            reserved_peak=max(self.reserved_peak, later.reserved_peak),
            exact=self.exact and later.exact,
            caveats=self.caveats + later.caveats,
        )

    def plus(self, other: "AllocatorReading") -> "AllocatorReading":
        """Two allocators on one GPU, as one."""
        return AllocatorReading(
            self.used + other.used,
            self.peak + other.peak,
            self.reserved + other.reserved,
            self.reserved_peak + other.reserved_peak,
            self.exact and other.exact,
            self.caveats + other.caveats,
            self.unseen + other.unseen,
        )


UNREADABLE = AllocatorReading(caveats=("unreadable",))


class Cache(NamedTuple):
    """Memory that an allocator has free for its own use, and cannot give back to the driver."""

    size: int | None = 0
    """None if the allocator does not say."""
    largest_block: int = 0
    """The largest request that it is sure to serve."""
    reserved: int = 0
    """All that it is known to have of the driver's memory, in use or not."""


class Allocator(Protocol):
    """One framework's allocator. A GPU is named by its CUDA ordinal, and already has a context."""

    def attach(self, edge: Callable[[], None]) -> bool:
        """Hook into the framework if the user has imported it, and say whether it may be using a GPU.

        This imports nothing and starts nothing. It calls `edge` on both sides of a cache release.
        """

    def capturing(self) -> bool:
        """Whether this thread is capturing a CUDA graph, which a reading could break."""
        return False

    def read(self, ordinals: Iterable[int]) -> dict[int, AllocatorReading]:
        """Readings of these GPUs. One that it has not used may be left out."""

    def release_cache(self) -> None:
        """Give the driver back as much as the allocator can."""
        return

    def cache(self, ordinal: int) -> Cache:
        """What is still cached after `release_cache`."""
        return Cache()

    def fill_cache(self, ordinal: int) -> Callable[[], None]:
        """Take as much of `cache` as can be had. Readings leave it out. Returns what gives it back."""
        return lambda: None


SMALLEST_BLOCK = 512
"""torch and CuPy round every request up to a multiple of this."""


def fill(size: int, take: Callable[[int], bool]) -> None:
    """Take up to `size` bytes, in pieces as large as possible. `take` says whether a piece was to be had."""
    piece = size
    while (piece := min(piece, size) // SMALLEST_BLOCK * SMALLEST_BLOCK) > 0:
        if take(piece):
            size -= piece
        else:
            piece //= 2
