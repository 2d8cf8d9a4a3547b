"""The files that remember a bare context's size, one for each GPU model and driver."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

from gpuprobe.driver.base import GPU
from gpuprobe.units import GIB, MIB

PLAUSIBLE = range(16 * MIB, 2 * GIB)
"""The sizes that a context can have."""

_SETTINGS = ("CUDA_DEVICE_MAX_CONNECTIONS", "CUDA_MPS_PIPE_DIRECTORY", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE")
"""The variables that change a context's size."""
_FAILED = "failed"
_RETRY_AFTER = 3600


def path_for(gpu: GPU, driver_version: str) -> Path:
    """Where the size is kept for such a GPU, under this process's settings."""
    key = gpu.name, gpu.total, driver_version, [os.environ.get(name) for name in _SETTINGS]
    digest = hashlib.sha256(ascii(key).encode()).hexdigest()[:16]
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(home, "gpuprobe", f"context-{digest}")


def read(path: Path) -> int | None:
    """The size in a file, or None if that is missing or damaged."""
    try:
        size = int(path.read_text())
    except (OSError, ValueError):
        return None
    return size if size in PLAUSIBLE else None


def write(path: Path, size: int | None) -> None:
    """Store a size or, with None, that it could not be found."""
    with suppress(OSError):
        path.write_text(str(size or _FAILED))


def is_due(path: Path) -> bool:
    """Whether to find the size now: it is not stored, and no try has failed in the last hour."""
    with suppress(OSError, ValueError):
        if path.read_text() == _FAILED:
            return time.time() - path.stat().st_mtime > _RETRY_AFTER
    return read(path) is None
