"""Bounds the wait for a driver that may hang."""

import threading
import time
from collections.abc import Callable, Sized
from typing import TypeVar

from gpuprobe._guard import Guard
from gpuprobe.errors import DriverError

TIMEOUT = 20.0
"""Seconds after which a silent driver counts as hung."""

T = TypeVar("T")
_left_behind: dict[threading.Thread, float] = {}
"""The threads of calls that did not return in time, with their starts."""


def _an_earlier_call_hangs() -> bool:
    now = time.monotonic()
    return any(thread.is_alive() and now - start >= TIMEOUT for thread, start in list(_left_behind.items()))


def _run_in_a_thread(call: Callable[[], None], timeout: float, progress: Sized) -> None:
    thread = threading.Thread(target=call, name="gpuprobe-driver", daemon=True)
    start = time.monotonic()
    thread.start()
    done = -1
    while thread.is_alive() and done < len(progress):
        done = len(progress)
        thread.join(timeout)
    if thread.is_alive():
        _left_behind[thread] = start


def within(timeout: float, call: Callable[[], T], progress: Sized = ()) -> T:
    """What `call` returns or raises, or DriverError if it takes over `timeout` seconds.

    A hung NVML call cannot be interrupted, so it is left behind in a daemon thread. A driver that is merely
    slow gets more time for as long as `progress` grows.
    """
    results: list[T] = []
    errors: list[Exception] = []

    def run() -> None:
        with Guard(errors.append):
            results.append(call())

    if not _an_earlier_call_hangs():  # or this one would only cost its whole time-out again
        _run_in_a_thread(run, timeout, progress)
    if errors:
        raise errors[0]
    if not results:
        raise DriverError(f"the NVIDIA driver did not answer in {timeout:g} s; check that nvidia-smi works")
    return results[0]
