"""What the rest of gpuprobe may ask of a driver, real or simulated."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

ComputeMode = Literal["shared", "exclusive", "prohibited"]


@dataclass(frozen=True)
class GPU:
    """A whole GPU or a MIG slice. One that the driver cannot reach has an `error` and no UUID."""

    index: int
    uuid: str
    name: str
    total: int | None
    error: str | None = None
    parent: str | None = None
    """For a MIG slice, the UUID of its GPU, whose index it shares."""
    instance: str | None = None
    """For a MIG slice, `<GPU instance>/<compute instance>`."""

    @property
    def label(self) -> str:
        """Its short name in messages, with `nvidia-smi`'s index if that is known."""
        if self.index < 0:
            return self.uuid[:12]
        if self.instance:
            return f"GPU {self.index} (MIG {self.instance})"
        return f"GPU {self.index}"


class Memory(NamedTuple):
    """A GPU's memory. `used` leaves out the driver's own reservation, as `nvidia-smi` does."""

    used: int
    free: int


class ProcessRow(NamedTuple):
    """One entry in a GPU's process list. The PID may be that of another namespace."""

    pid: int
    memory: int | None
    compute: bool


class Monitor(Protocol):
    """The view from outside (NVML). It never starts CUDA.

    A reading that the GPU does not offer is None. A failure raises DriverError.
    """

    def version(self) -> str:
        """The driver's version."""

    def gpus(self) -> list[GPU]:
        """Every GPU in `nvidia-smi` order, with the slices of a MIG GPU in its place."""

    def memory(self, uuid: str) -> Memory | None:
        """The whole GPU's memory."""

    def processes(self, uuid: str) -> list[ProcessRow] | None:
        """None if the list is not to be had, which does not mean that the GPU is empty."""

    def load(self, uuid: str) -> int | None:
        """The whole GPU's load, in percent."""

    def process_loads(self, uuid: str) -> dict[int, int] | None:
        """Percent by PID since the previous call. The driver gives each tick to one process."""

    def power(self, uuid: str) -> float | None:
        """The GPU's power draw, in watts."""

    def compute_mode(self, uuid: str) -> ComputeMode:
        """How many processes the GPU admits."""

    def context_size(self, gpu: GPU) -> int | None:
        """The bytes that a bare context takes on such a GPU, if that is known without making one."""


class Cuda(Protocol):
    """This process's CUDA driver. Devices are CUDA ordinals. A failure raises DriverError."""

    def started(self) -> bool:
        """Whether anyone in this process has initialised CUDA. Starts nothing."""

    def contexts(self) -> dict[int, str]:
        """UUIDs by ordinal, of the devices whose primary context is active. Starts nothing."""

    def uuids(self) -> list[str]:
        """UUIDs by ordinal. Initialises CUDA, but makes no context."""

    def integrated(self, ordinal: int) -> bool:
        """Whether the device shares the host's memory. Initialises CUDA."""

    def retain(self, ordinal: int) -> None:
        """Start or join the primary context. The calls below need it."""

    def release(self, ordinal: int) -> None:
        """Undo one `retain`. The last user's release ends the context."""

    def free_memory(self, ordinal: int) -> int:
        """The bytes that are free on the GPU."""

    def allocate(self, ordinal: int, size: int) -> int:
        """A device pointer, or OutOfMemory."""

    def free(self, ordinal: int, pointer: int) -> None:
        """Give back a block from `allocate`."""

    def work(self, ordinal: int, pointer: int, size: int, seconds: float) -> None:
        """Keep the device busy on a block for about `seconds`, which should be under a tick."""
