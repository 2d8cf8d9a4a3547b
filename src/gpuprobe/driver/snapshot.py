"""`devices()`: the cards as they are now."""

import threading
import time
from collections.abc import Callable, Collection, Sized
from dataclasses import dataclass, replace
from typing import TypeVar

from gpuprobe.driver.base import GPU, UNEXPLAINED_SLACK, ComputeMode, Memory, Monitor, Row
from gpuprobe.driver.current import monitor, simulated
from gpuprobe.driver.ordinals import allowed
from gpuprobe.errors import DriverError
from gpuprobe.units import MIB

_TIMEOUT = 20.0
_STEADY_TRIES = 3
_CONTEXT_OVERHEAD = 12 * MIB
"""A context costs the card about 9 MiB that are charged to no process, and each further one may too."""
T = TypeVar("T")
_left_behind: dict[threading.Thread, float] = {}


@dataclass(frozen=True)
class Process:
    pid: int
    memory: int | None
    compute: bool
    """False for a process that only draws, such as a desktop."""

    @property
    def name(self) -> str | None:
        return process_name(self.pid)


@dataclass(frozen=True)
class Device(GPU):
    """A card and its readings. Bytes, percent and watts; what the driver does not say is None."""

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


def unexplained(used: int, sizes: Collection[int | None]) -> int:
    """What a card uses beyond the `sizes` of its processes, unless the driver's own overhead explains it."""
    rest = used - sum(filter(None, sizes))
    return rest if rest > UNEXPLAINED_SLACK + _CONTEXT_OVERHEAD * len(sizes) else 0


def process_name(pid: int) -> str | None:
    """The kernel's short name, which unlike a command line holds no arguments."""
    try:
        with open(f"/proc/{pid}/comm", encoding="utf-8", errors="replace") as file:
            return file.read().rstrip("\n")
    except OSError:
        return None


def steady_reading(
    source: Monitor, uuid: str, memory: Memory | None
) -> tuple[Memory | None, list[Row] | None]:
    """A process list, and device memory that agrees with it. `memory` was read just before.

    An allocation between the two readings would look like a hidden neighbour.
    """
    for _ in range(_STEADY_TRIES):
        rows = source.processes(uuid)
        before, memory = memory, source.memory(uuid)
        if memory == before:
            break
    return memory, rows


def _read(source: Monitor, card: GPU) -> Device:
    device = Device(**vars(card), simulated=simulated())
    if card.error:
        return device
    try:
        memory, rows = steady_reading(source, card.uuid, source.memory(card.uuid))
        return replace(
            device,
            used=memory.used if memory else None,
            free=memory.free if memory else None,
            load=source.load(card.uuid),
            power=source.power(card.uuid),
            processes=None if rows is None else tuple(Process(*row) for row in rows),
            compute_mode=source.compute_mode(card.uuid),
        )
    except DriverError as error:
        return replace(device, error=str(error))


def _within(timeout: float, call: Callable[[], T], progress: Sized = ()) -> T:
    """A hung NVML call cannot be interrupted, so it is left behind in a daemon thread.

    A driver that is merely slow gets more time for as long as `progress` grows.
    """
    results: list[T] = []
    errors: list[Exception] = []

    def run() -> None:
        try:
            results.append(call())
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=run, name="gpuprobe-driver", daemon=True)
    started = time.monotonic()
    # While an earlier call still hangs, each new one would only cost its whole time-out again.
    if not any(old.is_alive() and started - since >= _TIMEOUT for old, since in list(_left_behind.items())):
        thread.start()
        done = -1
        while thread.is_alive() and done < len(progress):
            done = len(progress)
            thread.join(timeout)
        if thread.is_alive():
            _left_behind[thread] = started
    if errors:
        raise errors[0]
    if not results:
        raise DriverError(f"the NVIDIA driver did not answer in {timeout:g} s; check that nvidia-smi works")
    return results[0]


def cards(timeout: float | None = None) -> list[GPU]:
    """Every card of the machine, without readings. Raises DriverError if there is no working driver."""
    return _within(timeout or _TIMEOUT, lambda: monitor().cards())


def devices(
    *, all: bool = False, only: Collection[str] | None = None, timeout: float | None = None
) -> list[Device]:
    """The cards that this process may use, with their readings. Never starts CUDA.

    They are in the order of CUDA_VISIBLE_DEVICES if that is set, else in `nvidia-smi` order. With `all`,
    every card of the machine, those with an `error` too; with `only`, those that have these UUIDs.
    Raises DriverError if there is no working driver, or none that answers within `timeout` (20 s).
    """
    found: list[Device] = []

    def read() -> list[Device]:
        source = monitor()
        for card in source.cards() if all or only is not None else allowed(source.cards()):
            if only is None or card.uuid in only:
                found.append(_read(source, card))
        return found

    return _within(timeout or _TIMEOUT, read, progress=() if timeout else found)
