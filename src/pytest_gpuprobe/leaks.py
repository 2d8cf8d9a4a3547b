"""`--gpu-leaks`. A leak recurs each time its test runs; a cache fills once."""

import time
from contextlib import suppress

import psutil
import pytest

import gpuprobe
from gpuprobe import format_size
from pytest_gpuprobe.cards import DRIVER_WAIT
from pytest_gpuprobe.findings import Finding, Kind, largest, where
from pytest_gpuprobe.limits import UNCONFIRMED
from pytest_gpuprobe.measuring import Attempt, left_memory

_CLOCK_SLACK = 0.02


def _children_left(attempt: Attempt) -> list[str]:
    """Processes of ours that the test started, and that are still on a card."""
    grown = {uuid for uuid, card in attempt.span.usage.devices.items() if card.kept_parts.children > 0}
    found = []
    with suppress(gpuprobe.DriverError):
        for device in gpuprobe.devices(all=True, timeout=DRIVER_WAIT) if grown else ():
            for process in (device.processes or ()) if device.uuid in grown else ():
                with suppress(psutil.Error):
                    child = psutil.Process(process.pid)
                    if (
                        psutil.Process() in child.parents()
                        and _age(child) <= time.monotonic() - attempt.since + _CLOCK_SLACK
                    ):
                        found.append(f"{process.name} (pid {process.pid})")
    return found


def _age(process: psutil.Process) -> float:
    """psutil dates processes from a boot time in whole seconds, so ages are taken from the uptime."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) - (process.create_time() - psutil.boot_time())


class LeakCheck:
    kind: Kind = "leak"

    def __init__(self, fails: bool) -> None:
        self._fails = fails

    def applies(self, item: pytest.Item) -> bool:
        return True

    def doubts(self, attempt: Attempt) -> bool:
        usage = attempt.span.usage
        return (left_memory(usage) or usage.new_context) and not _children_left(attempt)

    def judge(self, attempt: Attempt, report: pytest.TestReport, *, confirmed: bool) -> Finding | None:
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
        elif not confirmed:
            return Finding(self.kind, f"{message}; {UNCONFIRMED}", "warn")
        else:
            message += ", each time the test runs"
        return Finding(self.kind, message, "fail" if self._fails else "warn")
