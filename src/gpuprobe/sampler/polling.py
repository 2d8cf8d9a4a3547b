"""Reads one GPU's memory and processes from the driver."""

from collections import deque
from collections.abc import Callable

from msgspec import Struct, structs

from gpuprobe._time import now
from gpuprobe.driver import Memory, Monitor, steady_reading, unexplained
from gpuprobe.errors import DriverError

NO_FIGURES = "the driver gives neither this GPU's memory nor its processes'"
_CONFIRMATIONS = 3


class Snapshot(Struct, frozen=True):
    """A GPU's memory at one poll. With an `error`, the rest is from the last poll that worked."""

    memory: Memory | None = None
    rows: dict[int, int | None] | None = None
    """Bytes by PID. None if the driver gives no list."""
    hidden: int = 0
    """Memory of neighbours that the driver does not list."""
    error: str | None = None

    @property
    def used(self) -> int:
        """The whole GPU's bytes; 0 if unknown."""
        return self.memory.used if self.memory else 0

    @property
    def pids(self) -> list[int]:
        """The listed processes."""
        return list(self.rows or ())


def without_probes(snapshot: Snapshot, is_probe: Callable[[int], bool]) -> Snapshot:
    """As if the processes that samplers start, to learn a context's size, were not there."""
    rows, memory = snapshot.rows or {}, snapshot.memory
    probes = {pid: size or 0 for pid, size in rows.items() if is_probe(pid)}
    if not probes:
        return snapshot
    if memory:
        taken = min(memory.used, sum(probes.values()))
        memory = Memory(memory.used - taken, memory.free + taken)
    return Snapshot(memory, {pid: size for pid, size in rows.items() if pid not in probes})


class Poller:
    """Polls one GPU. Listing processes is costly, so it does that only when the GPU's memory has moved."""

    def __init__(self, monitor: Monitor, uuid: str, is_probe: Callable[[int], bool]) -> None:
        self._monitor, self._uuid, self._is_probe = monitor, uuid, is_probe
        self.call_time = 0.0
        """Seconds that the driver took for the last reading of memory."""
        self._unexplained: deque[int] = deque(maxlen=_CONFIRMATIONS)
        self._settled = False

    @property
    def may_hide_a_process(self) -> bool:
        """Whether the last poll found memory that no listed process has, confirmed or not."""
        return bool(self._unexplained and self._unexplained[-1])

    def poll(self, last: Snapshot, relist: bool) -> Snapshot:
        """The GPU now. With `relist`, its processes are listed even if its memory has not moved."""
        try:
            started = now()
            memory = self._monitor.memory(self._uuid)
            self.call_time = now() - started
            unmoved = memory is not None and memory == last.memory and not last.error
            if unmoved and self._settled and not relist:
                return last
            memory, listed = steady_reading(self._monitor, self._uuid, memory)
        except DriverError as error:
            return structs.replace(last, error=str(error))
        rows = None if listed is None else {row.pid: row.memory for row in listed}
        return self._with_hidden(without_probes(Snapshot(memory, rows), self._is_probe), last)

    def _with_hidden(self, snapshot: Snapshot, last: Snapshot) -> Snapshot:
        """A block freed and made again between our calls looks unexplained once, but not time after time."""
        memory, rows = snapshot.memory, snapshot.rows
        if rows is not None and None not in rows.values():
            self._unexplained.append(unexplained(memory.used, rows.values()) if memory else 0)
        elif memory:
            self._unexplained.append(0)
        else:
            return structs.replace(last, error=NO_FIGURES)
        self._settled = len(set(self._unexplained)) == 1
        return Snapshot(memory, rows, min(self._unexplained))
