"""The processes that wrote to a recording."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gpuprobe.driver import GPU
from gpuprobe.recording.records import JOB_ROLES, GPUsRecord, ProcessRecord


@dataclass(eq=False)
class Source:
    """A process that wrote to the recording, and what its records have said of it."""

    pid: int
    host: str
    label: str | None = None
    nested: bool = False
    """A child that added its stages to its parent's recording."""
    gpus: Sequence[GPU] = ()
    bare_contexts: Mapping[str, int] = field(default_factory=dict)
    matched: int | None = None
    """The PID under which the driver lists it, where that is not `pid`."""
    names: dict[int, str] = field(default_factory=dict)
    """Process names by PID, where known."""
    job_pids: set[int] = field(default_factory=set)
    """Every PID, as the driver lists them, that was its own or a child's at some time."""
    has_holds: bool = False
    """Whether any of its edges tells of a hold."""
    ended: float | None = None
    """When it stopped recording. None if it was killed, or is still running."""

    def learn_gpus(self, record: GPUsRecord) -> None:
        """Take note of the machine's GPUs."""
        self.gpus = [
            GPU(gpu.index, gpu.uuid, gpu.name, gpu.total, instance=gpu.instance) for gpu in record.gpus
        ]
        self.bare_contexts = record.bare_contexts

    def learn_process(self, record: ProcessRecord) -> None:
        """Take note of a process on one of them."""
        if record.role in JOB_ROLES:
            self.job_pids.add(record.pid)
        if record.matched:
            self.matched = record.pid
        elif record.name:
            self.names[record.pid] = record.name
