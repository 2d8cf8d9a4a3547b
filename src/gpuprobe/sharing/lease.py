"""The handle that callers get for a lease."""

import os
from collections.abc import Mapping, Sequence
from types import TracebackType

from gpuprobe.driver import Device
from gpuprobe.sharing import variables
from gpuprobe.sharing.ledger import Ticket
from gpuprobe.sharing.lineage import OWNERS, own_lineage


class Lease:
    """GPUs that other gpuprobe users keep off until `release()`, or the end of `with` or of the process."""

    def __init__(
        self, devices: Sequence[Device], ticket: Ticket, values: Mapping[str, str] | None = None
    ) -> None:
        self.devices = list(devices)
        """The GPUs, with their readings from just before. After `select`, in CUDA's order."""
        self._ticket, self._values = ticket, values
        if values:
            variables.apply(values)

    def release(self) -> None:
        """End the lease and put the environment back. A second call does nothing."""
        self._ticket.withdraw()
        values, self._values = self._values, None
        if values:
            variables.revert(values)

    def bequeath(self) -> dict[str, str]:
        """Let the lease outlive a kill of this process, in a child started with `close_fds=False`.

        Returns variables to add to that child's environment.
        """
        if self._ticket.file is not None:
            os.set_inheritable(self._ticket.file, True)
        return {OWNERS: f"{own_lineage()[0]} {os.environ.get(OWNERS, '')}".strip()}

    def __enter__(self) -> "Lease":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.release()

    def __str__(self) -> str:
        return ", ".join(f"{device.label} ({device.name})" for device in self.devices)

    def __repr__(self) -> str:
        return f"<Lease of {self}>"
