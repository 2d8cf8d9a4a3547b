"""`devices()`: the GPUs as they are now."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from gpuprobe import _process
from gpuprobe.driver.base import GPU, ComputeMode, Memory, Monitor, ProcessRow
from gpuprobe.driver.current import monitor, simulated
from gpuprobe.driver.nvidia.facts import unexplained
from gpuprobe.driver.ordinals import allowed
from gpuprobe.driver.timeouts import TIMEOUT, within
from gpuprobe.errors import DriverError

_STEADY_TRIES = 3


@dataclass(frozen=True)
class Process:
    """A process on a GPU. Its memory is None if the driver does not say."""

    pid: int
    memory: int | None
    compute: bool
    """False for a process that only draws, such as a desktop."""

    @property
    def name(self) -> str | None:
        """The kernel's short name for it, or None if it cannot be seen from here."""
        return _process.name(self.pid)


@dataclass(frozen=True)
class Device(GPU):
    """A GPU and its readings. Bytes, percent and watts; what the driver does not say is None."""

    used: int | None = None
    free: int | None = None
    load: int | None = None
    power: float | None = None
    processes: tuple[Process, ...] | None = None
    compute_mode: ComputeMode = "shared"
    simulated: bool = False

    @property
    def unexplained(self) -> int | None:
        """Used memory that no listed process accounts for: hidden neighbours, or managed memory."""
        sizes = [process.memory for process in self.processes or ()]
        if self.used is None or None in sizes:
            return None
        return unexplained(self.used, sizes)


def steady_reading(
    source: Monitor, uuid: str, memory: Memory | None
) -> tuple[Memory | None, list[ProcessRow] | None]:
    """A process list, and device memory that agrees with it. `memory` was read just before.

    An allocation between the two readings would look like a hidden neighbour.
    """
    for _ in range(_STEADY_TRIES):
        rows = source.processes(uuid)
        before, memory = memory, source.memory(uuid)
        if memory == before:
            break
    return memory, rows


def _read(source: Monitor, gpu: GPU) -> Device:
    device = Device(**vars(gpu), simulated=simulated())
    if gpu.error:
        return device
    try:
        memory, rows = steady_reading(source, gpu.uuid, source.memory(gpu.uuid))
        return replace(
            device,
            used=memory.used if memory else None,
            free=memory.free if memory else None,
            load=source.load(gpu.uuid),
            power=source.power(gpu.uuid),
            processes=None if rows is None else tuple(Process(*row) for row in rows),
            compute_mode=source.compute_mode(gpu.uuid),
        )
    except DriverError as error:
        return replace(device, error=str(error))


def gpus(timeout: float | None = None) -> list[GPU]:
    """Every GPU of the machine, without readings. Raises DriverError if there is no working driver."""
    return within(timeout or TIMEOUT, lambda: monitor().gpus())


def devices(
    *, all: bool = False, only: Collection[str] | None = None, timeout: float | None = None
) -> list[Device]:
    """The GPUs that this process may use, with their readings. Never starts CUDA.

    They are in the order of CUDA_VISIBLE_DEVICES if that is set, else in `nvidia-smi` order. With `all`,
    every GPU of the machine, those with an `error` too; with `only`, those that have these UUIDs.
    Raises DriverError if there is no working driver, or none that answers within `timeout` (20 s).
    """
    found: list[Device] = []

    def read() -> list[Device]:
        source = monitor()
        gpus = source.gpus()
        if only is not None:
            gpus = [gpu for gpu in gpus if gpu.uuid in only]
        elif not all:
            gpus = allowed(gpus)
        for gpu in gpus:
            found.append(_read(source, gpu))
        return found

    return within(timeout or TIMEOUT, read, progress=() if timeout else found)
