"""A span's figures."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

Attribution = Literal["pid", "matched", "device", "allocator"]
"""How memory was known to be the job's."""
BEST_FIRST: tuple[Attribution | None, ...] = (None, "pid", "matched", "device", "allocator")
F = TypeVar("F", bound="Figures")


class Parts(NamedTuple):
    """Where memory was: in a framework's allocator, outside any, or in a child process."""

    pool: int = 0
    outside: int = 0
    children: int = 0

    def plus(self, other: "Parts") -> "Parts":
        """The sum, place by place."""
        return Parts(self.pool + other.pool, self.outside + other.outside, self.children + other.children)


@dataclass(frozen=True)
class Figures:
    """What a job did on one GPU in one span. Memory is in bytes, and an unknown figure is None."""

    duration: float
    """Seconds."""
    peak: int | None = None
    """The most memory in use at one time, without caches, holds and this process's context."""
    added: int | None = None
    """`peak` less `start`."""
    kept: int | None = None
    """In use at the end less at the start."""
    footprint: int | None = None
    """The driver's highest total, as `nvidia-smi` shows it."""
    start: int | None = None
    mean: int | None = None
    """The time-weighted footprint above the start's."""
    load: float | None = None
    """Percent of the time that the job kept the GPU busy."""
    energy: float | None = None
    """Joules, for the whole GPU."""
    others: int | None = None
    """The neighbours' most memory."""
    shared: bool | None = None
    """Someone else was on the GPU, so `load` is an estimate."""
    exact: bool = False
    """False when a sampled or lower-bound part contributed."""
    attribution: Attribution | None = None
    total: int | None = None
    """The GPU's size."""
    capacity: int | None = None
    """The most that can be allocated on it: `total` less what the driver reserves for itself."""
    added_parts: Parts = Parts()  # noqa: RUF009
    """How far each part rose. They may not have done so at one time."""
    kept_parts: Parts = Parts()  # noqa: RUF009
    new_context: bool = False
    """A context of unknown size was made in this span, so memory that outlasted it may pass for context."""
    load_ticks: int = 0
    """How many of the driver's 200 ms ticks `load` rests on."""
    reason: str | None = None
    """Why memory figures are unknown."""
    load_reason: str | None = None
    """Why `load` is unknown."""
    lower_bound: bool = False
    """`peak` and `added` may have been higher, for the `reason` given. If nothing was seen, they are None."""

    @property
    def power(self) -> float | None:
        """The whole GPU's mean watts."""
        return self.energy / self.duration if self.energy is not None and self.duration else None


@dataclass(frozen=True)
class Usage(Figures):
    """A span's figures by UUID, and at the top level the largest among the GPUs that the job used."""

    devices: Mapping[str, Figures] = field(default_factory=dict)
    simulated: bool = False


def copy_as(kind: type[F], figures: Figures, **changes: object) -> F:
    """Like `dataclasses.replace`, which takes ten times as long, and can also make a `Usage` of `Figures`."""
    copy = object.__new__(kind)
    vars(copy).update(vars(figures), **changes)
    return copy


def without_false_zeros(figures: F) -> F:
    """A lower bound of 0 says nothing, so it is unknown."""
    if figures.lower_bound and 0 in (figures.added, figures.peak):
        return copy_as(type(figures), figures, added=figures.added or None, peak=figures.peak or None)
    return figures


def unknown(duration: float, reason: str | None, total: int | None = None) -> Figures:
    """Figures of which only the time, and perhaps the GPU's size, is known."""
    return Figures(duration, total=total, reason=reason, load_reason=reason)


def weaker(first: Attribution | None, second: Attribution | None) -> Attribution | None:
    """The one that is less to be trusted."""
    return first if first == second else max(first, second, key=BEST_FIRST.index)
