"""`hold`: waits until the memory can be had, all at once or piece by piece."""

import time
from contextlib import suppress
from dataclasses import replace

import msgspec

from gpuprobe import driver
from gpuprobe.allocators import release_caches
from gpuprobe.driver import PAGE
from gpuprobe.errors import DriverError, InvalidValue, NoFreeGPU, OutOfMemory
from gpuprobe.sharing.admission import admit
from gpuprobe.sharing.arguments import parse_number
from gpuprobe.sharing.filters import Filters
from gpuprobe.sharing.holds.blocks import ROOM_FOR_A_CONTEXT, UNATTAINABLE, HeldBlocks
from gpuprobe.sharing.holds.handle import Hold
from gpuprobe.sharing.holds.leased_memory import EVERYTHING, LeasedMemory
from gpuprobe.sharing.placement import Outlook
from gpuprobe.sharing.requests import OnWait, Request
from gpuprobe.units import format_size, parse_duration, parse_size

_WITH_CONTEXT = " (counting a CUDA context)"
_RETRY = 0.1


def hold(
    size: int | str | None = None,
    device: int | str = 0,
    wait: float | str = 0,
    *,
    leave: int | str | None = None,
    load: float | str = 0,
    force: bool = False,
    label: str = "",
    on_wait: OnWait | None = None,
) -> Hold:
    """Set memory aside on a GPU. It starts CUDA, and first releases this process's caches.

    Args:
        size: How much to hold, rounded up to 2 MiB.
        device: A CUDA ordinal, "cuda:1" or a UUID.
        wait: How long to wait for the whole size before raising NoFreeGPU, with nothing kept.
        leave: In place of `size`: hold all free memory but this much.
        load: Keep the GPU this many percent busy. It makes a `size` at least 64 MiB.
        force: Allow `leave` beside other jobs, and while waiting gather `size` piece by piece as it comes
            free. Both can make those jobs run out of memory.
        label: Shown by `gpuprobe status`.
        on_wait: Called again and again while waiting, with a line that says what for.
    """
    if (size is None) == (leave is None):
        raise InvalidValue("give either a size to hold, such as 8GiB, or with `leave` a size to leave free")
    seconds = parse_duration(wait)
    percent = parse_number(load, "`load`", "%", 100)
    to_leave = None if leave is None else parse_size(leave)
    to_hold = None if size is None else _size_to_hold(size, percent)
    blocks = _blocks_on(device, percent)
    if to_leave is not None and driver.cuda().integrated(blocks.ordinal):
        raise InvalidValue(
            "this GPU shares the host's memory, which `leave` would use up; hold a size instead"
        )
    release_caches()
    memory = LeasedMemory(blocks, to_leave, label)
    try:
        _Acquisition(memory, to_hold, seconds, on_wait).run(force)
    except BaseException:
        memory.release()
        raise
    return Hold(memory)


def _size_to_hold(size: int | str, load_percent: float) -> int:
    least = driver.SCRATCH if load_percent else 0
    return driver.whole_pages(max(parse_size(size), least))


def _blocks_on(device: int | str, load_percent: float) -> HeldBlocks:
    driver.require_linux()
    uuids = driver.cuda().uuids()
    ordinal = driver.find_ordinal(device, uuids)
    return HeldBlocks(ordinal, uuids[ordinal], load_percent)


class _Acquisition:
    """The wait for one hold's memory. With no `size`, it takes all but what is to be left."""

    def __init__(self, memory: LeasedMemory, size: int | None, wait: float, on_wait: OnWait | None) -> None:
        self._memory = memory
        self._blocks = memory.blocks
        self._size = size
        self._asked = size or memory.leave or 0
        """The bytes that must be free, not counting a context."""
        self._wait = wait
        self._deadline = time.monotonic() + wait
        self._on_wait = on_wait

    def run(self, force: bool) -> None:
        """Return with the memory held, or raise NoFreeGPU."""
        if force and self._size is None:
            self._beside_other_jobs()
        elif force and self._size is not None and self._wait:
            self._piece_by_piece(self._size)
        else:
            self._all_at_once()

    def _all_at_once(self) -> None:
        """Wait off the GPU. Nothing says how large a context is, so a first try finds out."""
        needed = self._asked
        while True:
            request = self._request_alone(needed) if self._size is None else self._request(needed)
            if needed > self._asked:
                request = replace(request, remark=_WITH_CONTEXT)
            self._admit(request)
            free = self._make_context()
            if free is not None and self._take_all(free):
                return
            self._memory.release()
            learnt = self._with_context(free)
            if learnt > needed:
                needed = learnt
            else:
                self._pause(request, f"{self._memory.device.label} has too little free beside a CUDA context")

    def _take_all(self, free: int) -> bool:
        """Whether the hold is complete after one try."""
        if self._size is None:
            self._memory.take(EVERYTHING)
            return free >= self._asked
        self._memory.take(self._size, least=max(self._size, PAGE))
        return self._blocks.size == self._size

    def _beside_other_jobs(self) -> None:
        """Take whatever is over the size to leave, as soon as a context fits."""
        request = self._request(self._asked)
        _refuse_from(Outlook.NEVER, request)
        while True:
            self._admit(self._request(0))
            if self._make_context() is not None:
                self._memory.take(EVERYTHING)
                return
            self._pause(request, self._gathered())

    def _piece_by_piece(self, size: int) -> None:
        """Stay on the GPU, and take memory as it comes free."""
        request = self._request(size)
        _refuse_from(Outlook.AFTER_OWN_MEMORY, request)
        while True:
            self._admit(self._request(0))
            if not self._blocks.has_context:
                self._make_context_if_size_can_fit()
            if self._blocks.has_context:
                self._memory.take(size - self._blocks.size)
                if self._blocks.size == size:
                    return
            self._pause(request, self._gathered())

    def _make_context(self) -> int | None:
        """The bytes that are free beside the context, or None if that does not fit."""
        with suppress(OutOfMemory):
            self._blocks.open()
            return self._blocks.free_in_the_driver()
        return None

    def _make_context_if_size_can_fit(self) -> None:
        """Learn the context's size before anything is gathered, and refuse if it leaves too little."""
        free = self._make_context()
        if free is not None:
            request = replace(self._request(self._with_context(free)), remark=_WITH_CONTEXT)
            _refuse_from(Outlook.NEVER, request)

    def _with_context(self, free_after: int | None) -> int:
        """What must be free before the context is made, given what was free after."""
        free_before = self._memory.device.free
        context = 0
        if free_before is not None and free_after is not None:
            context = min(max(0, free_before - free_after), ROOM_FOR_A_CONTEXT)
        return self._asked + context + UNATTAINABLE

    def _request(self, size: int) -> Request:
        want = msgspec.structs.replace(self._memory.entry, size=size, held=0)
        return Request(want, Filters(allow_unknown=True), self._memory.read)

    def _request_alone(self, size: int) -> Request:
        """For the GPU with no other job on it."""
        self._memory.read()
        if not self._memory.monitored:
            raise DriverError(
                "NVML does not work, so other jobs on the GPU cannot be ruled out; "
                "hold a size, or use `leave` with `force`"
            )
        want = msgspec.structs.replace(self._memory.entry, size=size, held=0, whole=True)
        advice = "`leave` can crash other jobs, so beside them it needs `force`; or hold a size, or `wait`"
        return Request(want, Filters(), self._memory.read, advice=advice)

    def _time_left(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    def _admit(self, request: Request) -> None:
        (self._memory.device,) = admit(request, self._memory.ticket, self._time_left(), self._on_wait)

    def _gathered(self) -> str:
        return f"{format_size(self._blocks.size)} gathered on {self._memory.device.label}"

    def _pause(self, request: Request, cause: str) -> None:
        """Before another try. Raises NoFreeGPU if there is no time for one."""
        if not self._time_left():
            raise NoFreeGPU(f"could not get {request}: {cause}; {request.advice}")
        if self._on_wait:
            self._on_wait(f"{request}: {cause}")
        time.sleep(min(_RETRY, self._time_left()))


def _refuse_from(hopeless: Outlook, request: Request) -> None:
    """Raise NoFreeGPU if, even with no leases, the outlook is `hopeless` or worse."""
    decision = request.decide({})
    if decision.outlook(1) >= hopeless:
        raise request.refusal(decision)
