"""How much of a GPU's load is the job's."""

from collections.abc import Callable, Mapping
from typing import Literal

Method = Literal["none", "all", "unknown", "by process"]


def method_for(load: int, *, job_present: bool, shared: bool, hidden_neighbour: bool) -> Method:
    """How to tell the job's part of a load reading. Only `by process` takes a costly call."""
    if not job_present:
        return "none"
    if not load or not shared:
        return "all"
    # The driver credits a hidden neighbour's load to whoever asks.
    return "unknown" if hidden_neighbour else "by process"


def part_by_process(load: int, by_pid: Mapping[int, int], is_the_jobs: Callable[[int], bool]) -> int | None:
    """The job's part. None if it got nothing, since the driver gives each tick wholly to one process."""
    part = sum(percent for pid, percent in by_pid.items() if is_the_jobs(pid))
    return min(part, load) or None
