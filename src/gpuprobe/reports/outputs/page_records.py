"""What the page's scripts get, as JSON. Long lists hold differences, which are shorter to write."""

from msgspec import Struct, field


class PageLayer(Struct, frozen=True):
    """One owner's memory at each of its GPU's `times`."""

    kind: str
    name: str
    mib: list[int]


class PageGPU(Struct, frozen=True, rename="camel"):
    """One GPU's chart."""

    label: str
    name: str
    uuid: str
    mib: float | None
    shown: bool
    sources: list[int]
    """Whose bands belong over it."""
    times: list[int]
    layers: list[PageLayer]
    gaps: dict[int, str]
    """The reason for each place in `times` at which memory is unknown."""
    work_times: list[int]
    load: list[int | None]
    job_load: list[int | None] | None
    """None if it is all of `load`."""
    power: list[int | None]


class PageRow(Struct, omit_defaults=True):
    """One row of the table, and its bands."""

    kind: str
    name: str
    texts: list[str]
    values: list[float | list[int]]
    """For sorting. An unknown figure is the place of its reason in `reasons`, in a list."""
    details: list[str] = field(default_factory=list)
    marks: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    gpu: int | None = None
    """The one to which it added most."""
    windows: dict[int, list[int]] = field(default_factory=dict)
    """Starts and ends, by source."""


class PageColumn(Struct, frozen=True):
    """A heading, and what hovering over it says."""

    heading: str
    meaning: str


class PageData(Struct, frozen=True):
    """`report`, in model.js."""

    ticks: int
    extent: tuple[float, float]
    resolution: float
    sources: list[str]
    gpus: list[PageGPU]
    columns: list[PageColumn]
    rows: list[PageRow]
    reasons: list[str]
