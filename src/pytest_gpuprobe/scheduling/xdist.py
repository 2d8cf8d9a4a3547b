"""An xdist scheduler that follows a plan. This is the only module that uses xdist's private parts."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import pytest
from xdist.scheduler import LoadScheduling

_AHEAD = 0.1
"""Seconds of work to keep queued in a worker, so that quick tests do not wait for the controller."""

Planner = Callable[[Sequence[str], int], tuple[list[float], list[list[int]]]]
"""From node ids and the number of workers: each test's seconds, and a lane for each worker needed."""


class LaneScheduling(LoadScheduling):  # type: ignore[misc]
    def __init__(self, config: pytest.Config, log: Any, planner: Planner) -> None:
        super().__init__(config, log)
        self._planner = planner
        self._seconds: list[float] = []
        self._lanes: dict[Any, deque[int]] = {}

    def _time(self, tests: Sequence[int]) -> float:
        return sum(self._seconds[test] for test in tests)

    def _send_tests(self, node: Any, num: int) -> None:
        """The base class deals out the first tests through this, but not to every node if they are few."""
        for each in self.nodes:
            self.check_schedule(each)

    def check_schedule(self, node: Any, duration: float = 0) -> None:
        if not self._seconds:
            self._seconds, lanes = self._planner(self.collection, len(self.nodes))
            nodes = sorted(self.nodes, key=lambda node: (len(node.gateway.id), node.gateway.id))
            self._lanes = dict(zip(nodes, map(deque, lanes), strict=False))
            for spare in nodes[len(lanes) :]:
                spare.shutdown()
        if node.shutting_down or node not in self.node2collection:
            return
        lane, queued = self._lane_of(node), self.node2pending[node]
        sending: list[int] = []
        ahead = self._time(queued[1:])
        # A worker starts a test only once it has the next one, or the order to shut down.
        while len(queued) < 2 or (lane and ahead < _AHEAD):
            test = lane.popleft() if lane else self._steal(node)
            if test is None:
                break
            ahead += self._seconds[test] if queued else 0
            queued.append(test)
            sending.append(test)
        if sending:
            sent = set(sending)
            self.pending[:] = [test for test in self.pending if test not in sent]
            node.send_runtest_some(sending)
        if len(queued) < 2:
            node.shutdown()

    def _lane_of(self, node: Any) -> deque[int]:
        """A node takes on the tests that a crashed one left, or that a plugin has put back."""
        lane = self._lanes.setdefault(node, deque())
        for other in [other for other in self._lanes if other is not node]:
            if other.shutting_down or other not in self.node2pending:
                del self._lanes[other]
        if sum(map(len, self._lanes.values())) < len(self.pending):
            planned = {test for tests in self._lanes.values() for test in tests}
            lane.extend(test for test in self.pending if test not in planned)
        return lane

    def _steal(self, node: Any) -> int | None:
        """The last test of the lane that will end last, if it would end sooner here."""
        ends = {
            other: self._time([*self.node2pending[other], *lane])
            for other, lane in self._lanes.items()
            if lane
        }
        if not ends:
            return None
        lane = self._lanes[latest := max(ends, key=ends.__getitem__)]
        return lane.pop() if self._time([*self.node2pending[node], lane[-1]]) < ends[latest] else None
