"""An xdist scheduler that follows a plan. This is the only module that uses xdist's private parts.

A node is xdist's word for a worker, and a lane is the tests that are planned for a node and not yet sent.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import pytest
from xdist.scheduler import LoadScheduling

_SECONDS_AHEAD = 0.1
"""How much work to keep queued in a worker, so that quick tests do not wait for the controller."""
_FEWEST_QUEUED = 2
"""A worker starts a test only once it has the next one, or the order to shut down."""

Planner = Callable[[Sequence[str], int], tuple[list[float], list[list[int]]]]
"""From node ids and the number of workers: each test's seconds, and a lane for each worker needed."""


class PlannedScheduling(LoadScheduling):  # type: ignore[misc]
    """Sends each worker the tests of its lane, and then those that others would be late with."""

    def __init__(self, config: pytest.Config, log: Any, planner: Planner) -> None:
        super().__init__(config, log)
        self._planner = planner
        self._seconds: list[float] = []
        self._lanes: dict[Any, deque[int]] = {}

    def _send_tests(self, node: Any, num: int) -> None:
        """The base class deals out the first tests through this, but not to every node if they are few."""
        for each in self.nodes:
            self.check_schedule(each)

    def check_schedule(self, node: Any, duration: float = 0) -> None:
        """Top up a node's queue, or shut the node down if nothing is left for it."""
        if not self._seconds:
            self._make_plan()
        if node.shutting_down or node not in self.node2collection:
            return
        tests = self._fill_queue(node)
        if tests:
            sent = set(tests)
            self.pending[:] = [test for test in self.pending if test not in sent]
            node.send_runtest_some(tests)
        if len(self.node2pending[node]) < _FEWEST_QUEUED:
            node.shutdown()

    def _make_plan(self) -> None:
        self._seconds, lanes = self._planner(self.collection, len(self.nodes))
        nodes = sorted(self.nodes, key=lambda node: (len(node.gateway.id), node.gateway.id))  # gw2 < gw10
        self._lanes = dict(zip(nodes, map(deque, lanes), strict=False))
        for spare in nodes[len(lanes) :]:
            spare.shutdown()

    def _fill_queue(self, node: Any) -> list[int]:
        """Returns the tests that it added to xdist's record of the node's queue."""
        lane, queued = self._lane_of(node), self.node2pending[node]
        already_sent = len(queued)
        seconds_ahead = self._time(queued[1:])
        while len(queued) < _FEWEST_QUEUED or (lane and seconds_ahead < _SECONDS_AHEAD):
            test = lane.popleft() if lane else self._steal(node)
            if test is None:
                break
            if queued:
                seconds_ahead += self._seconds[test]
            queued.append(test)
        return list(queued[already_sent:])

    def _lane_of(self, node: Any) -> deque[int]:
        """A node takes on the tests that a crashed one left, or that a plugin has put back."""
        self._drop_lanes_of_ended_nodes()
        lane = self._lanes.setdefault(node, deque())
        if sum(map(len, self._lanes.values())) < len(self.pending):
            planned = {test for tests in self._lanes.values() for test in tests}
            lane.extend(test for test in self.pending if test not in planned)
        return lane

    def _drop_lanes_of_ended_nodes(self) -> None:
        for node in list(self._lanes):
            if node.shutting_down or node not in self.node2pending:
                del self._lanes[node]

    def _steal(self, node: Any) -> int | None:
        """The last test of the lane that will end last, if it would end sooner here."""
        ends = {
            other: self._time([*self.node2pending[other], *lane])
            for other, lane in self._lanes.items()
            if lane
        }
        if not ends:
            return None
        latest = max(ends, key=ends.__getitem__)
        lane = self._lanes[latest]
        end_here = self._time([*self.node2pending[node], lane[-1]])
        return lane.pop() if end_here < ends[latest] else None

    def _time(self, tests: Sequence[int]) -> float:
        return sum(self._seconds[test] for test in tests)
