"""One GPU's memory at an edge, and its highs between two edges.

In use = the allocators' use + outside + children. Outside = direct - the context. Direct = the driver's
figure for the process - what its allocators have reserved - its holds.
"""

from msgspec import Struct

from gpuprobe.accounting.context import Context
from gpuprobe.accounting.edges import DriverReading
from gpuprobe.accounting.figures import Attribution, Figures, weaker
from gpuprobe.allocators import AllocatorReading


class Level(Struct, eq=False, gc=False):
    """One GPU at an edge. A new one is made whenever anything about the GPU changes."""

    time: float = 0.0
    driver: DriverReading = DriverReading()
    allocator: AllocatorReading = AllocatorReading()
    held: int = 0
    direct: int = 0
    """What the process has straight from the driver, its context included."""
    context: Context | None = None
    reserved_high: int = 0
    """The allocators' most reserved since they and the driver were last in step."""
    unreported: int = 0
    """What an allocator that does not report its cache is taken to have reserved."""
    area: float = 0.0
    """Byte-seconds of footprint so far."""
    energy: float = 0.0
    """Joules so far."""
    steady: tuple[int, Figures] | None = None
    """Saves work: a size of the context, and with it the figures of one second at this level."""

    @property
    def footprint(self) -> int:
        """The driver's figure for the process and its children."""
        return self.driver.own + self.driver.children

    @property
    def context_size(self) -> int:
        """0 if there is no context."""
        return self.context.size if self.context else 0

    @property
    def outside(self) -> int:
        """Memory in use that is no allocator's and no child's."""
        return max(0, self.direct - self.context.size) if self.context else 0

    @property
    def in_use(self) -> int:
        """The whole sum."""
        return self.allocator.used + self.outside + self.driver.children

    def area_at(self, time: float) -> float:
        """`area`, if nothing changes until `time`."""
        return self.area + self.footprint * (time - self.time)

    def energy_at(self, time: float) -> float:
        """`energy`, if nothing changes until `time`."""
        return self.energy + (self.driver.power or 0.0) * (time - self.time)


class Interval(Struct, frozen=True, gc=False):
    """One GPU's highs from one edge to a later one.

    Those that include the context keep it until they are used, since its size may yet fall.
    """

    peak: int = 0
    """The most in use, as far as that does not depend on the context's size."""
    peak_with_context: int = 0
    context: Context | None = None
    direct: int = 0
    allocator: int = 0
    allocator_at_most: int = 0
    """Above `allocator` if that is only a lower bound."""
    children: int = 0
    footprint: int = 0
    others: int = 0
    shared: bool = False
    exact: bool = True
    new_context: bool = False
    attribution: Attribution | None = None
    error: str | None = None

    @property
    def in_use(self) -> int:
        """The most in use, by the context's present size."""
        return max(self.peak, self.peak_with_context - (self.context.size if self.context else 0))

    @property
    def outside(self) -> int:
        """The most that was no allocator's and no child's."""
        return self.direct - self.context.size if self.context else 0

    def then(self, later: "Interval") -> "Interval":
        """This interval and the next, as one."""
        if self.context is later.context:
            peak, peak_with_context, direct = self.peak, self.peak_with_context, self.direct
        else:  # the earlier context has gone, so its size is final
            peak, peak_with_context, direct = self.in_use, 0, 0
        return Interval(
            max(peak, later.peak),
            max(peak_with_context, later.peak_with_context),
            later.context,
            max(direct, later.direct),
            max(self.allocator, later.allocator),
            max(self.allocator_at_most, later.allocator_at_most),
            max(self.children, later.children),
            max(self.footprint, later.footprint),
            max(self.others, later.others),
            self.shared or later.shared,
            self.exact and later.exact,
            self.new_context or later.new_context,
            weaker(self.attribution, later.attribution),
            self.error or later.error,
        )
