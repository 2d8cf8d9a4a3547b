"""Finds the size of a bare CUDA context: a short-lived process makes one and sees what it takes."""

import os
import subprocess
import time
from contextlib import suppress

from gpuprobe import _process
from gpuprobe._time import now
from gpuprobe.driver.base import GPU, Monitor
from gpuprobe.driver.interpreter import helper_command, helper_environment
from gpuprobe.driver.nvidia import context_file
from gpuprobe.units import GIB, MIB

PROBE_NAME = "gpuprobe-probe"
"""The short-lived process's name, by which samplers know to leave it out."""
PROBE_TIMEOUT = 3.0

_ROOM = 2 * GIB
"""The free memory below which no second context is made."""
_SMALLER_THAN_A_JOB = 256 * MIB
_LOCK_POLL = 0.02


def loads_kernels_with_context() -> bool:
    """Whether CUDA loads all of a program's kernels at once. A bare context then says nothing about it."""
    return os.environ.get("CUDA_MODULE_LOADING") == "EAGER"


def is_harmless(monitor: Monitor, gpu: GPU) -> bool:
    """Whether a second context cannot get in anyone's way. The job itself waits meanwhile."""
    memory = monitor.memory(gpu.uuid)
    if memory is None or memory.free < _ROOM:
        return False
    if monitor.compute_mode(gpu.uuid) != "shared":
        return False
    if memory.free >= memory.used:
        return True
    rows = monitor.processes(gpu.uuid)
    if rows is None or len(rows) != 1:
        return False
    used_by_others = memory.used - (rows[0].memory or 0)
    return used_by_others < _SMALLER_THAN_A_JOB


def find_and_remember(monitor: Monitor, gpu: GPU) -> int | None:
    """Run the probe and store its answer. Of workers that start together, one runs it and the rest read."""
    deadline = now() + PROBE_TIMEOUT
    path = context_file.path_for(gpu, monitor.version())
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a")
    except OSError:  # with nowhere to remember it, each process finds out for itself
        return _run_probe(gpu, deadline)
    with file:
        if _lock(file.fileno(), deadline) and context_file.is_due(path):
            size = _run_probe(gpu, deadline)
            context_file.write(path, size)
            return size
    return context_file.read(path)


def _lock(descriptor: int, deadline: float) -> bool:
    """False if another process keeps the lock until the deadline."""
    import fcntl  # absent on Windows, where this package must still import

    while now() < deadline:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(_LOCK_POLL)
            continue
        except OSError:  # some network file systems have no locks
            pass
        return True
    return False


def _run_probe(gpu: GPU, deadline: float) -> int | None:
    environment = helper_environment(os.environ) | {"CUDA_VISIBLE_DEVICES": gpu.uuid}
    command = helper_command(__name__, "print_size")
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        return int(
            subprocess.check_output(
                command, env=environment, stdin=subprocess.DEVNULL, timeout=deadline - now()
            )
        )
    return None


def print_size() -> None:
    """The short-lived process. Its only visible GPU is the one to try."""
    from gpuprobe.driver.nvidia.libcuda import LibCuda
    from gpuprobe.driver.nvidia.nvml import NvmlMonitor

    _process.rename(PROBE_NAME)
    monitor = NvmlMonitor()
    monitor.gpus()
    cuda = LibCuda()
    (uuid,) = cuda.uuids()
    before = _sizes(monitor, uuid)
    cuda.retain(0)
    during = _sizes(monitor, uuid)
    cuda.release(0)
    after = _sizes(monitor, uuid)
    print(size_from(before, during, after))


def _sizes(monitor: Monitor, uuid: str) -> dict[int, int]:
    """Memory by PID or, where the driver does not give that, the whole GPU's."""
    rows = monitor.processes(uuid)
    if rows is not None and all(row.memory is not None for row in rows):
        return {row.pid: row.memory or 0 for row in rows}
    memory = monitor.memory(uuid)
    return {0: memory.used} if memory else {}


def size_from(before: dict[int, int], during: dict[int, int], after: dict[int, int]) -> int | None:
    """By how much the one row rose that then fell back. In a container, its PID need not be the probe's."""
    rises = []
    for pid, size in during.items():
        start = before.get(pid, 0)
        fell_back = after.get(pid, 0) == start
        if fell_back and size - start in context_file.PLAUSIBLE:
            rises.append(size - start)
    return rises[0] if len(rises) == 1 else None
