"""Takes an edge's readings from the allocators, the holds and the sampler."""

import math
from collections.abc import Callable
from functools import cached_property

from gpuprobe import driver
from gpuprobe._time import TimeBudget, now
from gpuprobe.accounting.edges import Edge
from gpuprobe.allocators import ALLOCATORS, Allocator, AllocatorReading
from gpuprobe.measuring.connection import Connection
from gpuprobe.sampler.client import NO_ANSWER, SamplerClient

_RECENT = 0.002
_NOTHING_ALLOCATED = AllocatorReading()

HELD: dict[str, int] = {}
"""The bytes of this process's holds, by UUID."""


def needs_the_driver(before: AllocatorReading, reading: AllocatorReading) -> bool:
    """Whether an allocator may have changed what the driver shows, so that the two must be read together."""
    resized = not reading.reserved == reading.reserved_peak == before.reserved
    return resized or reading.caveats != before.caveats


class Readings:
    """Puts into each edge whatever has changed since the previous one."""

    def __init__(
        self,
        connection: Connection,
        on_late_answer: Callable[[Edge], None],
        on_trouble: Callable[[str], None],
        *,
        own_process: bool,
    ) -> None:
        """Unless it is our `own_process` that is measured, allocators and holds are out of reach."""
        self._connection, self._own_process = connection, own_process
        self._on_late_answer, self._on_trouble = on_late_answer, on_trouble
        self.restate = True
        """Whether the next edge must give the whole state, and not only what changed."""
        self._allocators: dict[str, AllocatorReading] = {}
        self._held: dict[str, int] = {}
        self._bare_contexts: dict[str, int] = {}
        self._out_of_step = False
        """Whether an allocator was resized since the driver last answered."""
        self._complete_at = self._looked_ahead_at = -math.inf
        self.budget = TimeBudget(now())
        """For the waits of quick edges."""

    @cached_property
    def _cuda(self) -> driver.Cuda:
        return driver.cuda()

    def is_recent(self, time: float) -> bool:
        """Whether the last edge had a sound reading of everything, less than a sample ago."""
        return time - self._complete_at < _RECENT and not self.restate

    def look_ahead(self) -> None:
        """Have the sampler poll now. If it finds nothing, an edge that follows at once need not ask."""
        client, time = self._connection.client, now()
        if client and client.check_for_news(time):
            self._looked_ahead_at = time

    def _must_ask(self, client: SamplerClient, time: float, quick: bool) -> bool:
        looked_ahead, self._looked_ahead_at = time - self._looked_ahead_at < _RECENT, -math.inf
        if self._out_of_step or self.restate:
            return True
        if looked_ahead and client.check_found_nothing():
            self._complete_at = time
            return False
        return not quick or self.budget.allows(time) or client.news

    def take(self, edge: Edge, *, quick: bool, last: bool) -> None:
        """Set the edge's time and readings. A `last` edge leaves no span open."""
        first = self._connection.client is None
        self._complete_at = -math.inf
        client, trouble = self._client(edge)
        edge.t = round(now(), 6)
        self._pass_on_late_answer(client, edge)
        active = ALLOCATORS.active() if self._own_process else []
        if active is None:
            edge.capturing = True
            return
        self._read_allocators(edge, active)
        self._read_holds(edge)
        if not trouble and self._must_ask(client, edge.t, quick):
            trouble = self._read_driver(client, edge, active, last)
            if quick:
                self.budget.spend(now() - edge.t)
        if trouble and not (first and client.job_is_on_no_gpu()):
            edge.error = trouble
            self._on_trouble(trouble)

    def _client(self, edge: Edge) -> tuple[SamplerClient, str | None]:
        """A client, and why it should not be asked now, if so."""
        client = self._connection.client or self._connection.connect()
        trouble = client.catch_up()
        if trouble and client.died:
            edge.lost, self.restate = trouble, True
            self._on_trouble(trouble)
            client = self._connection.replace(client)
            trouble = client.catch_up()
        return client, trouble

    def _pass_on_late_answer(self, client: SamplerClient, edge: Edge) -> None:
        if client.late_answer:
            late = Edge(edge.by, edge.t, gpus=client.late_answer, error="the answer came late")
            client.late_answer = None
            self._read_bare_contexts(client, late)
            self._on_late_answer(late)

    def _read_allocators(self, edge: Edge, active: list[Allocator]) -> None:
        if not (active or self._allocators):
            return
        readings = ALLOCATORS.read(active, self._cuda.contexts() if active else {})
        for uuid in {**readings, **self._allocators}:
            reading = readings.get(uuid, _NOTHING_ALLOCATED)
            before = self._allocators.get(uuid, _NOTHING_ALLOCATED)
            if reading != before or (self.restate and reading != _NOTHING_ALLOCATED):
                earlier = edge.allocators.get(uuid)
                edge.allocators[uuid] = earlier.then(reading) if earlier else reading
                self._allocators[uuid] = reading.at_rest()
                self._out_of_step |= needs_the_driver(before, reading)

    def _read_holds(self, edge: Edge) -> None:
        if self._own_process and (self.restate or self._held != HELD):
            edge.held = self._held = dict(HELD)

    def _read_bare_contexts(self, client: SamplerClient, edge: Edge) -> None:
        if self.restate or client.bare_contexts != self._bare_contexts:
            edge.bare_contexts = self._bare_contexts = client.bare_contexts

    def _read_driver(
        self, client: SamplerClient, edge: Edge, active: list[Allocator], last: bool
    ) -> str | None:
        """Returns why there is no reading, if so."""
        gpus = client.read(edge.t, everything=self.restate, last=last)
        if gpus is None:
            return client.catch_up() or NO_ANSWER
        self._read_bare_contexts(client, edge)
        edge.gpus = gpus
        self.restate = self._out_of_step = False
        if gpus:
            # Another thread may have resized an allocator as we waited, and its blocks would count twice.
            self._read_allocators(edge, active)
            edge.racing = self._out_of_step
        if not edge.racing:
            self._complete_at = edge.t
        for reading in gpus.values():
            if reading.error:
                self._on_trouble(reading.error)
        return None
