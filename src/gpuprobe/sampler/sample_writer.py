"""Writes the sampler's part of a recording: GPUs, processes, samples, ticks and gaps."""

from collections.abc import Sequence

from gpuprobe import _process, driver
from gpuprobe.recording.records import (
    GapRecord,
    GPUsRecord,
    ListedGPU,
    ProcessRecord,
    Record,
    Role,
    SampleRecord,
    TickRecord,
)
from gpuprobe.recording.writer import Sink
from gpuprobe.sampler.gpu_tracker import GPUTracker
from gpuprobe.sampler.process_roles import ProcessRoles

_HEARTBEAT = 1.0
_STALLED = "the NVIDIA driver did not answer"


class SampleWriter:
    """Writes what changes to every open recording."""

    def __init__(self, by: str, roles: ProcessRoles) -> None:
        self._by, self._roles = by, roles
        self.trackers: Sequence[GPUTracker] = ()
        self.time = 0.0
        """That of the records to come."""
        self._sinks: dict[int, Sink] = {}
        self._written_roles: dict[int, Role] = {}
        self._written_loads: dict[int, object] = {}
        self._last_tick = 0.0
        self._stalled = False

    def _write(self, record: Record) -> None:
        for sink in list(self._sinks.values()):
            sink.write(record)

    def open(self, key: int, descriptor: int) -> None:
        """Start writing to one more file. It needs the present state, which the others get again."""
        self._sinks[key] = Sink(descriptor)
        gpus = [tracker.gpu for tracker in self.trackers]
        listed = [ListedGPU(gpu.uuid, gpu.index, gpu.name, gpu.total, gpu.instance) for gpu in gpus]
        sizes = {gpu.uuid: driver.context_size.remembered(gpu) for gpu in gpus}
        self._write(
            GPUsRecord(self._by, self.time, listed, {uuid: size for uuid, size in sizes.items() if size})
        )
        self._restate()

    def _restate(self) -> None:
        self._written_roles, self._written_loads, self._stalled = {}, {}, False
        for tracker in self.trackers:
            self.sample(tracker)
        self.tick()

    def close(self, key: int) -> None:
        """Stop writing to a file."""
        if sink := self._sinks.pop(key, None):
            sink.close()

    def take_error(self) -> str | None:
        """Why a file could not be written. It is written to no more."""
        for key, sink in self._sinks.items():
            if sink.error:
                self.close(key)
                return sink.error
        return None

    def _introduce(self, pid: int) -> None:
        role = self._roles.role(pid)
        if self._written_roles.get(pid) == role:
            return
        self._written_roles[pid] = role
        local = role in ("own", "child", "other") and not self._roles.matched
        name = _process.name(pid) if local else None
        self._write(ProcessRecord(self._by, self.time, pid, role, name, matched=role == "own" and not local))

    def sample(self, tracker: GPUTracker) -> None:
        """Write a GPU's memory, or that it is unknown."""
        if not (self._sinks and tracker.wanted):
            return
        snapshot = tracker.snapshot
        for pid in snapshot.pids:
            self._introduce(pid)
        if snapshot.error:
            self._write(GapRecord(self._by, self.time, snapshot.error, tracker.position))
            self._written_loads.pop(tracker.position, None)
            return
        used = snapshot.used if snapshot.memory else None
        rows = None if snapshot.rows is None else list(snapshot.rows.items())
        self._write(SampleRecord(self._by, self.time, tracker.position, used, rows, snapshot.hidden))

    def tick(self) -> None:
        """Write the loads that have changed, or now and then a sign of life."""
        if self._stalled:
            self._restate()
        elif self._sinks:
            self._written_roles = {
                pid: role for pid, role in self._written_roles.items() if pid in self._roles.known
            }
            self._write_loads()

    def _write_loads(self) -> None:
        readable = [tracker for tracker in self.trackers if tracker.wanted and not tracker.snapshot.error]
        changed = [each for each in readable if self._written_loads.get(each.position) != each.loads]
        if changed or self.time - self._last_tick >= _HEARTBEAT:
            self._last_tick = self.time
            self._written_loads |= {each.position: each.loads for each in changed}
            self._write(TickRecord(self._by, self.time, [(each.position, *each.loads) for each in changed]))

    def heartbeat(self, time: float) -> None:
        """Write that the sampler was alive at `time`."""
        self._write(TickRecord(self._by, round(time, 6), []))

    def stall(self, since: float) -> None:
        """Write, once, that the driver has not answered since then."""
        if not self._stalled:
            self._stalled = True
            self._write(GapRecord(self._by, round(since, 6), _STALLED))
