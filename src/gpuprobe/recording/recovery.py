"""Rebuilds, from its samples, the last edge of a job that was killed before it could write one."""

from collections import defaultdict

from msgspec import structs

from gpuprobe.accounting.edges import DriverReading, Edge
from gpuprobe.accounting.samples import SampleTotals, split
from gpuprobe.driver import TICK
from gpuprobe.recording.events import Event, Gap, Sample, Tick
from gpuprobe.recording.sources import Source

_MAX_SILENCE = 2.0
"""Ticks are written only when they change, but a sampler that is alive is never silent for longer."""
_NO_SIZES = "the job did not finish, and the driver does not say whose memory is whose"


def says_whose(sample: Sample) -> bool:
    """Whether a sample tells the job's memory from its neighbours'."""
    if sample.processes is None:
        return False
    roles = {sample.roles[pid] for pid in sample.processes}
    if "unmatched" in roles and "own" not in roles and not sample.source.matched:
        return False  # that process may be the job
    return all(size is not None for pid, size in sample.processes.items() if sample.is_the_jobs(pid))


class LastInterval:
    """Takes a killed job's events, and makes the edge that it would have written at the last of them."""

    def __init__(self, source: Source, since: float, origin: float) -> None:
        """`since` is the time of the source's last edge, and `origin` that of the recording's start."""
        self._source, self._since, self._origin = source, since, origin
        self._time = self._ticked = since
        self._totals: defaultdict[str, SampleTotals] = defaultdict(SampleTotals)
        self._loads: dict[str, tuple[int | None, int | None]] = {}
        self._errors: dict[str, str] = {}
        self._guessed: set[str] = set()
        self._started = False

    def feed(self, event: Event) -> None:
        """Take the source's next event. Those before its last edge only set the scene."""
        time = event.time + self._origin
        self._advance(time)
        if isinstance(event, Sample):
            self._take_sample(time, event)
        elif isinstance(event, Tick):
            for uuid, load, job_load, power in event.gpus:
                self._totals[uuid].set_power(time, power)
                self._loads[uuid] = load, job_load
        elif isinstance(event, Gap):
            self._errors |= dict.fromkeys([event.uuid] if event.uuid else self._totals, event.reason)

    def _advance(self, time: float) -> None:
        if time > self._since and not self._started:
            self._started = True
            for totals in self._totals.values():
                totals.cut(self._since)
        self._time = max(self._time, time)
        self._ticked = max(self._ticked, time - _MAX_SILENCE)
        for _ in range(int((time - self._ticked) / TICK)):
            self._ticked += TICK
            for uuid, (load, job_load) in self._loads.items():
                if load is not None:
                    self._totals[uuid].add_tick(self._ticked, job_load)

    def _take_sample(self, time: float, sample: Sample) -> None:
        rows, uuid = sample.processes or {}, sample.uuid
        pids = {sample.roles[pid]: pid for pid in rows}
        job = [pid for pid in rows if sample.is_the_jobs(pid)]
        self._totals[uuid].update(time, split(rows, sample.hidden, pids.get("own"), job))
        if not self._started:
            self._errors.pop(uuid, None)
        elif "guessed" in pids:
            self._guessed.add(uuid)
        if not says_whose(sample):
            self._errors[uuid] = _NO_SIZES

    def _reading(self, uuid: str) -> DriverReading:
        reading = structs.replace(
            self._totals[uuid].cut(self._time),
            total=next(gpu.total for gpu in self._source.gpus if gpu.uuid == uuid),
            no_load=uuid in self._loads and self._loads[uuid][0] is None,
            attribution="matched" if self._source.matched else "pid",
            error=self._errors.get(uuid),
        )
        return structs.replace(reading, attribution="device") if uuid in self._guessed else reading

    def edge(self) -> Edge | None:
        """None if nothing was recorded after the job's last edge."""
        if not self._started:
            return None
        readings = {uuid: self._reading(uuid) for uuid in self._totals}
        return Edge(
            "", self._time, gpus=readings, bare_contexts=dict(self._source.bare_contexts), rebuilt=True
        )
