"""`select` and `rank`: choosing among the cards that this process may use."""

import hashlib
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from gpuprobe import driver
from gpuprobe.driver import GPU, Device
from gpuprobe.errors import GPUProbeError, InvalidValue
from gpuprobe.sharing import ledger
from gpuprobe.sharing.admission import OnWait, Request, Unsatisfiable, admit
from gpuprobe.sharing.filters import CardNames, Filters, find_cards, parse_count, parse_number, parse_order
from gpuprobe.sharing.lease import Lease
from gpuprobe.sharing.survey import read_cards
from gpuprobe.sharing.variables import VISIBLE, values_for
from gpuprobe.units import parse_duration, parse_size


class CudaStarted(GPUProbeError, RuntimeError):
    """It is too late to choose cards for this process."""


@dataclass(frozen=True)
class Query:
    """What to look for, as the caller gave it. `select` describes the fields."""

    count: int | str = 1
    free: int | str | None = None
    min_count: int | str | None = None
    max_load: float | str | None = None
    max_memory: float | str | None = None
    max_power: float | str | None = None
    exclude: CardNames | None = None
    allow_unknown: bool = False
    order: str = "best"
    memory_weight: float | str = 1.0
    load_weight: float | str = 1.0

    def _counts(self) -> tuple[int, int | None]:
        everything = str(self.count).strip().lower() == "all"
        most = None if everything else parse_count(self.count, "the count")
        least = (most or 1) if self.min_count is None else parse_count(self.min_count, "`min_count`")
        if most and least > most:
            raise InvalidValue(f"`min_count` is {least}, over the count of {most}; raise the count")
        return least, most

    def _filters(self) -> Filters:
        def limit(value: float | str | None, what: str, unit: str, most: float) -> float | None:
            return None if value is None else parse_number(value, what, unit, most)

        filters = Filters(
            idle=self.free is None,
            max_load=limit(self.max_load, "`max_load`", "%", 100),
            max_memory=limit(self.max_memory, "`max_memory`", "%", 100),
            max_power=limit(self.max_power, "`max_power`", "W", float("inf")),
            allow_unknown=self.allow_unknown,
            order=parse_order(self.order),
            memory_weight=parse_number(self.memory_weight, "`memory_weight`"),
            load_weight=parse_number(self.load_weight, "`load_weight`"),
        )
        if not filters.memory_weight + filters.load_weight:
            raise InvalidValue("`memory_weight` and `load_weight` are both 0; raise one of them")
        return filters

    def _request(self) -> Request:
        (least, most), filters = self._counts(), self._filters()
        size = None if self.free is None else parse_size(self.free)
        cards = driver.cards()
        excluded = find_cards(() if self.exclude is None else self.exclude, cards)
        filters = replace(filters, exclude=frozenset(card.uuid for found in excluded for card in found))
        want = replace(ledger.new_entry("select"), count=least, size=size, whole=size is None)
        request = Request(want, filters, partial(read_cards, [card.uuid for card in usable(cards)]), most)
        if size is None:
            return replace(request, advice="allow more time with `wait`, or share a card with `free`")
        return request

    def rank(self) -> list[tuple[Device, float]]:
        decision = self._request().decide(ledger.read())
        return [(view.device, decision.scores[view.uuid]) for view in decision.ready]

    def choose(self, wait: float | str = 0, on_wait: OnWait | None = None) -> list[Device]:
        """The cards that `lease` would give. None stays leased."""
        seconds, request, ticket = parse_duration(wait), self._request(), ledger.Ticket()
        ready = request.decide(ledger.read()).ready[: request.most]
        if len(ready) >= request.want.count:
            return [view.device for view in ready]
        with Lease(admit(request, ticket, seconds, on_wait), ticket) as lease:
            return lease.devices

    def lease(self, wait: float | str = 0, on_wait: OnWait | None = None, caller: str = "") -> Lease:
        """`caller` tells this call from others with the same arguments; without it no child can repeat it."""
        seconds, request, ticket = parse_duration(wait), self._request(), ledger.Ticket()
        if driver.cuda().started():
            raise CudaStarted(
                "CUDA has already started in this process, so its GPUs are fixed; call gpuprobe.select() "
                "before anything that starts it, such as torch.cuda.is_available(), or use `gpuprobe run`"
            )
        if caller:
            request = _signed(request, caller)
        devices = _inherited(request) or admit(request, ticket, seconds, on_wait)
        return Lease(devices, ticket, values_for([device.uuid for device in devices], driver.cards()))


def usable(cards: Sequence[GPU]) -> list[GPU]:
    """Those of the machine's `cards` that this process may use. If there are none, Unsatisfiable says why."""
    if allowed := driver.allowed(cards):
        return allowed
    if not cards:
        raise Unsatisfiable("this machine has no GPU; set GPUPROBE_SIMULATE=2x24GiB to try simulated ones")
    if all(card.error for card in cards):
        raise Unsatisfiable(f"no GPU of this machine works: {cards[0].error}")
    raise Unsatisfiable(
        f"{VISIBLE}={os.environ.get(VISIBLE)!r} leaves no GPU to choose from; correct or unset it"
    )


def _signed(request: Request, caller: str) -> Request:
    want, filters = request.want, replace(request.filters, exclude=frozenset())
    call = caller, want.count, request.most, want.size, filters, sorted(request.filters.exclude)
    return replace(request, want=replace(want, site=hashlib.sha256(ascii(call).encode()).hexdigest()[:16]))


def _inherited(request: Request) -> list[Device]:
    """The cards of an ancestor that made this very call, as the first rank of a DDP job has."""
    want = request.want
    for lease in reversed(ledger.leases() if want.site else ()):
        if lease.site == want.site and lease.owner != want.owner and lease.encloses(want):
            return [device for device in request.read() if device.uuid in lease.cards]
    return []


def select(
    count: int | str = 1,
    free: int | str | None = None,
    wait: float | str = 0,
    *,
    min_count: int | None = None,
    max_load: float | None = None,
    max_memory: float | None = None,
    max_power: float | None = None,
    exclude: CardNames | None = None,
    allow_unknown: bool = False,
    order: str = "best",
    memory_weight: float = 1.0,
    load_weight: float = 1.0,
    on_wait: OnWait | None = None,
) -> Lease:
    """Lease cards and point CUDA_VISIBLE_DEVICES at them. Call it before anything starts CUDA.

    Args:
        count: How many cards, or "all" for every one that fits.
        free: Share any card that has this much free. Without it, take whole idle cards.
        wait: How long to queue before raising NoFreeGPU: seconds, "10m" or "forever".
        min_count: Settle for this many, which makes `count` a ceiling.
        max_load: The highest load to accept, in percent.
        max_memory: The most memory in use to accept, in percent.
        max_power: The highest power draw to accept, in watts.
        exclude: `nvidia-smi` indices or UUIDs to pass over.
        allow_unknown: Accept cards that lack a reading that a filter needs.
        order: "best", "first", "last", "random", "load" (lowest) or "memory" (most free).
        memory_weight: The weight of free memory in the score behind "best".
        load_weight: The weight of the idle share in that score.
        on_wait: Called again and again while waiting, with a line that says what for.
    """
    frame = sys._getframe(1)
    caller = f"{os.path.realpath(frame.f_code.co_filename)}:{frame.f_lineno}"
    limits = max_load, max_memory, max_power
    query = Query(count, free, min_count, *limits, exclude, allow_unknown, order, memory_weight, load_weight)
    return query.lease(wait, on_wait, caller)


def rank(
    free: int | str | None = None,
    *,
    max_load: float | None = None,
    max_memory: float | None = None,
    max_power: float | None = None,
    exclude: CardNames | None = None,
    allow_unknown: bool = False,
    order: str = "best",
    memory_weight: float = 1.0,
    load_weight: float = 1.0,
) -> list[tuple[Device, float]]:
    """The cards that `select` could take now, best first, each with a score from 0 to 1. Takes nothing."""
    limits = max_load, max_memory, max_power
    try:
        return Query(1, free, None, *limits, exclude, allow_unknown, order, memory_weight, load_weight).rank()
    except Unsatisfiable:
        return []
