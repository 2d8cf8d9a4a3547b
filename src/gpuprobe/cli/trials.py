"""Workloads of known size, measured on this machine for `gpuprobe doctor`."""

import subprocess
import time
from collections.abc import Iterator
from typing import NamedTuple

from gpuprobe import driver
from gpuprobe.accounting import Usage, wording
from gpuprobe.driver import Device
from gpuprobe.measuring import measure
from gpuprobe.sharing import hold
from gpuprobe.testing import allocate, busy
from gpuprobe.units import MIB, UNKNOWN, format_size

_SIZE = 256 * MIB
_DWELL = 0.1
_SPIKE = 0.02
_LOAD, _LOAD_SECONDS, _LOAD_TOLERANCE = 50, 1.5, 15
_CHILD_TIMEOUT = 60

_CONSEQUENCES: dict[str | None, str] = {
    "pid": "Neighbours are never counted.",
    "matched": "Neighbours are never counted.",
    "device": "A neighbour's allocations count as your own.",
    "allocator": "Only the allocators of torch, CuPy and JAX are measured.",
}


class Trial(NamedTuple):
    """One row of the doctor's table."""

    name: str
    expected: str
    measured: str
    verdict: str


def _exactly(name: str, expected: int, measured: int | None, usage: Usage) -> Trial:
    if measured is None:
        verdict = f"unknown: {usage.reason}"
    elif measured == expected:
        verdict = "exact"
    else:
        verdict = f"off by {format_size(abs(measured - expected))}"
    return Trial(name, format_size(expected), format_size(measured), verdict)


def child_workload() -> None:
    """The second process of `_child`."""
    with allocate(_SIZE):
        time.sleep(3 * _DWELL)


def _child() -> Trial:
    name = "added by a child process"
    with measure() as usage:
        try:
            command = driver.helper_command(__name__, "child_workload")
            subprocess.run(command, capture_output=True, timeout=_CHILD_TIMEOUT, check=True)
        except (OSError, subprocess.SubprocessError):
            return Trial(name, UNKNOWN, UNKNOWN, "unknown: a second process cannot use the GPU")
    if usage.added is None:
        verdict = f"unknown: {usage.reason}"
    elif usage.added >= _SIZE:
        verdict = "seen, with its context"
    else:
        verdict = "missed"
    return Trial(name, f"{format_size(_SIZE)} or more", format_size(usage.added), verdict)


def _load() -> Trial:
    with measure() as usage:
        busy(_LOAD_SECONDS, duty=_LOAD / 100)
    if usage.load is None:
        return Trial("load", f"{_LOAD}%", UNKNOWN, f"unknown: {usage.load_reason}")
    verdict = "close" if abs(usage.load - _LOAD) <= _LOAD_TOLERANCE else "off"
    if usage.shared:
        verdict += ", beside other jobs"
    return Trial("load", f"{_LOAD}%", wording.format_percent(usage.load), verdict)


def trials() -> Iterator[Trial]:
    """Run each trial on CUDA's device 0."""
    allocate(0)
    with measure() as usage:
        block = allocate(_SIZE)
    block.free()
    yield _exactly("kept", _SIZE, usage.kept, usage)
    for name, seconds in (("added, then freed", _DWELL), (f"added for {_SPIKE * 1000:.0f} ms", _SPIKE)):
        with measure() as usage, allocate(_SIZE):
            time.sleep(seconds)
        yield _exactly(name, _SIZE, usage.added, usage)
    with measure() as usage, hold(_SIZE):
        time.sleep(_DWELL)
    yield _exactly("added by a hold", 0, usage.added, usage)
    yield _child()
    yield _load()


def attribution(device: Device) -> str:
    """Whether this driver tells the job's memory from a neighbour's, in a sentence or two."""
    with measure() as usage, allocate(_SIZE):
        time.sleep(_DWELL)
    figures = usage.devices.get(device.uuid, usage)
    if figures.attribution is None:
        return f"Memory cannot be measured: {figures.reason}."
    how = wording.attribution_note(figures) or "the driver lists this process's PID"
    return f"{how[0].upper()}{how[1:]}. {_CONSEQUENCES[figures.attribution]}"
