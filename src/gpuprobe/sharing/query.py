"""Makes a request of what a caller looks for, among the GPUs that this process may use."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import msgspec

from gpuprobe import driver
from gpuprobe.driver import GPU, Device
from gpuprobe.errors import GPUProbeError, InvalidValue
from gpuprobe.sharing import ledger
from gpuprobe.sharing.admission import admit
from gpuprobe.sharing.arguments import GPUNames, find_gpus, parse_count, parse_number, parse_order
from gpuprobe.sharing.filters import Filters
from gpuprobe.sharing.lease import Lease
from gpuprobe.sharing.requests import OnWait, Request, Unsatisfiable
from gpuprobe.sharing.survey import read_gpus
from gpuprobe.sharing.variables import VISIBLE, values_for
from gpuprobe.units import parse_duration, parse_size


class CudaStarted(GPUProbeError, RuntimeError):
    """It is too late to choose GPUs for this process."""


@dataclass(frozen=True)
class Query:
    """What to look for, as the caller gave it. `select` describes the fields."""

    count: int | str = 1
    free: int | str | None = None
    min_count: int | str | None = None
    max_load: float | str | None = None
    max_memory: float | str | None = None
    max_power: float | str | None = None
    exclude: GPUNames | None = None
    allow_unknown: bool = False
    order: str = "best"
    memory_weight: float | str = 1.0
    load_weight: float | str = 1.0

    def _counts(self) -> tuple[int, int | None]:
        """The fewest GPUs that will do, and the most to take, which is None for all."""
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
        least, most = self._counts()
        filters = self._filters()
        size = None if self.free is None else parse_size(self.free)
        gpus = driver.gpus()
        excluded = find_gpus(() if self.exclude is None else self.exclude, gpus)
        filters = replace(filters, exclude=frozenset(gpu.uuid for found in excluded for gpu in found))
        want = msgspec.structs.replace(ledger.new_entry("select"), count=least, size=size, whole=size is None)
        request = Request(want, filters, partial(read_gpus, [gpu.uuid for gpu in usable(gpus)]), most)
        if size is None:
            return replace(request, advice="allow more time with `wait`, or share a GPU with `free`")
        return request

    def rank(self) -> list[tuple[Device, float]]:
        """The GPUs that could be leased now, best first, each with its score."""
        decision = self._request().decide(ledger.read())
        return [(view.device, decision.scores[view.uuid]) for view in decision.ready]

    def choose(self, wait: float | str = 0, on_wait: OnWait | None = None) -> list[Device]:
        """The GPUs that `lease` would give. None stays leased."""
        seconds = parse_duration(wait)
        request = self._request()
        ticket = ledger.Ticket()
        ready = request.decide(ledger.read()).ready[: request.most]
        if len(ready) >= request.want.count:
            return [view.device for view in ready]
        with Lease(admit(request, ticket, seconds, on_wait), ticket) as lease:
            return lease.devices

    def lease(self, wait: float | str = 0, on_wait: OnWait | None = None, caller: str = "") -> Lease:
        """Lease the GPUs and point CUDA_VISIBLE_DEVICES at them.

        `caller` tells this call from others with the same arguments; without it no child can repeat it.
        """
        seconds = parse_duration(wait)
        request = self._request()
        ticket = ledger.Ticket()
        if driver.cuda().started():
            raise CudaStarted(
                "CUDA has already started in this process, so its GPUs are fixed; call gpuprobe.select() "
                "before anything that starts it, such as torch.cuda.is_available(), or use `gpuprobe run`"
            )
        if caller:
            request = _signed(request, caller)
        devices = _inherited(request) or admit(request, ticket, seconds, on_wait)
        return Lease(devices, ticket, values_for([device.uuid for device in devices], driver.gpus()))


def usable(gpus: Sequence[GPU]) -> list[GPU]:
    """Those of the machine's `cards` that this process may use. If there are none, Unsatisfiable says why."""
    allowed = driver.allowed(gpus)
    if allowed:
        return allowed
    if not gpus:
        raise Unsatisfiable("this machine has no GPU; set GPUPROBE_SIMULATE=2x24GiB to try simulated ones")
    if all(gpu.error for gpu in gpus):
        raise Unsatisfiable(f"no GPU of this machine works: {gpus[0].error}")
    raise Unsatisfiable(
        f"{VISIBLE}={os.environ.get(VISIBLE)!r} leaves no GPU to choose from; correct or unset it"
    )


def _signed(request: Request, caller: str) -> Request:
    """The request with a digest of its call, which is the same in every process that makes that call."""
    want = request.want
    filters = replace(request.filters, exclude=frozenset())  # a set's order differs between processes
    call = caller, want.count, request.most, want.size, filters, sorted(request.filters.exclude)
    site = hashlib.sha256(ascii(call).encode()).hexdigest()[:16]
    return replace(request, want=msgspec.structs.replace(want, site=site))


def _inherited(request: Request) -> list[Device]:
    """The GPUs of an ancestor that made this very call, as the first rank of a DDP job has."""
    want = request.want
    for lease in reversed(ledger.leases() if want.site else ()):
        if lease.site == want.site and lease.owner != want.owner and lease.encloses(want):
            return [device for device in request.read() if device.uuid in lease.cards]
    return []
