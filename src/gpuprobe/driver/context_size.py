"""The size of a bare CUDA context, which no call reports.

A short-lived process makes one and sees what it takes. The answer is remembered for each GPU model and
driver, so that this happens once on a machine.
"""

import hashlib
import os
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gpuprobe import _process
from gpuprobe.driver.base import GPU
from gpuprobe.driver.current import cuda, monitor, simulated
from gpuprobe.driver.interpreter import helper_command, helper_environment
from gpuprobe.errors import DriverError
from gpuprobe.units import GIB, MIB

PROBE_NAME = "gpuprobe-probe"
"""The short-lived process's name, by which samplers know to leave it out."""
PROBE_TIMEOUT = 3.0

_PLAUSIBLE = range(16 * MIB, 2 * GIB)
_SETTINGS = ("CUDA_DEVICE_MAX_CONNECTIONS", "CUDA_MPS_PIPE_DIRECTORY", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE")
"""The variables that change a context's size."""


def _sizes(uuid: str) -> dict[int, int]:
    """Memory by PID or, where the driver does not give that, the whole GPU's."""
    rows = monitor().processes(uuid)
    if rows is not None and all(row.memory is not None for row in rows):
        return {row.pid: row.memory or 0 for row in rows}
    memory = monitor().memory(uuid)
    return {0: memory.used} if memory else {}


def size_from(before: dict[int, int], during: dict[int, int], after: dict[int, int]) -> int | None:
    """By how much the one row rose that then fell back. In a container, its PID need not be ours."""
    rises = [
        size - before.get(pid, 0) for pid, size in during.items() if before.get(pid, 0) == after.get(pid, 0)
    ]
    plausible = [rise for rise in rises if rise in _PLAUSIBLE]
    return plausible[0] if len(plausible) == 1 else None


def print_size() -> None:
    """The short-lived process. Its only visible GPU is the one to try."""
    _process.rename(PROBE_NAME)
    monitor().cards()
    (uuid,) = cuda().uuids()
    before = _sizes(uuid)
    cuda().retain(0)
    during = _sizes(uuid)
    cuda().release(0)
    print(size_from(before, during, _sizes(uuid)))


def _probe(gpu: GPU) -> int | None:
    environment = helper_environment(os.environ) | {"CUDA_VISIBLE_DEVICES": gpu.uuid}
    command = helper_command(__name__, "print_size")
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        return int(
            subprocess.check_output(command, env=environment, stdin=subprocess.DEVNULL, timeout=PROBE_TIMEOUT)
        )
    return None


def _is_harmless(gpu: GPU) -> bool:
    """Whether a second context cannot get in anyone's way. The job itself waits meanwhile."""
    memory, rows = monitor().memory(gpu.uuid), monitor().processes(gpu.uuid)
    if memory is None or monitor().compute_mode(gpu.uuid) != "shared":
        return False
    alone = rows is not None and len(rows) == 1 and memory.used - (rows[0].memory or 0) < 256 * MIB
    return memory.free >= 2 * GIB and (alone or memory.free >= memory.used)


def _file(gpu: GPU) -> Path:
    key = gpu.name, gpu.total, monitor().version(), [os.environ.get(name) for name in _SETTINGS]
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(home, "gpuprobe", f"context-{hashlib.sha256(ascii(key).encode()).hexdigest()[:16]}")


def remembered(gpu: GPU) -> int | None:
    """The size of a bare context on such a GPU, if it has been learnt."""
    if simulated():
        from gpuprobe.driver.simulator import CONTEXT

        return CONTEXT
    with suppress(OSError, ValueError, DriverError):
        if (size := int(_file(gpu).read_text())) in _PLAUSIBLE:
            return size
    return None


def learn(gpu: GPU, on_wait: Callable[[], None]) -> int | None:
    """`remembered`, or else found out now if that is harmless. It calls `on_wait` before it takes time.

    When every kernel of a program is loaded with its context, a bare context says nothing about that one.
    """
    if os.environ.get("CUDA_MODULE_LOADING") == "EAGER":
        return None
    with suppress(DriverError):
        if (size := remembered(gpu)) or not _is_harmless(gpu):
            return size
        on_wait()
        return _probe_in_turn(gpu)
    return None


def _probe_in_turn(gpu: GPU) -> int | None:
    """Of workers that start together, one tries and the others read its answer."""
    import fcntl  # absent on Windows, where this package must still import

    path = _file(gpu)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a")
    except OSError:  # with nowhere to remember it, each process finds out for itself
        return _probe(gpu)
    with file:
        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(file, fcntl.LOCK_EX)
        size = remembered(gpu) or _probe(gpu)
        with suppress(OSError):
            path.write_text(str(size or ""))
        return size
