"""Where the process list is of no use, the whole GPU's change is all there is to go by."""

from msgspec import structs

from gpuprobe.accounting.edges import DriverReading
from gpuprobe.accounting.samples import SampleTotals, Share


def as_childrens(reading: DriverReading) -> DriverReading:
    """A process with no context of its own has what was taken for its own memory in its children."""
    return structs.replace(
        reading, own=0, own_max=0, own_low=None, children=reading.own, children_max=reading.own_max
    )


class WholeGPU:
    """Takes all that a GPU has gained, since its owners were last known, for the job's own."""

    def __init__(self) -> None:
        self.totals = SampleTotals()
        self.base: int | None = None
        """The memory that is taken to be others'. None before the first look."""
        self._used = 0
        self._shared: bool | None = False

    def update(self, time: float, used: int, shared: bool | None) -> None:
        """Take a sample."""
        self._used, self._shared = used, shared
        others = 0 if shared is False else None
        self.totals.update(time, Share(used - min(self.base or 0, used), 0, others, shared))

    def start_again(self, time: float, base: int) -> None:
        """Count from `base` from now on, and forget the highs so far."""
        self.base = base
        self.update(time, self._used, self._shared)
        self.totals.cut(time)

    def follow_down(self) -> None:
        """Others cannot have more than the whole GPU has now."""
        self.base = min(self.base or 0, self._used)
