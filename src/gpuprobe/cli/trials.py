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
    "pid": "Neighbours never count as ours.",
    "matched": "Neighbours never count as ours.",
    "device": "A neighbour's allocations count as ours.",
    "allocator": "Only the pools of torch, CuPy and JAX are measured.",
}


class Trial(NamedTuple):
    name: str
    expected: str
    measured: str
    verdict: str


def _compare(
    name: str, expected: int, measured: int | None, usage: Usage, *, at_least: bool = False
) -> Trial:
    if measured is None:
        verdict = f"unknown: {usage.reason}"
    elif at_least:
        verdict = "seen, with its context" if measured >= expected else "missed"
    else:
        verdict = "exact" if measured == expected else f"off by {format_size(abs(measured - expected))}"
    return Trial(name, format_size(expected) + " or more" * at_least, format_size(measured), verdict)


def child_workload() -> None:
    with allocate(_SIZE):
        time.sleep(3 * _DWELL)


def _child() -> Trial:
    name = "added by a child process"
    with measure() as usage:
        try:
            command = driver.helper_command(__name__, "child_workload")
            subprocess.run(command, capture_output=True, timeout=_CHILD_TIMEOUT, check=True)
        except (OSError, subprocess.SubprocessError):
            return Trial(name, UNKNOWN, UNKNOWN, "unknown: a second process cannot use the card")
    return _compare(name, _SIZE, usage.added, usage, at_least=True)


def _load() -> Trial:
    with measure() as usage:
        busy(_LOAD_SECONDS, duty=_LOAD / 100)
    if usage.load is None:
        return Trial("load", f"{_LOAD}%", UNKNOWN, f"unknown: {usage.load_reason}")
    verdict = "close" if abs(usage.load - _LOAD) <= _LOAD_TOLERANCE else "off"
    return Trial(
        "load",
        f"{_LOAD}%",
        wording.format_percent(usage.load),
        verdict + ", beside other jobs" * bool(usage.shared),
    )


def trials() -> Iterator[Trial]:
    """On CUDA's device 0."""
    allocate(0)
    with measure() as usage:
        block = allocate(_SIZE)
    block.free()
    yield _compare("kept", _SIZE, usage.kept, usage)
    for name, seconds in (("added, then freed", _DWELL), (f"added for {_SPIKE * 1000:.0f} ms", _SPIKE)):
        with measure() as usage, allocate(_SIZE):
            time.sleep(seconds)
        yield _compare(name, _SIZE, usage.added, usage)
    with measure() as usage, hold(_SIZE):
        time.sleep(_DWELL)
    yield _compare("added by a hold", 0, usage.added, usage)
    yield _child()
    yield _load()


def attribution(device: Device) -> str:
    with measure() as usage, allocate(_SIZE):
        time.sleep(_DWELL)
    figures = usage.devices.get(device.uuid, usage)
    if figures.attribution is None:
        return f"Memory cannot be measured: {figures.reason}."
    how = wording.attribution_note(figures) or "the driver lists our own PID"
    return f"{how[0].upper()}{how[1:]}. {_CONSEQUENCES[figures.attribution]}"
