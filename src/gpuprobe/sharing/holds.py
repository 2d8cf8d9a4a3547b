"""`hold`: memory set aside in the CUDA driver, under a lease."""

import atexit
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from types import TracebackType

from gpuprobe import driver
from gpuprobe.allocators import cache_left, fill_caches, release_caches
from gpuprobe.driver import PAGE, Device
from gpuprobe.errors import DriverError, InvalidValue, NoFreeGPU, OutOfMemory
from gpuprobe.measuring import holding
from gpuprobe.sharing import ledger
from gpuprobe.sharing.admission import OnWait, Request, admit, as_lease
from gpuprobe.sharing.filters import Filters, parse_number
from gpuprobe.sharing.placement import Outlook
from gpuprobe.sharing.survey import read_cards, survey, unread
from gpuprobe.units import GIB, format_size, parse_duration, parse_size

_UNATTAINABLE = 2 * PAGE
"""The driver never hands out the last of a card's free memory."""
_LARGEST_CONTEXT = GIB
_WITH_CONTEXT = " (counting a CUDA context)"
_RETRY = 0.1
_EVERYTHING = 2**60


class _Load:
    """Keeps a card busy from a thread, working on a block of the hold."""

    def __init__(self, ordinal: int, pointer: int, size: int, percent: float) -> None:
        self._going = True
        work = ordinal, pointer, min(size, driver.SCRATCH), percent / 100, lambda: self._going
        self._thread = threading.Thread(target=driver.keep_busy, args=work, name="gpuprobe-load", daemon=True)
        self._thread.start()
        atexit.register(self.stop)  # a thread inside CUDA while that shuts down can crash the process

    def stop(self) -> None:
        self._going = False
        self._thread.join()
        atexit.unregister(self.stop)


@dataclass(frozen=True)
class _Patience:
    deadline: float
    on_wait: OnWait | None

    @property
    def left(self) -> float:
        return max(0.0, self.deadline - time.monotonic())

    def pause(self, request: Request, cause: str) -> None:
        """Before another try. Raises NoFreeGPU if there is no time for one."""
        if not self.left:
            raise NoFreeGPU(f"could not get {request}: {cause}; {request.advice}")
        if self.on_wait:
            self.on_wait(f"{request}: {cause}")
        time.sleep(min(_RETRY, self.left))


class Hold:
    """Device memory that is kept until `release()`, the end of a `with` block or the end of the process."""

    def __init__(self, ordinal: int, uuid: str, leave: int | None, load: float, label: str) -> None:
        self.device: Device = unread(uuid)
        """The card, with its readings from just before the hold."""
        self._ordinal, self._leave, self._percent = ordinal, leave, load
        self._entry = replace(ledger.new_entry("hold", label), cards=(uuid,), size=0)
        self._ticket, self._pid, self._lock = ledger.Ticket(), os.getpid(), threading.RLock()
        self._blocks: list[tuple[int, int]] = []
        self._fillings: list[Callable[[], None]] = []
        """Each gives back the part of a framework's cache that a hold with `leave` has taken."""
        self._load: _Load | None = None
        self._has_context, self._monitored = False, True
        self._lent = 0

    @property
    def size(self) -> int:
        """The bytes held right now: 0 while lent, and after release."""
        return sum(size for _, size in self._blocks)

    def release(self) -> None:
        """Free the memory and end the lease. A second call, or one in a forked child, does nothing."""
        if os.getpid() != self._pid:
            return
        with self._lock:
            try:
                if self._has_context:
                    self._has_context = False
                    self._free()
                    with holding(self.device.uuid):
                        driver.cuda().release(self._ordinal)
            finally:
                self._ticket.withdraw()

    @contextmanager
    def lend(self) -> Iterator[None]:
        """Free the memory for the caller's code while keeping the lease, then take back what is free."""
        if not self._active():
            raise InvalidValue("this hold was released, or belongs to the parent process; take a new one")
        with self._lock:
            lent = self.size
            self._lent += lent
            (view,) = survey(self._read(), ())
            lease = as_lease(replace(self._entry, own={view.uuid: lent}), [view])
            self._entry = replace(lease, size=self._lent, held=0, own={})
            self._ticket.publish(self._entry)
            self._free()
        try:
            yield
        finally:
            if self._active():
                with self._lock:
                    self._lent -= lent
                    release_caches()
                    self._take(lent)

    def gather(self) -> int:
        """For a hold made with `leave=`: take what has come free since. Returns the bytes gained."""
        if self._leave is None or self._lent or not self._active():
            return 0
        with self._lock:
            return self._take(_EVERYTHING)

    def __enter__(self) -> "Hold":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.release()

    def __str__(self) -> str:
        return f"{format_size(self.size)} on {'simulated ' * self.device.simulated}{self.device.label}"

    def __repr__(self) -> str:
        return f"<Hold of {self}>"

    def _active(self) -> bool:
        return self._has_context and os.getpid() == self._pid

    def _read(self) -> list[Device]:
        """CUDA may work where NVML does not, and is enough to hold a given size."""
        if self._monitored:
            with suppress(DriverError):
                if not (found := read_cards([self.device.uuid]))[0].error:
                    return found
        self._monitored = False
        return [unread(self.device.uuid)]

    def _publish(self, size: int) -> None:
        self._entry = replace(self._entry, size=size + self._lent, held=self.size)
        self._ticket.publish(self._entry)

    def _take(self, most: int, least: int = PAGE) -> int:
        """Allocate from `least` to `most` of what is free, not to be left, and not promised to others."""
        cuda, before = driver.cuda(), self.size
        leave = self._leave_in_the_driver()
        spare = cuda.free_memory(self._ordinal) - leave
        if min(most, spare) >= least:
            self._publish(before + min(most, spare))  # first, so that a rival sees us or we see it
            entries = ledger.read(self._ticket).values()
            (view,) = survey(self._read(), entries)
            rivals = view.rivals(self._entry)
            spare = min(spare, cuda.free_memory(self._ordinal) - leave) - view.promised(rivals)
            self._allocate(min(most, spare) // PAGE * PAGE, least)
        self._publish(self.size)
        if self._percent and self._blocks and not self._load:
            self._load = _Load(self._ordinal, *self._blocks[0], self._percent)
        return self.size - before

    def _leave_in_the_driver(self) -> int:
        """Fill the caches that frameworks cannot give back. What cannot be filled counts as left."""
        if self._leave is None:
            return 0
        release_caches()
        with holding(self.device.uuid):
            self._fillings += fill_caches(self._ordinal)
        caches = cache_left(self._ordinal)
        most = cached = sum(cache.size or 0 for cache in caches)
        if any(cache.size is None for cache in caches):
            most += self._unaccounted(sum(cache.reserved for cache in caches))
        if most > max(self._leave, _UNATTAINABLE):
            raise NoFreeGPU(
                f"cannot leave only {format_size(self._leave)} on {self.device.label}: a library in this "
                f"process has up to {format_size(most)} cached, which can be neither freed nor filled; "
                "make the hold before that library takes memory (for JAX, also set "
                "XLA_PYTHON_CLIENT_PREALLOCATE=false), or leave more"
            )
        return max(0, self._leave - cached)

    def _unaccounted(self, reserved: int) -> int:
        """The most that a library which does not say so can have cached."""
        (view,) = survey(self._read(), ())
        own = view.use(self._entry.owner) or view.device.used or 0
        return max(0, own - self.size - reserved - _LARGEST_CONTEXT)

    def _allocate(self, size: int, least: int) -> None:
        """As much of `size` as the driver will give."""
        step = PAGE
        while size >= least:
            with suppress(OutOfMemory):
                with holding(self.device.uuid) as changed:
                    self._blocks.append((driver.cuda().allocate(self._ordinal, size), size))
                    changed(size)
                return
            size, step = size - step, 2 * step

    def _free(self) -> None:
        if self._load:
            self._load.stop()
            self._load = None
        with holding(self.device.uuid) as changed:
            while self._fillings:
                self._fillings.pop()()
            while self._blocks:
                pointer, size = self._blocks.pop()
                driver.cuda().free(self._ordinal, pointer)
                changed(-size)

    def _enter(self) -> None:
        if not self._has_context:
            with holding(self.device.uuid):
                driver.cuda().retain(self._ordinal)
            self._has_context = True

    def _request(self, size: int) -> Request:
        return Request(replace(self._entry, size=size, held=0), Filters(allow_unknown=True), self._read)

    def _solitary_request(self, size: int) -> Request:
        """For the card with no other job on it."""
        self._read()
        if not self._monitored:
            raise DriverError(
                "NVML does not work, so other jobs on the card cannot be ruled out; "
                "hold a size, or use `leave` with `force`"
            )
        advice = "`leave` can crash other jobs, so beside them it needs `force`; or hold a size, or `wait`"
        return Request(
            replace(self._entry, size=size, held=0, whole=True), Filters(), self._read, advice=advice
        )

    def _attempt(self, size: int | None, gathering: bool) -> tuple[bool, int | None]:
        """Whether the hold is now complete, and what was free beside the context if that fitted."""
        try:
            self._enter()
        except OutOfMemory:
            return False, None
        free = driver.cuda().free_memory(self._ordinal)
        if size is None:
            self._take(_EVERYTHING)
            return gathering or free >= (self._leave or 0), free
        self._take(size - self.size, least=PAGE if gathering else max(size, PAGE))
        return self.size == size, free

    def _with_context(self, size: int, free: int | None) -> int:
        """What must be free before the context is made, given what was `free` after."""
        context = 0 if free is None or self.device.free is None else max(0, self.device.free - free)
        return size + min(context, _LARGEST_CONTEXT) + _UNATTAINABLE

    def _refuse_if_hopeless(self, size: int) -> None:
        """Makes the context if it fits, to learn its size before anything is gathered."""
        with suppress(OutOfMemory):
            self._enter()
            needed = self._with_context(size, driver.cuda().free_memory(self._ordinal))
            request = replace(self._request(needed), remark=_WITH_CONTEXT)
            if (decision := request.decide({})).outlook(1) is Outlook.NEVER:
                raise request.refusal(decision)

    def _acquire_whole(self, size: int | None, patience: _Patience) -> None:
        """Wait off the card. Nothing says how large a context is, so a first try finds out."""
        needed = asked = size or self._leave or 0
        while True:
            request = self._solitary_request(needed) if size is None else self._request(needed)
            request = replace(request, remark=_WITH_CONTEXT * (needed > asked))
            (self.device,) = admit(request, self._ticket, patience.left, patience.on_wait)
            complete, free = self._attempt(size, gathering=False)
            if complete:
                return
            self.release()
            learnt = self._with_context(asked, free)
            if learnt > needed:
                needed = learnt
            else:
                patience.pause(request, f"{self.device.label} has too little free beside a CUDA context")

    def _acquire_in_pieces(self, size: int | None, patience: _Patience) -> None:
        request = self._request(size or self._leave or 0)
        hopeless = Outlook.NEVER if size is None else Outlook.AFTER_OURSELVES
        if (decision := request.decide({})).outlook(1) >= hopeless:
            raise request.refusal(decision)
        while True:
            (self.device,) = admit(self._request(0), self._ticket, patience.left, patience.on_wait)
            if size is not None and not self._has_context:
                self._refuse_if_hopeless(size)
            if self._attempt(size, gathering=True)[0]:
                return
            patience.pause(request, f"{format_size(self.size)} gathered on {self.device.label}")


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
    """Set memory aside on a card. It starts CUDA, and first releases this process's pool caches.

    Args:
        size: How much to hold, rounded up to 2 MiB.
        device: A CUDA ordinal, "cuda:1" or a UUID.
        wait: How long to wait for the whole size before raising NoFreeGPU, with nothing kept.
        leave: In place of `size`: hold all free memory but this much.
        load: Keep the card this many percent busy. It makes a `size` at least 64 MiB.
        force: Allow `leave` beside other jobs, and while waiting gather `size` piece by piece as it comes
            free. Both can make those jobs run out of memory.
        label: Shown by `gpuprobe status`.
        on_wait: Called again and again while waiting, with a line that says what for.
    """
    if (size is None) == (leave is None):
        raise InvalidValue("give either a size to hold, such as 8GiB, or with `leave` a size to leave free")
    seconds, percent = parse_duration(wait), parse_number(load, "`load`", "%", 100)
    spared = None if leave is None else parse_size(leave)
    amount = (
        None if size is None else driver.whole_pages(max(parse_size(size), driver.SCRATCH * bool(percent)))
    )
    driver.require_linux()
    uuids = driver.cuda().uuids()
    ordinal = driver.find_ordinal(device, uuids)
    if spared is not None and driver.cuda().integrated(ordinal):
        raise InvalidValue(
            "this GPU shares the host's memory, which `leave` would use up; hold a size instead"
        )
    release_caches()
    new = Hold(ordinal, uuids[ordinal], spared, percent, label)
    acquire = new._acquire_in_pieces if force and (amount is None or seconds) else new._acquire_whole
    try:
        acquire(amount, _Patience(time.monotonic() + seconds, on_wait))
    except BaseException:
        new.release()
        raise
    return new
