"""The timeline thinned to a few points in each slot of time, without losing a spike or a gap."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from operator import sub

from msgspec import Struct

from gpuprobe.driver import TICK
from gpuprobe.recording import LoadSeries
from gpuprobe.reports.report import Report, ShownGPU
from gpuprobe.reports.timeline.averages import Average, Values, highest, mean, resampled
from gpuprobe.reports.timeline.memory import MemoryPoint
from gpuprobe.reports.timeline.streams import readings

_SLOTS = 24_000
"""Shared between the GPUs."""
_MIN_SLOTS = 500


class Work(Struct, gc=False):
    """A GPU's load and power from `time` on."""

    time: float
    load: float | None
    job_load: float | None
    watts: float | None


@dataclass(frozen=True)
class Curves:
    """One GPU's thinned timeline."""

    gpu: ShownGPU
    extent: tuple[float, float]
    memory: Sequence[MemoryPoint]
    work: Sequence[Work]

    @property
    def has_the_job(self) -> bool:
        """Whether the job was on the GPU, or may have been."""
        return any(point.job or (point.job is None and point.used) for point in self.memory)

    def memory_in_slots(self, sizes: Values, count: int) -> list[float | None]:
        """The highest in each of `count` equal slots, of a size for each point of `memory`."""
        return resampled([point.time for point in self.memory], sizes, self.extent, count, highest)

    def work_in_slots(self, values: Values, count: int, average: Average = mean) -> list[float | None]:
        """The average in each of `count` equal slots, of a value for each point of `work`."""
        return resampled([work.time for work in self.work], values, self.extent, count, average)


@dataclass(frozen=True)
class _Slots:
    begin: float
    width: float

    def end_of(self, time: float) -> float:
        """The end of the slot that has `time`."""
        return self.begin + (max(0.0, time - self.begin) // self.width + 1) * self.width


def telling_points(points: Sequence[MemoryPoint]) -> Sequence[MemoryPoint]:
    """Of one slot: the GPU's and the job's highest points, the lowest or a gap, and the last."""
    if len(points) <= 2:
        return points
    used = [-1 if point.used is None else point.used for point in points]
    job = [point.job or 0 for point in points]
    chosen = {used.index(max(used)), job.index(max(job)), used.index(min(used)), len(points) - 1}
    return [points[index] for index in sorted(chosen)]


class _MemoryThinner:
    """Keeps the telling points of each slot."""

    def __init__(self, slots: _Slots) -> None:
        self._slots = slots
        self._kept: list[MemoryPoint] = []
        self._waiting: list[MemoryPoint] = []
        self._until = -1.0

    def add(self, points: Sequence[MemoryPoint]) -> None:
        for point in points:
            if point.time >= self._until:
                self._kept += telling_points(self._waiting)
                self._waiting, self._until = [], self._slots.end_of(point.time)
            self._waiting.append(point)

    def finish(self) -> list[MemoryPoint]:
        return [*self._kept, *telling_points(self._waiting)]


def _durations(times: Sequence[float], end: float) -> list[float] | None:
    """How long each tick lasted. None if no tick was left out, since they then all weigh the same."""
    if abs(end - times[0] - len(times) * TICK) < TICK / 10:
        return None
    return list(map(sub, [*times[1:], end], times))


class _WorkThinner:
    """Keeps one average of each slot's ticks."""

    def __init__(self, slots: _Slots, average: Average) -> None:
        self._slots, self._average = slots, average
        self._kept: list[Work] = []
        self._times: list[float] = []
        self._loads: list[float | None] = []
        self._job_loads: list[float | None] = []
        self._watts: list[float | None] = []

    def add(self, series: LoadSeries) -> None:
        """Thins every slot but the last, which may get more ticks."""
        self._times += series.times
        self._loads += series.loads
        self._job_loads += series.job_loads
        self._watts += series.watts
        first, times = 0, self._times
        while (stop := self._stop(first)) < len(times):
            self._sum_up(first, stop, times[stop])
            first = stop
        del times[:first], self._loads[:first], self._job_loads[:first], self._watts[:first]

    def _stop(self, first: int) -> int:
        """Where the ticks end that are averaged with this one. A gap is never averaged away."""
        stop = bisect_left(self._times, self._slots.end_of(self._times[first]), first + 1)
        if all(self._watts[first:stop]):
            return stop
        for index in range(first, stop):
            if self._loads[index] is None and self._watts[index] is None:
                return max(index, first + 1)
        return stop

    def _tick(self, index: int, time: float) -> Work:
        return Work(time, self._loads[index], self._job_loads[index], self._watts[index])

    def _sum_up(self, first: int, stop: int, next_time: float) -> None:
        times = self._times[first:stop]
        if len(times) == 1:
            self._kept.append(self._tick(first, times[0]))
            return
        last_one_stays = next_time - times[-1] > self._slots.width
        end = self._slots.end_of(times[0]) if last_one_stays else next_time
        seconds = _durations(times, end)
        loads, job_loads = self._loads[first:stop], self._job_loads[first:stop]
        load = self._average(loads, seconds)
        job_load = load if job_loads == loads else self._average(job_loads, seconds)
        self._kept.append(Work(times[0], load, job_load, self._average(self._watts[first:stop], seconds)))
        if last_one_stays:
            self._kept.append(self._tick(stop - 1, end))

    def finish(self, end: float) -> list[Work]:
        if self._times:
            self._sum_up(0, len(self._times), end)
        return self._kept


def resolution(report: Report) -> float:
    """Seconds in a slot, such that the curves' size is bounded however long the run."""
    return report.duration / max(_MIN_SLOTS, _SLOTS // max(2, len(report.gpus)))


def curves(report: Report, width: float | None = None, average: Average = mean) -> list[Curves]:
    """Each GPU's curves, with at most a few points in each slot of `width` seconds."""
    slots = _Slots(report.extent[0], width or resolution(report) or 1.0)
    memory = {uuid: _MemoryThinner(slots) for uuid in report.gpus}
    work = {uuid: _WorkThinner(slots, average) for uuid in report.gpus}
    for some in readings(report):
        if isinstance(some, LoadSeries):
            work[some.uuid].add(some)
        else:
            memory[some[0].uuid].add(some)
    return [
        Curves(gpu, report.extent, memory[uuid].finish(), work[uuid].finish(report.extent[1]))
        for uuid, gpu in report.gpus.items()
    ]


def of_interest(gpus: Sequence[Curves]) -> Sequence[Curves]:
    """The GPUs that the job used or, if there are none, all."""
    return [gpu for gpu in gpus if gpu.has_the_job] or gpus
