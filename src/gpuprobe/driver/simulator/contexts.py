"""The file in which the processes on a simulated machine keep their contexts.

Locks are POSIX record locks: the kernel drops them when their process ends, however it ends, and a forked
child does not get them. Byte 0 is the mutex, every user holds byte 1 shared, and each context has a byte.
"""

import atexit
import fcntl
import os
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from gpuprobe.driver.nvidia.facts import TICK
from gpuprobe.errors import DriverError

_MUTEX, _USERS, _FIRST_CONTEXT = 0, 1, 2
_TICKS = 4
_SLOT = struct.Struct(f"iiq{_TICKS}q{_TICKS}d")
_MAX_SLOTS = 512


@dataclass
class SimulatedContext:
    """One process's memory on one GPU, and how long it worked in each of the last few ticks."""

    slot: int
    pid: int
    gpu: int
    memory: int
    ticks: list[int] = field(default_factory=lambda: [0] * _TICKS)
    busy: list[float] = field(default_factory=lambda: [0.0] * _TICKS)

    def add_work(self, start: float, end: float) -> None:
        """Spread a time of work over the ticks that it touches."""
        for tick in range(int(start / TICK), int(end / TICK) + 1):
            share = min(end, (tick + 1) * TICK) - max(start, tick * TICK)
            self.busy[tick % _TICKS] = self.work_in(tick) + share
            self.ticks[tick % _TICKS] = tick

    def work_in(self, tick: int) -> float:
        """The seconds of work in a tick, or 0 if that is too long ago."""
        return self.busy[tick % _TICKS] if self.ticks[tick % _TICKS] == tick else 0.0


class ContextFile:
    """This process's handle on the file. The last user to exit removes it."""

    def __init__(self, path: str) -> None:
        self._path, self._pid = path, os.getpid()
        self._own: set[int] = set()
        self._threads = threading.RLock()
        try:
            while not self._open():
                os.close(self._file)
        except OSError as error:
            raise DriverError(f"the simulator cannot use {path}: {error.strerror}; remove it") from None
        atexit.register(self._remove_if_last)

    def _open(self) -> bool:
        """False if the last user removed the file just as we opened it."""
        self._file = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        fcntl.lockf(self._file, fcntl.LOCK_SH, 1, _USERS)
        return os.fstat(self._file).st_nlink > 0

    def _remove_if_last(self) -> None:
        if os.getpid() == self._pid:
            with suppress(OSError):
                fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _USERS)
                os.unlink(self._path)
                fcntl.lockf(self._file, fcntl.LOCK_UN, 1, _USERS)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other threads and processes from changing the contexts."""
        with self._threads:
            fcntl.lockf(self._file, fcntl.LOCK_EX, 1, _MUTEX)
            try:
                yield
            finally:
                fcntl.lockf(self._file, fcntl.LOCK_UN, 1, _MUTEX)

    def _taken(self, slot: int) -> bool:
        if slot in self._own:
            return True
        query = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, _FIRST_CONTEXT + slot, 1, 0)
        return bool(
            struct.unpack_from("h", fcntl.fcntl(self._file, fcntl.F_GETLK, query))[0] != fcntl.F_UNLCK
        )

    def contexts(self, gpu: int) -> list[SimulatedContext]:
        """The live contexts on a GPU."""
        slots = _SLOT.iter_unpack(os.pread(self._file, _SLOT.size * _MAX_SLOTS, 0))
        return [
            SimulatedContext(slot, pid, gpu, memory, work[:_TICKS], work[_TICKS:])
            for slot, (pid, on, memory, *work) in enumerate(slots)
            if on == gpu and pid and self._taken(slot)
        ]

    def create(self, gpu: int, memory: int) -> SimulatedContext:
        """A context of this process in the first free slot. Call with the lock held."""
        for slot in range(_MAX_SLOTS):
            if not self._taken(slot):
                context = SimulatedContext(slot, self._pid, gpu, memory)
                self.save(context)
                fcntl.lockf(self._file, fcntl.LOCK_EX, 1, _FIRST_CONTEXT + slot)
                self._own.add(slot)
                return context
        raise DriverError(f"the simulator has room for {_MAX_SLOTS} contexts; end some processes")

    def save(self, context: SimulatedContext) -> None:
        """Write a context to its slot."""
        packed = _SLOT.pack(context.pid, context.gpu, context.memory, *context.ticks, *context.busy)
        os.pwrite(self._file, packed, context.slot * _SLOT.size)

    def destroy(self, context: SimulatedContext) -> None:
        """Free a context's slot."""
        fcntl.lockf(self._file, fcntl.LOCK_UN, 1, _FIRST_CONTEXT + context.slot)
        self._own.discard(context.slot)
