"""Plans which worker runs which test, from known sizes and times. Pure.

A test is known by its position in the collection, and a lane is the tests of one worker, in order. A plan is
only an order. Claims decide when a test really starts, so a wrong plan costs time and no verdict.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

_BATCHES_PER_WORKER = 6


@dataclass
class _TestBatch:
    """Tests that one worker runs in a row."""

    tests: list[int] = field(default_factory=list)
    seconds: float = 0.0
    size: int = 0

    def add(self, test: int, seconds: float, size: int) -> None:
        """Put a test at the end."""
        self.tests.append(test)
        self.seconds += seconds
        self.size = max(self.size, size)


class _Rehearsal(NamedTuple):
    """How one order of batches would turn out."""

    seconds: float
    lanes: list[list[int]]


def plan(seconds: Sequence[float], sizes: Sequence[int], workers: int, room: int) -> list[list[int]]:
    """A lane for each worker: the quickest of three orders. `room` is the memory that the tests share."""
    batches = _batches(seconds, sizes, workers, room)

    def width(batch: _TestBatch) -> float:
        """However small, a batch takes up a worker, and so that worker's share of the room."""
        return max(batch.size, room / workers)

    longest_first = sorted(batches, key=lambda batch: -batch.seconds)
    bulkiest_first = sorted(batches, key=lambda batch: -batch.seconds * width(batch))
    largest_first = sorted(batches, key=lambda batch: (-width(batch), -batch.seconds))
    rehearsals = [_rehearse(order, workers, room) for order in (longest_first, bulkiest_first, largest_first)]
    return min(rehearsals, key=lambda rehearsal: rehearsal.seconds).lanes


def _batches(seconds: Sequence[float], sizes: Sequence[int], workers: int, room: int) -> list[_TestBatch]:
    """A long or large test stands alone. The rest stay with their neighbours, which share their fixtures."""
    longest_batch = sum(seconds) / workers / _BATCHES_PER_WORKER
    crowded = sum(heapq.nlargest(workers, sizes)) > room
    batches: list[_TestBatch] = []
    growing = None
    for test, (time, size) in enumerate(zip(seconds, sizes, strict=True)):
        is_large = crowded and size > room / workers
        if is_large or time > longest_batch:
            batches.append(_TestBatch([test], time, min(size, room)))
            continue
        if growing is None or growing.seconds + time > longest_batch:
            growing = _TestBatch()
            batches.append(growing)
        growing.add(test, time, size)
    return batches


def _rehearse(batches: Sequence[_TestBatch], workers: int, room: int) -> _Rehearsal:
    """Whenever a worker is idle, it starts the first batch that fits."""
    lanes: list[list[int]] = [[] for _ in range(workers)]
    waiting, idle = list(batches), list(range(workers))
    running: list[tuple[float, int, int]] = []  # a heap of each running batch's end, worker and size
    clock = 0.0
    while waiting:
        position = _first_that_fits(waiting, room) if idle else None
        if position is None:
            clock, worker, size = heapq.heappop(running)
            room += size
            idle.append(worker)
        else:
            batch, worker = waiting.pop(position), idle.pop()
            room -= batch.size
            lanes[worker] += batch.tests
            heapq.heappush(running, (clock + batch.seconds, worker, batch.size))
    return _Rehearsal(max((end for end, _, _ in running), default=0.0), lanes)


def _first_that_fits(batches: Sequence[_TestBatch], room: int) -> int | None:
    return next((position for position, batch in enumerate(batches) if batch.size <= room), None)
