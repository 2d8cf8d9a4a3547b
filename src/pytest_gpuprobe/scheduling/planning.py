"""Plans which worker runs which test, from known sizes and times. Pure.

A plan is only an order. Claims decide when a test really starts, so a wrong plan costs time and no verdict.
"""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

_BATCHES_PER_WORKER = 6


class Job(NamedTuple):
    """Tests that one worker runs in a row."""

    tests: list[int]
    seconds: float
    size: int


def _jobs(seconds: Sequence[float], sizes: Sequence[int], workers: int, room: int) -> list[Job]:
    """A long or large test stands alone. The rest stay in runs of neighbours, which share their fixtures."""
    share = sum(seconds) / workers / _BATCHES_PER_WORKER
    crowded = sum(heapq.nlargest(workers, sizes)) > room
    jobs: list[Job] = []
    batch = None
    for test, (time, size) in enumerate(zip(seconds, sizes, strict=True)):
        if time > share or (crowded and size > room / workers):
            jobs.append(Job([test], time, min(size, room)))
        elif batch is None or jobs[batch].seconds + time > share:
            batch = len(jobs)
            jobs.append(Job([test], time, size))
        else:
            jobs[batch].tests.append(test)
            jobs[batch] = Job(jobs[batch].tests, jobs[batch].seconds + time, max(jobs[batch].size, size))
    return jobs


def _simulate(jobs: Sequence[Job], workers: int, room: int) -> tuple[float, list[list[int]]]:
    """Whenever a worker is free, it starts the first job that fits. Returns the time taken, and the lanes."""
    lanes: list[list[int]] = [[] for _ in range(workers)]
    waiting, idle = list(jobs), list(range(workers))
    running: list[tuple[float, int, int]] = []
    clock = 0.0
    while waiting:
        place = next((place for place, job in enumerate(waiting) if job.size <= room), None) if idle else None
        if place is None:
            clock, worker, size = heapq.heappop(running)
            room += size
            idle.append(worker)
        else:
            job, worker = waiting.pop(place), idle.pop()
            room -= job.size
            lanes[worker] += job.tests
            heapq.heappush(running, (clock + job.seconds, worker, job.size))
    return max((end for end, _, _ in running), default=0.0), lanes


def plan(seconds: Sequence[float], sizes: Sequence[int], workers: int, room: int) -> list[list[int]]:
    """For each worker, the numbers of its tests in order. `room` is the memory that the tests share."""
    jobs = _jobs(seconds, sizes, workers, room)
    orders = (
        sorted(jobs, key=lambda job: -job.seconds),
        sorted(jobs, key=lambda job: -job.seconds * max(job.size, room / workers)),
        sorted(jobs, key=lambda job: (-max(job.size, room / workers), -job.seconds)),
    )
    return min((_simulate(order, workers, room) for order in orders), key=lambda result: result[0])[1]
