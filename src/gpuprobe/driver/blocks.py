"""Memory and work on a CUDA device, without a framework."""

import re
import time
from collections.abc import Callable

from gpuprobe.driver.current import cuda
from gpuprobe.errors import InvalidValue
from gpuprobe.units import MIB

SCRATCH = 64 * MIB
"""A block of this size is enough for `keep_busy`."""

_CYCLE = 0.02


def _matching_ordinals(name: str, uuids: list[str]) -> list[int]:
    if not name:
        return []
    number = re.fullmatch(r"cuda|(?:cuda:)?(\d{1,9})", name)
    if number:
        ordinal = int(number[1] or 0)
        return [ordinal] if ordinal < len(uuids) else []
    return [ordinal for ordinal, uuid in enumerate(uuids) if uuid.lower().startswith(name)]


def find_ordinal(device: int | str, uuids: list[str]) -> int:
    """The ordinal of an ordinal, `cuda:1` or a UUID (or its unique start) among the visible `uuids`."""
    found = _matching_ordinals(str(device).strip().lower(), uuids)
    if len(found) != 1:
        choice = f"use 0 to {len(uuids) - 1} or a UUID" if uuids else "check CUDA_VISIBLE_DEVICES"
        raise InvalidValue(f"{device!r} does not name one of the {len(uuids)} GPUs that CUDA sees; {choice}")
    return found[0]


def keep_busy(ordinal: int, pointer: int, size: int, duty: float, going: Callable[[], bool]) -> None:
    """Work on a block for the share `duty` of the time, for as long as `going()`."""
    driver, start, worked = cuda(), time.monotonic(), 0.0
    while going():
        before = time.monotonic()
        driver.work(ordinal, pointer, size, _CYCLE * duty)
        now = time.monotonic()
        worked += now - before
        time.sleep(min(max(0.0, start + worked / duty - now), 5 * _CYCLE))
