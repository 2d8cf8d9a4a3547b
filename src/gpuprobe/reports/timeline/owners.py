"""Whose the memory in a sample is, by what all of a report's sources know.

Workers and ranks sample the same GPUs and take each other for neighbours. Here each process has one name,
and is the job's if it is any source's.
"""

from collections.abc import Mapping

from gpuprobe.recording import Sample, Source
from gpuprobe.reports.report import Report
from gpuprobe.reports.timeline.memory import UNATTRIBUTED, UNLISTED, MemoryPoint, Owner

_NO_SIZES = "the driver gives neither the GPU's memory nor the job's"


def listed_pid(source: Source) -> int:
    """The PID under which the driver lists a source."""
    return source.matched or source.pid


def _name(source: Source, pid: int) -> str | None:
    """A process that records itself goes by its own label."""
    name = source.names.get(pid)
    if pid == listed_pid(source):
        return source.label or name or "this job"
    return name


class Owners:
    """Names processes, the same whichever source saw them."""

    def __init__(self, report: Report) -> None:
        self._sources = report.sources
        self._known: dict[tuple[Source, int, str], Owner] = {}
        self._unplaced = {
            (source, uuid)
            for source, usage in report.usages.items()
            for uuid, figures in usage.devices.items()
            if not source.job_pids and figures.attribution in ("device", "allocator")
        }
        """Where a source was on a GPU under a PID that it never learnt, so that any process may be it."""

    def owner(self, seen_by: Source, pid: int, is_its_own: bool) -> Owner:
        """`is_its_own` says whether `seen_by` takes the process for itself or one of its children."""
        peers = [each for each in self._sources if each is not seen_by and each.host == seen_by.host]
        families = [seen_by] if is_its_own else []
        families += [each for each in peers if pid in each.job_pids]
        if families:
            name = _name(max(families, key=lambda source: pid == listed_pid(source)), pid)
        else:
            name = seen_by.names.get(pid)
        return Owner(
            "ours" if families else "neighbour", f"{name} (pid {pid})" if name else f"pid {pid}", pid
        )

    def memory(self, sample: Sample) -> MemoryPoint:
        """A sample, sorted by owner."""
        processes = sample.processes
        if processes is None or (sample.source, sample.uuid) in self._unplaced:
            return _partly_known(sample, {}, [])
        parts: dict[Owner, int] = {}
        unsized: list[Owner] = []
        used, job = sample.hidden, 0
        for pid, size in processes.items():
            owner = self._known.get((sample.source, pid, sample.roles[pid])) or self._learn(sample, pid)
            if size is None:
                unsized.append(owner)
                continue
            parts[owner] = size
            used += size
            if owner.kind == "ours":
                job += size
        if unsized:
            return _partly_known(sample, parts, unsized)
        if sample.hidden:
            parts[UNLISTED] = sample.hidden
        return MemoryPoint(sample.time, sample.uuid, parts, used, job)

    def _learn(self, sample: Sample, pid: int) -> Owner:
        owner = self.owner(sample.source, pid, sample.is_the_jobs(pid))
        self._known[sample.source, pid, sample.roles[pid]] = owner
        return owner


def _partly_known(sample: Sample, parts: Mapping[Owner, int], unsized: list[Owner]) -> MemoryPoint:
    """What the sizes that are known leave of the GPU's used memory may be anyone's."""
    if sample.used is None:
        return MemoryPoint(sample.time, sample.uuid, {}, unsized=unsized, reason=_NO_SIZES)
    known = sum(parts.values())
    if sample.used > known:
        parts = {**parts, UNATTRIBUTED: sample.used - known}
    return MemoryPoint(sample.time, sample.uuid, parts, max(sample.used, known), None, unsized)
