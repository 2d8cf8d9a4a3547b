"""What a recording says about the GPUs over time. Times are seconds from the recording's start."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from gpuprobe.accounting.edges import Edge
from gpuprobe.recording.lines import Lines
from gpuprobe.recording.records import (
    JOB_ROLES,
    GapRecord,
    NoteRecord,
    ProcessRecord,
    Role,
    SampleRecord,
    TickRecord,
)
from gpuprobe.recording.sources import Source


class Sample(Struct, gc=False):
    """A GPU's memory, which stays so until the next sample or gap."""

    time: float
    source: Source
    uuid: str
    used: int | None
    hidden: int
    """Memory of neighbours that the driver does not list."""
    processes: Mapping[int, int | None] | None
    roles: Mapping[int, Role]
    """Has every PID in `processes`. It changes as the iteration goes on."""

    def is_the_jobs(self, pid: int) -> bool:
        """Whether a process is the source or one of its children."""
        return self.roles[pid] in JOB_ROLES


class Tick(Struct, gc=False):
    """Load and power, which stay so until the GPU's next tick or gap."""

    time: float
    source: Source
    gpus: Sequence[tuple[str, int | None, int | None, float | None]]
    """UUID, the GPU's load, the job's load, and watts; for the GPUs where one of them changed."""


class Held(Struct, gc=False):
    """How much of the source's own memory on a GPU is holds, from now on."""

    time: float
    source: Source
    uuid: str
    size: int


class Gap(Struct, gc=False):
    """Nothing is known of a GPU, or of any if `uuid` is None, until its next sample."""

    time: float
    source: Source
    uuid: str | None
    reason: str


Event = Sample | Tick | Held | Gap
_Timed = SampleRecord | TickRecord | GapRecord | ProcessRecord | Edge


class _SourceEvents:
    """Turns one source's records into events."""

    def __init__(self, source: Source, lines: Lines, origin: float) -> None:
        self._source, self._lines, self._origin = source, lines, origin
        self._uuids = [gpu.uuid for gpu in source.gpus]
        self._roles: dict[int, Role] = {}
        self._last_heard = 0.0

    def events(self, record: _Timed) -> Sequence[Event]:
        # A gap with no time was noticed only later. It starts at the sampler's last word.
        time = self._last_heard if record.t is None else max(0.0, record.t - self._origin)
        source = self._source
        if source.ended is not None and time > source.ended:
            return ()
        if isinstance(record, Edge):
            return [Held(time, source, uuid, size) for uuid, size in record.held.items()]
        self._last_heard = time
        if isinstance(record, TickRecord):
            return [Tick(time, source, [(self._uuid(gpu), *loads) for gpu, *loads in record.gpus])]  # type: ignore[misc]
        if isinstance(record, SampleRecord):
            return [self._sample(time, record)]
        if isinstance(record, GapRecord):
            return [Gap(time, source, None if record.gpu is None else self._uuid(record.gpu), record.reason)]
        self._roles[record.pid] = "own" if record.pid == source.matched else record.role
        return ()

    def _uuid(self, position: int) -> str:
        if position >= len(self._uuids):
            raise self._lines.damaged(f"a record is about GPU number {position}, which is not listed")
        return self._uuids[position]

    def _sample(self, time: float, record: SampleRecord) -> Sample:
        processes = None if record.processes is None else dict(record.processes)
        if processes and not processes.keys() <= self._roles.keys():
            raise self._lines.damaged("a sample has a process that no record has introduced")
        uuid = self._uuid(record.gpu)
        return Sample(time, self._source, uuid, record.used, record.hidden, processes, self._roles)


def events(lines: Lines, sources: Mapping[str, Source], origin: float) -> Iterator[Event]:
    """Every event of a file whose `sources` are known. Those of one GPU and source are in order of time."""
    makers = {by: _SourceEvents(source, lines, origin) for by, source in sources.items()}
    for record in lines.records(skip=[NoteRecord]):
        if isinstance(record, _Timed) and record.by in makers:
            yield from makers[record.by].events(record)
