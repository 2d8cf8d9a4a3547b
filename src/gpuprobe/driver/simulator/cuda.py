"""One process's use of the simulated GPUs."""

import itertools
import os
import time
from collections import Counter

from gpuprobe.driver.base import GPU
from gpuprobe.driver.nvidia.facts import whole_pages
from gpuprobe.driver.nvidia.visibility import resolve
from gpuprobe.driver.simulator.contexts import SimulatedContext
from gpuprobe.driver.simulator.monitor import CONTEXT, SimulatedMonitor
from gpuprobe.errors import OutOfMemory
from gpuprobe.units import format_size


class SimulatedCuda:
    """`Cuda` on a simulated machine. Like the real one, it reads CUDA_VISIBLE_DEVICES at first use."""

    def __init__(self, monitor: SimulatedMonitor) -> None:
        self._monitor = monitor
        self._file = monitor.file
        self._visible: list[GPU] | None = None
        self._contexts: dict[int, SimulatedContext] = {}
        self._retains: Counter[int] = Counter()
        self._blocks: dict[int, int] = {}
        self._pointers = itertools.count(1)

    def _gpus(self) -> list[GPU]:
        if self._visible is None:
            self._visible = resolve(os.environ.get("CUDA_VISIBLE_DEVICES"), self._monitor.gpus())
        return self._visible

    def started(self) -> bool:
        """Whether CUDA has been initialised in this process."""
        return self._visible is not None

    def contexts(self) -> dict[int, str]:
        """UUIDs by ordinal, of the GPUs on which this process has a context."""
        return {ordinal: self._gpus()[ordinal].uuid for ordinal in list(self._contexts)}

    def uuids(self) -> list[str]:
        """UUIDs by ordinal. Initialises CUDA."""
        return [gpu.uuid for gpu in self._gpus()]

    def integrated(self, ordinal: int) -> bool:
        """Whether the GPU shares the host's memory."""
        return False

    def _check_room(self, ordinal: int, size: int) -> None:
        free = self.free_memory(ordinal)
        if size > free:
            raise OutOfMemory(
                f"cannot allocate {format_size(size)}: simulated CUDA is out of memory, with "
                f"{format_size(free)} free; `gpuprobe status` shows who is on the GPU"
            )

    def retain(self, ordinal: int) -> None:
        """Start or join the primary context."""
        with self._file.locked():
            if ordinal not in self._contexts:
                self._check_room(ordinal, CONTEXT)
                self._contexts[ordinal] = self._file.create(self._gpus()[ordinal].index, CONTEXT)
            self._retains[ordinal] += 1

    def release(self, ordinal: int) -> None:
        """Undo one `retain`."""
        with self._file.locked():
            self._retains[ordinal] -= 1
            if not self._retains[ordinal]:
                self._file.destroy(self._contexts.pop(ordinal))

    def free_memory(self, ordinal: int) -> int:
        """The bytes that are free on the GPU."""
        return self._monitor.memory(self._gpus()[ordinal].uuid).free

    def _charge(self, ordinal: int, size: int) -> None:
        self._contexts[ordinal].memory += size
        self._file.save(self._contexts[ordinal])

    def allocate(self, ordinal: int, size: int) -> int:
        """A pointer to a new block, or OutOfMemory."""
        pointer, size = next(self._pointers), whole_pages(size)
        with self._file.locked():
            self._check_room(ordinal, size)
            self._blocks[pointer] = size
            self._charge(ordinal, size)
        return pointer

    def free(self, ordinal: int, pointer: int) -> None:
        """Give back a block from `allocate`."""
        with self._file.locked():
            self._charge(ordinal, -self._blocks.pop(pointer))

    def work(self, ordinal: int, pointer: int, size: int, seconds: float) -> None:
        """Keep the GPU busy for about `seconds`."""
        with self._file.locked():
            now = time.monotonic()
            self._contexts[ordinal].add_work(now, now + seconds)
            self._file.save(self._contexts[ordinal])
        time.sleep(seconds)
