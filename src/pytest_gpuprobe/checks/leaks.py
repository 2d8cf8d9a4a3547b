"""`--gpu-leaks`. A leak recurs each time its test runs; a cache fills once."""

import os
import time
from contextlib import suppress

import pytest

import gpuprobe
from gpuprobe import format_size
from gpuprobe._process import ancestry
from pytest_gpuprobe.checks.findings import Finding, Kind, largest, where
from pytest_gpuprobe.checks.limits import hidden_in_context
from pytest_gpuprobe.gpus import DRIVER_WAIT
from pytest_gpuprobe.tracking import Attempt, left_memory

_CLOCK_SLACK = 0.02


def _children_left(attempt: Attempt) -> list[str]:
    """Processes that the test started, and that are still on a card. An orphan is known by its size."""
    grown = {uuid: card.kept_parts.children for uuid, card in attempt.span.usage.devices.items()}
    if not any(size > 0 for size in grown.values()):
        return []
    found = []
    with suppress(gpuprobe.DriverError):
        for device in gpuprobe.devices(all=True, timeout=DRIVER_WAIT):
            for process in (device.processes or ()) if grown.get(device.uuid, 0) > 0 else ():
                if line := list(ancestry(process.pid)):
                    descends = any(ancestor.pid == os.getpid() for ancestor in line[1:])
                    ours = descends or process.memory == grown[device.uuid]
                    if ours and line[0].age() <= time.monotonic() - attempt.since + _CLOCK_SLACK:
                        found.append(f"{process.name} (pid {process.pid})")
    return found


class LeakCheck:
    kind: Kind = "leak"

    def __init__(self, fails: bool) -> None:
        self._fails = fails

    def applies(self, item: pytest.Item) -> bool:
        return True

    def doubts(self, attempt: Attempt) -> bool:
        """A leak can also hide behind an earlier test's leftover that was freed, or in a new context."""
        cards = attempt.span.usage.devices.values()
        return any(card.kept or hidden_in_context(card) for card in cards) and not _children_left(attempt)

    def judge(self, attempt: Attempt, report: pytest.TestReport) -> Finding | None:
        if not attempt.span.eventful or not left_memory(attempt.span.usage):
            return None
        card, children = largest(attempt.span.usage, "kept"), _children_left(attempt)
        message = (
            f"GPU leak: {format_size(card.kept)} is still in use after teardown ({where(card.kept_parts)})"
        )
        if children:
            message += f"; left alive on the card: {', '.join(children)}"
        elif not attempt.passed:
            return Finding(self.kind, f"{message}; unconfirmed, since the test did not pass", "warn")
        return Finding(self.kind, message, "fail" if self._fails else "warn")
