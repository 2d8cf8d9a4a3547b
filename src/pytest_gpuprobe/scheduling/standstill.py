"""Ends a wait for memory once no test is running that could free any."""

import os
import time
from collections.abc import Callable, Sequence

from gpuprobe import sharing

_SHORTEST = 0.5
"""Seconds. A shorter lull may only be the gap between two tests."""


class Standstill(Exception):
    """No test is running on the GPUs, so waiting will free nothing."""


def while_any_test_runs(uuids: Sequence[str]) -> sharing.OnWait:
    """An `on_wait` that raises `Standstill` once no run has a test on these GPUs."""
    return _while(lambda: bool(_claims_on(uuids)), _SHORTEST)


def while_this_run_is_busy(uuids: Sequence[str], seconds: float) -> sharing.OnWait:
    """An `on_wait` that raises `Standstill` once this run has had no test on these GPUs for `seconds`."""

    def is_busy() -> bool:
        this_run = {entry.group for entry in sharing.queue() if entry.pid == os.getpid()}
        return any(claim.group in this_run for claim in _claims_on(uuids))

    return _while(is_busy, max(seconds, _SHORTEST))


def _claims_on(uuids: Sequence[str]) -> list[sharing.Entry]:
    return [lease for lease in sharing.leases() if lease.kind == "claim" and set(lease.cards) & set(uuids)]


def _while(is_busy: Callable[[], bool], patience: float) -> sharing.OnWait:
    last_busy = time.monotonic()

    def on_wait(what: str) -> None:
        nonlocal last_busy
        if is_busy():
            last_busy = time.monotonic()
        elif time.monotonic() - last_busy > patience:
            raise Standstill

    return on_wait
