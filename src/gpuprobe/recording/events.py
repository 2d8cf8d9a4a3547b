"""What a recording says about the GPUs over time. Times are seconds from the recording's start."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence

from msgspec import Struct

from gpuprobe.recording.records import JOB_ROLES, Role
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


class LoadSeries(Struct, gc=False):
    """One GPU's ticks, as columns of one length. Each value holds from its time until the next."""

    uuid: str
    times: Sequence[float]
    loads: Sequence[float | None]
    job_loads: Sequence[float | None]
    watts: Sequence[float | None]

    def until(self, end: float) -> "LoadSeries":
        """Without the ticks after `end`."""
        count = bisect_right(self.times, end)
        if count == len(self.times):
            return self
        columns = self.loads[:count], self.job_loads[:count], self.watts[:count]
        return LoadSeries(self.uuid, self.times[:count], *columns)


class TickBatch(Struct, gc=False):
    """Many ticks in a row, from `time` on."""

    time: float
    source: Source
    gpus: Sequence[LoadSeries]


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


Event = Sample | Tick | TickBatch | Held | Gap
