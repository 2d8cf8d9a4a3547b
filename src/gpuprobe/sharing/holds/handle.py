"""The handle that callers get for a hold."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType

from gpuprobe.driver import Device
from gpuprobe.errors import InvalidValue
from gpuprobe.sharing.holds.leased_memory import EVERYTHING, LeasedMemory
from gpuprobe.units import format_size


class Hold:
    """Device memory that is kept until `release()`, the end of a `with` block or the end of the process."""

    def __init__(self, memory: LeasedMemory) -> None:
        self.device: Device = memory.device
        """The GPU, with its readings from just before the hold."""
        self._memory = memory
        self._pid = os.getpid()
        self._lock = threading.RLock()

    @property
    def size(self) -> int:
        """The bytes held right now: 0 while lent, and after release."""
        return self._memory.blocks.size

    def release(self) -> None:
        """Free the memory and end the lease. A second call, or one in a forked child, does nothing."""
        if os.getpid() == self._pid:
            with self._lock:
                self._memory.release()

    @contextmanager
    def lend(self) -> Iterator[None]:
        """Free the memory for the caller's code while keeping the lease, then take back what is free."""
        if not self._is_active():
            raise InvalidValue("this hold was released, or belongs to the parent process; take a new one")
        with self._lock:
            lent = self._memory.lend()
        try:
            yield
        finally:
            if self._is_active():
                with self._lock:
                    self._memory.take_back(lent)

    def gather(self) -> int:
        """For a hold made with `leave=`: take what has come free since. Returns the bytes gained."""
        if self._memory.leave is None or self._memory.lent or not self._is_active():
            return 0
        with self._lock:
            return self._memory.take(EVERYTHING)

    def _is_active(self) -> bool:
        return self._memory.blocks.has_context and os.getpid() == self._pid

    def __enter__(self) -> "Hold":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.release()

    def __str__(self) -> str:
        kind = "simulated " if self.device.simulated else ""
        return f"{format_size(self.size)} on {kind}{self.device.label}"

    def __repr__(self) -> str:
        return f"<Hold of {self}>"
