"""A hold's memory in the driver. Measurements are told of each change, so they never count it as added."""

from contextlib import suppress

from gpuprobe import driver
from gpuprobe.driver import PAGE
from gpuprobe.errors import OutOfMemory
from gpuprobe.measuring import holding
from gpuprobe.sharing.holds.load import LoadThread
from gpuprobe.units import GIB

UNATTAINABLE = 2 * PAGE
"""The driver never hands out the last of a GPU's free memory."""
ROOM_FOR_A_CONTEXT = GIB


class HeldBlocks:
    """A context on one GPU, the blocks that a hold has allocated in it, and the load on them."""

    def __init__(self, ordinal: int, uuid: str, load_percent: float) -> None:
        self.ordinal = ordinal
        self.uuid = uuid
        self.has_context = False
        self._blocks: list[tuple[int, int]] = []
        """Each is a pointer and a size."""
        self._load_percent = load_percent
        self._load: LoadThread | None = None

    @property
    def size(self) -> int:
        """The bytes in all blocks."""
        return sum(size for _, size in self._blocks)

    def open(self) -> None:
        """Start or join the GPU's context, or raise OutOfMemory."""
        if not self.has_context:
            with holding(self.uuid):
                driver.cuda().retain(self.ordinal)
            self.has_context = True

    def free_in_the_driver(self) -> int:
        """The bytes that CUDA says are free. It needs the context."""
        return driver.cuda().free_memory(self.ordinal)

    def allocate(self, size: int, least: int) -> None:
        """Add a block with as much of `size` as the driver will give, unless that is under `least`."""
        step = PAGE
        while size >= least:
            with suppress(OutOfMemory):
                with holding(self.uuid) as changed:
                    self._blocks.append((driver.cuda().allocate(self.ordinal, size), size))
                    changed(size)
                return
            size -= step
            step *= 2

    def start_load(self) -> None:
        """Keep the GPU busy until `free`, if that was asked for and there is a block to work on."""
        if self._load_percent and self._blocks and not self._load:
            pointer, size = self._blocks[0]
            self._load = LoadThread(self.ordinal, pointer, size, self._load_percent)

    def free(self) -> None:
        """Stop the load and give back every block. The context stays."""
        if self._load:
            self._load.stop()
            self._load = None
        with holding(self.uuid) as changed:
            while self._blocks:
                pointer, size = self._blocks.pop()
                driver.cuda().free(self.ordinal, pointer)
                changed(-size)

    def close(self) -> None:
        """Undo `open`."""
        self.has_context = False
        self.free()
        with holding(self.uuid):
            driver.cuda().release(self.ordinal)
