"""Says who held the GPU's memory when a test ran out of it."""

import os
from collections.abc import Iterable, Iterator

import pytest

from gpuprobe import Device, Figures, Usage, format_size, printable
from gpuprobe._process import ancestry
from pytest_gpuprobe import figures, gpus, out_of_memory
from pytest_gpuprobe.attempt import Attempt
from pytest_gpuprobe.tracking import UsageTracker

_MOST_NAMED = 5
_Holder = tuple[str, int | None]
"""A name, and its bytes if they are known."""


class OutOfMemorySection:
    """Adds a section to the report of a test that ran out of GPU memory."""

    def __init__(self, tracker: UsageTracker, controller: int | None) -> None:
        """`controller` is the PID of xdist's controller, by which other workers are known."""
        self._tracker, self._controller = tracker, controller

    def add(self, attempt: Attempt, call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
        """Note which kind of failure this is, and explain it if memory ran out."""
        if not (call.excinfo and out_of_memory.is_out_of_memory(call.excinfo.value, report.capstderr)):
            attempt.other_failure = True
            return
        attempt.out_of_memory = True
        out_of_memory.mark_report(report)
        usage = attempt.span.usage
        title = "Who held the GPU's memory"
        if usage.simulated:
            title += " (simulated)"
        report.sections.append((title, "\n".join(map(printable, self._lines(usage)))))

    def _lines(self, usage: Usage) -> Iterator[str]:
        if not usage.devices:
            yield f"unknown: {usage.reason}"
        devices = gpus.snapshot(usage.devices)
        used = {uuid: gpu for uuid, gpu in usage.devices.items() if gpu.footprint or gpu.peak}
        for uuid, gpu in (used or usage.devices).items():
            yield from self._lines_of_gpu(uuid, gpu, devices.get(uuid))

    def _lines_of_gpu(self, uuid: str, gpu: Figures, device: Device | None) -> Iterator[str]:
        rows = self._this_process(uuid, gpu)
        if device:
            free = f"{format_size(device.free)} free of {format_size(device.total)}"
            yield f"{device.label}, {device.name}: {free}"
            rows |= self._other_processes(device, gpu)
        rows["all others"] = _all_others(gpu)
        for who, what in rows.items():
            if what:
                yield f"  {who + ':':<17}{what}"

    def _this_process(self, uuid: str, gpu: Figures) -> dict[str, str]:
        if gpu.added is None:
            return {"this process": f"unknown, since {gpu.reason}"}
        places = f" ({figures.where(gpu.added_parts)})" if gpu.added else ""
        rows = {
            "this test": f"{format_size(gpu.added)}{places}, not counting the request that failed",
            "wider fixtures": _largest(self._tracker.fixtures.kept(uuid)),
        }
        if gpu.start:
            rows["earlier tests"] = _largest(self._tracker.kept_by_test[uuid].items())
            rows["in use before"] = f"{format_size(gpu.start)} in all, when the test began"
        overhead = figures.overhead(gpu)
        if overhead is not None:
            rows["overhead"] = f"{format_size(overhead)} of context, caches and holds"
        return rows

    def _other_processes(self, device: Device, gpu: Figures) -> dict[str, str]:
        workers: list[_Holder] = []
        neighbours: list[_Holder] = []
        pids_are_the_hosts = gpu.attribution == "matched"  # in a container, they name other processes
        for process in () if pids_are_the_hosts else device.processes or ():
            family = [ancestor.pid for ancestor in ancestry(process.pid)]
            if family and os.getpid() not in family:
                holders = workers if self._controller in family else neighbours
                holders.append((f"{process.name} (pid {process.pid})", process.memory))
        if device.unexplained:
            neighbours.append(("processes that cannot be seen from here", device.unexplained))
        return {"other workers": _largest(workers), "neighbours": _largest(neighbours)}


def _all_others(gpu: Figures) -> str:
    if gpu.others is None:
        return "unknown"
    return f"up to {format_size(gpu.others)} during the test" if gpu.others else "nothing"


def _largest(holders: Iterable[_Holder]) -> str:
    """The largest few by name, and a count of the rest."""
    holding = [(name, size) for name, size in holders if size is None or size > 0]
    holding.sort(key=lambda holder: holder[1] or 0, reverse=True)
    named = [f"{name} {format_size(size)}" for name, size in holding[:_MOST_NAMED]]
    if len(holding) > _MOST_NAMED:
        named.append(f"{len(holding) - _MOST_NAMED} more")
    return ", ".join(named)
