"""Keeps a hold's lease in step with its memory, and keeps it off the bytes that others have leased."""

from collections.abc import Collection
from contextlib import suppress

from msgspec.structs import replace

from gpuprobe.allocators import release_caches
from gpuprobe.driver import PAGE, Device
from gpuprobe.errors import DriverError, NoFreeGPU
from gpuprobe.sharing import ledger
from gpuprobe.sharing.admission import as_lease
from gpuprobe.sharing.entries import Entry
from gpuprobe.sharing.holds.blocks import UNATTAINABLE, HeldBlocks
from gpuprobe.sharing.holds.caches import FilledCaches
from gpuprobe.sharing.survey import read_gpus, survey, unread
from gpuprobe.sharing.views import View
from gpuprobe.units import format_size

EVERYTHING = 2**60


class LeasedMemory:
    """The blocks of one hold, and the entry in the ledger that tells others of them."""

    def __init__(self, blocks: HeldBlocks, leave: int | None, label: str) -> None:
        self.blocks = blocks
        self.leave = leave
        """The bytes that stay available to this process, or None for a hold of a given size."""
        self.device = unread(blocks.uuid)
        self.entry: Entry = replace(ledger.new_entry("hold", label), cards=(blocks.uuid,), size=0)
        self.ticket = ledger.Ticket()
        self.lent = 0
        self.monitored = True
        """False once NVML has failed."""
        self._caches = FilledCaches(blocks.ordinal, blocks.uuid)

    def read(self) -> list[Device]:
        """The one GPU, without readings if NVML fails: CUDA alone is enough to hold a given size."""
        if self.monitored:
            with suppress(DriverError):
                (device,) = read_gpus([self.blocks.uuid])
                if not device.error:
                    return [device]
        self.monitored = False
        return [unread(self.blocks.uuid)]

    def take(self, most: int, least: int = PAGE) -> int:
        """Allocate from `least` to `most` of what is free, not to be left, and not promised to others.

        Returns the bytes gained.
        """
        before = self.blocks.size
        leave = self._leave_in_the_driver()
        spare = self.blocks.free_in_the_driver() - leave
        if min(most, spare) >= least:
            self._publish(before + min(most, spare))  # first, so that a rival sees us or we see it
            view = self._view(ledger.read(self.ticket).values())
            promised = view.promised(view.rivals(self.entry))
            spare = min(spare, self.blocks.free_in_the_driver() - leave) - promised
            self.blocks.allocate(min(most, spare) // PAGE * PAGE, least)
        self._publish(self.blocks.size)
        self.blocks.start_load()
        return self.blocks.size - before

    def lend(self) -> int:
        """Free the memory and keep the lease, which this process may then spend. Returns the bytes lent."""
        size = self.blocks.size
        self.lent += size
        lease = as_lease(replace(self.entry, own={self.blocks.uuid: size}), [self._view()])
        self.entry = replace(lease, size=self.lent, held=0, own={})
        self.ticket.publish(self.entry)
        self._caches.give_back()
        self.blocks.free()
        return size

    def take_back(self, size: int) -> None:
        """End a loan of `size` bytes, and take as much of it as is free."""
        self.lent -= size
        release_caches()
        self.take(size)

    def release(self) -> None:
        """Free the memory, leave the context and end the lease."""
        try:
            if self.blocks.has_context:
                self._caches.give_back()
                self.blocks.close()
        finally:
            self.ticket.withdraw()

    def _view(self, entries: Collection[Entry] = ()) -> View:
        (view,) = survey(self.read(), entries)
        return view

    def _publish(self, size: int) -> None:
        self.entry = replace(self.entry, size=size + self.lent, held=self.blocks.size)
        self.ticket.publish(self.entry)

    def _leave_in_the_driver(self) -> int:
        """Fill the caches, and say how much must stay free. What cannot be filled counts as left."""
        if self.leave is None:
            return 0
        self._caches.fill()
        least_cached, most_cached = self._caches.unfilled(self._memory_beside_the_hold)
        if most_cached > max(self.leave, UNATTAINABLE):
            raise NoFreeGPU(
                f"cannot leave only {format_size(self.leave)} on {self.device.label}: a library in this "
                f"process has up to {format_size(most_cached)} cached, which can be neither freed nor "
                "filled; make the hold before that library takes memory (for JAX, also set "
                "XLA_PYTHON_CLIENT_PREALLOCATE=false), or leave more"
            )
        return max(0, self.leave - least_cached)

    def _memory_beside_the_hold(self) -> int:
        """This process's, or the whole GPU's where the driver does not say whose it is."""
        view = self._view()
        used = view.use(self.entry.owner) or view.device.used or 0
        return used - self.blocks.size
