"""One GPU as placement sees it: its readings, its processes and the leases on it. Pure."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from gpuprobe._text import printable
from gpuprobe.driver import Device
from gpuprobe.sharing.entries import Entry
from gpuprobe.units import format_size

SOMEONE = "?"


@dataclass(frozen=True)
class Occupant:
    """A process on a GPU, with its ancestors as far as they can be told."""

    pid: int
    memory: int | None
    lineage: tuple[str, ...] = ()
    """Empty if the PID means nothing here, as in a container. It starts with SOMEONE if only the ancestors
    are known."""
    compute: bool = True
    name: str | None = None

    @property
    def key(self) -> str | None:
        """The process's own key in the ledger, if it has a lineage."""
        return self.lineage[0] if self.lineage else None

    @property
    def identified(self) -> bool:
        """Whether it is known which process this is."""
        return self.key not in (None, SOMEONE)

    @property
    def nameless(self) -> bool:
        """Whether it is a compute process of which not even an ancestor is known."""
        return self.compute and not self.lineage

    def __str__(self) -> str:
        who = f"{printable(self.name)} (pid {self.pid})" if self.name else f"pid {self.pid}"
        return who if self.memory is None else f"{who} with {format_size(self.memory)}"


def _common_lineage(lineages: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """What can be said of a process that is one of these."""
    first, *others = lineages
    if not others:
        return first
    ancestors = [key for key in first if all(key in other for other in others)]
    return (SOMEONE, *ancestors)


def account_for(occupants: Sequence[Occupant], present: Collection[tuple[str, ...]]) -> tuple[Occupant, ...]:
    """Give lineages to the rows that have none, where the driver lists host PIDs.

    If as many processes are known to be `present` as there are nameless rows, those rows are theirs, though
    with several there is no telling which is whose.
    """
    named = {occupant.key for occupant in occupants}
    missing = [lineage for lineage in present if lineage[0] not in named]
    nameless = sum(occupant.nameless for occupant in occupants)
    if not missing or len(missing) != nameless:
        return tuple(occupants)
    lineage = _common_lineage(missing)
    return tuple(replace(each, lineage=lineage) if each.nameless else each for each in occupants)


def memory_of(occupants: Iterable[Occupant]) -> int:
    """The memory of these processes together. What is unknown counts as nothing."""
    return sum(occupant.memory or 0 for occupant in occupants)


@dataclass(frozen=True)
class View:
    """One GPU at one moment, with its processes and the leases on it."""

    device: Device
    occupants: tuple[Occupant, ...] = ()
    leases: tuple[Entry, ...] = ()

    @property
    def uuid(self) -> str:
        """The GPU's UUID."""
        return self.device.uuid

    @property
    def capacity(self) -> int | None:
        """The most that could ever be free."""
        used, free = self.device.used, self.device.free
        return None if used is None or free is None else used + free

    @property
    def percent_used(self) -> float | None:
        """The memory in use, as a percentage of the capacity."""
        used, capacity = self.device.used, self.capacity
        return 100 * used / capacity if used is not None and capacity else None

    @property
    def admits_one_process(self) -> bool:
        """Whether the GPU is in exclusive compute mode."""
        return self.device.compute_mode == "exclusive"

    @property
    def empty(self) -> bool:
        """Whether it is certain that nothing is on the GPU."""
        return self.device.processes == () and self.device.unexplained == 0

    @property
    def load(self) -> int | None:
        """The driver's figure lags by 300 ms, so that of a GPU known to be empty is stale."""
        return 0 if self.empty and self.device.load is not None else self.device.load

    def rivals(self, want: Entry) -> list[Entry]:
        """The leases that `want` must respect: all but those of its own process and its ancestors."""
        return [lease for lease in self.leases if not lease.encloses(want)]

    def outer(self, want: Entry) -> list[Entry]:
        """The leases inside which `want` lies."""
        return [lease for lease in self.leases if lease.encloses(want) and lease.kind != "context"]

    def use(self, owner: str) -> int:
        """The memory of a process and its descendants, as far as it can be told."""
        return memory_of(occupant for occupant in self.occupants if owner in occupant.lineage)

    def own_memory(self, want: Entry) -> int:
        """The memory of the very process that asks, without its descendants."""
        return memory_of(occupant for occupant in self.occupants if occupant.key == want.owner)

    def strangers(self, want: Entry) -> list[Occupant]:
        """The compute processes of other jobs."""
        outer = self.outer(want)
        groups = {entry.group for entry in (want, *outer) if entry.alone}
        job_roots = {want.owner, *groups}
        ancestors = want.lineage if outer else ()  # inside a lease, they are part of the same job
        return [
            occupant
            for occupant in self.occupants
            if occupant.compute and job_roots.isdisjoint(occupant.lineage) and occupant.key not in ancestors
        ]

    def _spent(self, lease: Entry) -> int:
        return max(0, self.use(lease.owner) - lease.base[self.uuid]) if self.uuid in lease.base else 0

    def _unspent(self, lease: Entry) -> int:
        return max(0, (lease.size or 0) - lease.held - self._spent(lease))

    def promised(self, leases: Sequence[Entry]) -> int:
        """The unspent bytes of `leases`. One that lies inside another draws on that one's bytes."""
        return sum(
            max(self._unspent(lease), self.promised([inner for inner in leases if _inside(inner, lease)]))
            for lease in _outermost(leases)
        )

    def room(self, want: Entry) -> int | None:
        """Free memory, less what is promised to others."""
        free = self.device.free
        return None if free is None else max(0, free - self.promised(self.rivals(want)))

    def eventual_room(self, want: Entry) -> int | None:
        """The free memory to expect once the leases of others have ended."""
        free, used, rivals = self.device.free, self.device.used, self.rivals(want)
        if free is None or used is None:
            return None
        anonymous = max(0, used - memory_of(occupant for occupant in self.occupants if occupant.identified))
        presumed = sum(anonymous if lease.whole else self._unspent(lease) for lease in rivals)
        known = sum(lease.held + self._spent(lease) for lease in _outermost(rivals))
        return free + min(used, known + min(anonymous, presumed))


def _inside(inner: Entry, outer: Entry) -> bool:
    """Whether `inner` draws on the bytes of `outer`. A hold's bytes are allocated, so nobody can."""
    return outer.kind != "hold" and outer.since < inner.since and outer.encloses(inner)


def _outermost(leases: Sequence[Entry]) -> list[Entry]:
    return [lease for lease in leases if not any(_inside(lease, outer) for outer in leases)]
