"""The simulated GPUs, and how they look from outside."""

import hashlib
import os
import re
import time
from uuid import UUID

from gpuprobe.driver.base import GPU, ComputeMode, Memory, ProcessRow
from gpuprobe.driver.nvidia.facts import TICK, whole_pages
from gpuprobe.driver.simulator.contexts import ContextFile
from gpuprobe.errors import InvalidValue
from gpuprobe.units import GIB, MIB, parse_size

CONTEXT = 512 * MIB
_IDLE_WATTS, _BUSY_WATTS = 50.0, 300.0
_MAX_GPUS = 64


def _parse_part(part: str) -> list[int]:
    count, size = 1, part
    multiplier = re.match(r"\s*(\d{1,3})\s*[xX*\u00d7]", part)
    if multiplier:
        count, size = int(multiplier[1]), part[multiplier.end() :]
    return [whole_pages(parse_size(size))] * count


def parse_gpus(text: str) -> list[int]:
    """GPU sizes, from `2x24GiB` or `24GiB,80GiB`."""
    sizes: list[int] = []
    try:
        for part in text.strip("\"' ").split(","):
            sizes += _parse_part(part)
    except InvalidValue as error:
        raise InvalidValue(f"GPUPROBE_SIMULATE={text!r} should look like 2x24GiB: {error}") from None
    if not 0 < len(sizes) <= _MAX_GPUS or min(sizes) < GIB:
        raise InvalidValue(f"GPUPROBE_SIMULATE={text!r}: give 1 to {_MAX_GPUS} GPUs of at least 1GiB")
    return sizes


class SimulatedMonitor:
    """`Monitor` on a simulated machine with the given GPUs, such as `2x24GiB`."""

    def __init__(self, gpus: str) -> None:
        sizes = parse_gpus(gpus)
        identity = repr((os.getuid(), sizes, os.environ.get("GPUPROBE_LEASE_DIR")))

        def digest(part: object) -> bytes:
            return hashlib.sha256(f"{identity}{part}".encode()).digest()[:16]

        self.file = ContextFile(f"/dev/shm/gpuprobe-simulated-{digest('state').hex()}")
        self._gpus = [
            GPU(index, f"GPU-{UUID(bytes=digest(index))}", f"Simulated GPU {size / GIB:g}GiB", size)
            for index, size in enumerate(sizes)
        ]
        self._sizes = sizes
        self._indices = {gpu.uuid: gpu.index for gpu in self._gpus}

    def version(self) -> str:
        """The driver's version."""
        return "simulated"

    def gpus(self) -> list[GPU]:
        """Every simulated GPU."""
        return self._gpus

    def memory(self, uuid: str) -> Memory:
        """The whole GPU's memory."""
        index = self._indices[uuid]
        used = sum(context.memory for context in self.file.contexts(index))
        return Memory(used, self._sizes[index] - used)

    def processes(self, uuid: str) -> list[ProcessRow]:
        """The processes on a GPU."""
        return [
            ProcessRow(context.pid, context.memory, True)
            for context in self.file.contexts(self._indices[uuid])
        ]

    def load(self, uuid: str) -> int:
        """The whole GPU's load, in percent."""
        return min(100, sum(self.process_loads(uuid).values()))

    def process_loads(self, uuid: str) -> dict[int, int]:
        """Load in percent, by PID."""
        tick = int(time.monotonic() / TICK) - 1
        contexts = self.file.contexts(self._indices[uuid])
        work = {context.pid: context.work_in(tick) for context in contexts}
        whole = max(TICK, sum(work.values()))
        return {pid: round(100 * seconds / whole) for pid, seconds in work.items() if seconds}

    def power(self, uuid: str) -> float:
        """The GPU's power draw, in watts."""
        return _IDLE_WATTS + (_BUSY_WATTS - _IDLE_WATTS) * self.load(uuid) / 100

    def compute_mode(self, uuid: str) -> ComputeMode:
        """How many processes the GPU admits."""
        return "shared"

    def context_size(self, gpu: GPU) -> int:
        """Every simulated context has the same size."""
        return CONTEXT
