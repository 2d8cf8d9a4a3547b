"""`--gpu-leaks`. A leak recurs each time its test runs; a cache fills once."""

import os
import time

import pytest

from gpuprobe import driver, format_size
from gpuprobe._process import ancestry
from pytest_gpuprobe import figures, gpus
from pytest_gpuprobe.attempt import Attempt
from pytest_gpuprobe.checks.findings import Finding, FindingKind
from pytest_gpuprobe.checks.second_run import hidden_in_context

_CLOCK_SLACK = 0.02
"""A process's start is known only to a tick of the kernel's clock."""


class LeakCheck:
    """Names a test that leaves memory in use, or a child process on a GPU."""

    kind: FindingKind = "leak"

    def __init__(self, *, fails: bool) -> None:
        self._fails = fails

    def applies(self, item: pytest.Item) -> bool:
        """Every test is checked."""
        return True

    def doubts(self, attempt: Attempt) -> bool:
        """What stayed may be a cache. A leak can also hide behind a freed leftover, or in a new context."""
        changed = any(gpu.kept or hidden_in_context(gpu) for gpu in attempt.span.usage.devices.values())
        return changed and not _children_left(attempt)

    def judge(self, attempt: Attempt, report: pytest.TestReport) -> Finding | None:
        """A failure or a warning if the test left memory."""
        if not attempt.span.eventful or not figures.left_memory(attempt.span.usage):
            return None
        gpu = figures.most_kept(attempt.span.usage)
        places = figures.where(gpu.kept_parts)
        message = f"GPU leak: {format_size(gpu.kept)} is still in use after teardown ({places})"
        children = _children_left(attempt)
        if children:
            message += f"; left alive on the GPU: {', '.join(children)}"
        elif not attempt.passed:
            return Finding(self.kind, f"{message}; unconfirmed, since the test did not pass", "warn")
        return Finding(self.kind, message, "fail" if self._fails else "warn")


def _children_left(attempt: Attempt) -> list[str]:
    """The processes that the test started, and that are still on a GPU."""
    by_gpu = attempt.span.usage.devices
    growth = {uuid: gpu.kept_parts.children for uuid, gpu in by_gpu.items() if gpu.kept_parts.children > 0}
    return [
        f"{process.name} (pid {process.pid})"
        for uuid, device in gpus.snapshot(growth).items()
        for process in device.processes or ()
        if _started_by(attempt, process, growth[uuid])
    ]


def _started_by(attempt: Attempt, process: driver.Process, growth: int) -> bool:
    """An orphan no longer descends from this process, so it is known by its size: the children's `growth`."""
    family = list(ancestry(process.pid))
    if not family:
        return False
    itself, *ancestors = family
    descends = any(ancestor.pid == os.getpid() for ancestor in ancestors)
    is_new = itself.age() <= time.monotonic() - attempt.since + _CLOCK_SLACK
    return is_new and (descends or process.memory == growth)
