"""One GPU's memory over time, with holds told from the job's own use."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct, structs

_HOLD_LAG = 1.0
"""A hold is announced after the samples that show it: up to this many seconds, and `_HELD_BACK` samples."""
_HELD_BACK = 4


class Owner(NamedTuple):
    """Who has a part of a GPU's memory."""

    kind: Literal["ours", "hold", "neighbour", "unattributed"]
    """As in the CSV's column `whose`, where `ours` is the job."""
    name: str
    pid: int | None = None


HOLDS = Owner("hold", "holds")
UNLISTED = Owner("neighbour", "unlisted neighbours")
UNATTRIBUTED = Owner("unattributed", "whole GPU, owner unknown")


class MemoryPoint(Struct, gc=False):
    """Whose a GPU's memory is from `time` on. In a gap there is only a `reason`."""

    time: float
    uuid: str
    parts: Mapping[Owner, int]
    used: int | None = None
    """All the parts."""
    job: int | None = None
    """The job's footprint, holds included."""
    unsized: Sequence[Owner] = ()
    """Processes that the driver lists without a size."""
    reason: str | None = None

    @property
    def others(self) -> int | None:
        """All that is not the job's."""
        return None if self.used is None or self.job is None else self.used - self.job

    def is_like(self, other: "MemoryPoint") -> bool:
        """Whether they differ only in their time."""
        return structs.replace(self, time=other.time) == other


Holds = Mapping[Owner, int]
"""How much of each process's memory is holds."""


def with_holds_apart(memory: MemoryPoint, holds: Holds) -> MemoryPoint:
    """Holds move from their process's part, or else from the whole GPU's, to a part of their own."""
    parts = dict(memory.parts)
    for owner, held in holds.items():
        home = owner if owner in parts else UNATTRIBUTED
        size = min(held, parts.get(home, 0))
        if size:
            parts[home] -= size
            parts[HOLDS] = parts.get(HOLDS, 0) + size
    return structs.replace(memory, parts=parts)


class MemoryHistory:
    """Holds back one GPU's last few readings, since a hold or a stall is written after it began."""

    def __init__(self) -> None:
        self.settled: list[MemoryPoint] = []
        """Readings that nothing can change any more, for the caller to take away."""
        self._recent: deque[tuple[MemoryPoint, Holds]] = deque()
        self._holds: Holds = {}

    @property
    def is_empty(self) -> bool:
        """Whether there has been no reading."""
        return not self._recent

    def add(self, memory: MemoryPoint) -> None:
        """Take the next reading, if it says anything new. It never comes before the previous one."""
        recent = self._recent
        if recent:
            latest, holds = recent[-1]
            if memory.used == latest.used and memory.is_like(latest) and holds == self._holds:
                return
            if memory.time < latest.time:
                memory.time = latest.time
        recent.append((memory, self._holds))
        if len(recent) > _HELD_BACK:
            self._settle_oldest()

    def _settle_oldest(self) -> None:
        memory, holds = self._recent.popleft()
        self.settled.append(with_holds_apart(memory, holds) if holds else memory)

    def settle_all(self) -> None:
        """Nothing more will come."""
        while self._recent:
            self._settle_oldest()

    def add_gap(self, gap: MemoryPoint) -> None:
        """A stall is noticed, and written, a while after it began. Readings since then are dropped."""
        while len(self._recent) > 1 and self._recent[-1][0].time > gap.time:
            self._recent.pop()
        self.add(gap)

    def set_hold(self, time: float, owner: Owner, size: int) -> None:
        """The latest readings may already show the change, which must not pass for the job's own use."""
        before = self._holds.get(owner, 0)
        self._holds = {**self._holds, owner: size}
        if not self._recent or size == before:
            return
        showing = self._showing(owner, size - before)
        if any(time - self._recent[index][0].time > _HOLD_LAG for index in showing):
            return  # memory has not moved of late, so the sample is yet to come
        for index, moved in showing.items():
            memory, holds = self._recent[index]
            self._recent[index] = memory, {**holds, owner: before + moved}
        self.add(structs.replace(self._recent[-1][0], time=time))

    def _showing(self, owner: Owner, change: int) -> dict[int, int]:
        """The places of the last readings that would show some of a change just made, and how much."""
        latest, _ = self._recent[-1]
        home = UNATTRIBUTED if latest.job is None else owner
        base = latest.parts.get(home, 0) - change
        showing = {}
        for index in reversed(range(len(self._recent))):
            moved = self._recent[index][0].parts.get(home, 0) - base
            if not 0 < moved / change <= 1:
                break
            showing[index] = moved
        return showing
