"""Claims cards for each test: for `gpu_needs`, for `gpu_hold` under xdist, and for `--gpu-schedule`.

The wait comes before the test's protocol, so it counts neither as the test's time nor against a time-out.
"""

import os
import time
from collections import Counter
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, replace

import pytest

import gpuprobe
from gpuprobe import InvalidValue, NoFreeGPU, driver, parse_size, sharing
from gpuprobe.allocators import cache_left, release_caches
from pytest_gpuprobe import gpus, internals
from pytest_gpuprobe.keys import fixture_key, test_key
from pytest_gpuprobe.scheduling.history import History
from pytest_gpuprobe.tracking import Tracker

_PATIENCE = 3600.0
"""The longest wait for other workers. After it, the test runs regardless."""
_STANDSTILL = 0.5


@dataclass(frozen=True)
class Needs:
    memory: int = 0
    count: int = 1
    exclusive: bool = False


def _needs(memory: int | str | None = None, count: int = 1, exclusive: bool = False) -> Needs:
    if isinstance(count, bool) or not isinstance(count, int) or count < 1:
        raise InvalidValue(f"count={count!r} is not a number of GPUs; write 1 or more")
    return Needs(0 if memory is None else parse_size(memory), count, bool(exclusive))


def marked_needs(item: pytest.Item) -> Needs | None:
    marker = item.get_closest_marker("gpu_needs")
    try:
        return marker and _needs(*marker.args, **marker.kwargs)
    except TypeError:
        raise InvalidValue('it takes memory, count and exclusive, as in gpu_needs(memory="8GiB")') from None


class _Standstill(Exception):
    """No test is running anywhere, so waiting will free nothing."""


class Turns:
    def __init__(
        self,
        controller: int | None,
        needs_wait: float,
        history: History | None,
        measuring: Tracker | None,
        *,
        always: bool,
    ) -> None:
        """With a `history`, tests are scheduled by their known sizes.

        Unless `always`, a test that is known to use no GPU takes no turn.
        """
        self._controller, self._needs_wait, self._history = controller, needs_wait, history
        self._measuring, self._always = measuring, always
        self.alone = False
        """No other worker runs a test on the running test's cards."""
        self._item: pytest.Item | None = None
        self._uuids: list[str] = []
        self._lease: sharing.Lease | None = None
        self._refusal: BaseException | None = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        if self._item is item or internals.will_be_skipped(item):
            return (yield)
        self._item = item
        try:
            try:
                self._take_turn(item)
            except (pytest.skip.Exception, sharing.Unsatisfiable) as refusal:
                self._refusal = pytest.skip.Exception(str(refusal), _use_item_location=True)
            except (InvalidValue, NoFreeGPU) as refusal:
                message = str(refusal).replace("`wait`", "gpu_needs_wait")
                self._refusal = pytest.fail.Exception(f"gpu_needs: {message}", pytrace=False)
            return (yield)
        finally:
            self._give_back()
            self._item = self._refusal = None

    def pytest_runtest_setup(self) -> None:
        if self._refusal:
            raise self._refusal

    def _give_back(self) -> None:
        if self._controller:
            with suppress(Exception):  # after a CUDA error that failed the test, the framework raises again
                release_caches()
        if self._lease:
            self._lease.release()
        self._lease, self.alone = None, False

    def _take_turn(self, item: pytest.Item) -> None:
        needs = marked_needs(item)
        if needs:
            gpus.skip_without(needs.count)
        self._uuids = [card.uuid for card in gpus.visible()[: needs.count if needs else 1]]
        holds = bool(self._controller) and "gpu_hold" in getattr(item, "fixturenames", ())
        if needs and (needs.memory or needs.exclusive):
            self._claim_needs(item, needs, holds)
        elif holds:
            self.go_alone(item)
        elif self._controller:
            self._claim_known_size(item)

    def _own(self, item: pytest.Item) -> dict[str, int]:
        """What counts as available besides free memory, once our caches have been given back.

        That is the largest block that is still cached, and the marked test's wider fixtures that are set up.
        """
        with suppress(Exception):  # after a CUDA error in an earlier test, the framework raises again
            release_caches()
        own = Counter[str]()
        for ordinal, uuid in driver.cuda().contexts().items():
            own[uuid] = max((cache.largest_block for cache in cache_left(ordinal)), default=0)
        if self._measuring and marked_needs(item):
            for uuid in self._uuids:
                own[uuid] += sum(size for _, size in self._measuring.kept_by_fixtures(uuid, item))
        return own

    def _claim(
        self,
        item: pytest.Item,
        needs: Needs,
        wait: float,
        alone: bool,
        on_wait: sharing.OnWait | None = None,
        among_all_runs: bool = False,
    ) -> None:
        if not self._uuids:
            return
        try:
            self._lease = sharing.claim(
                self._uuids,
                needs.memory,
                whole=needs.exclusive,
                group=None if among_all_runs else self._controller,
                alone=alone,
                own=self._own(item) if needs.memory else None,
                wait=wait,
                label=item.name.partition("[")[0],  # everyone can read it, and parameters may be private
                on_wait=on_wait,
            )
        except NoFreeGPU:
            raise
        except gpuprobe.GPUProbeError:  # with a sick driver or no lease folder, the test still runs
            return
        self.alone = alone or needs.exclusive

    def _with_context(self, size: int) -> int:
        has_context = not size or set(self._uuids) <= set(driver.cuda().contexts().values())
        return size if has_context else size + (self._history or History()).context

    def _until_standstill(self, seconds: float, *, own_run: bool) -> sharing.OnWait:
        """Ends a wait once no test, or none of our own run, has been on the cards for that long."""
        last_busy = time.monotonic()

        def watch(what: str) -> None:
            nonlocal last_busy
            ours = {entry.group for entry in sharing.queue() if entry.pid == os.getpid()}
            if any(
                lease.kind == "claim"
                and not set(lease.cards).isdisjoint(self._uuids)
                and (lease.group in ours or not own_run)
                for lease in sharing.leases()
            ):
                last_busy = time.monotonic()
            elif time.monotonic() - last_busy > max(seconds, _STANDSTILL):
                raise _Standstill

        return watch

    def _claim_needs(self, item: pytest.Item, needs: Needs, alone: bool) -> None:
        """Tests of this run that are in the way will end, so only other jobs use up `gpu_needs_wait`."""
        wait = self._needs_wait
        if self._controller:
            start, watch = time.monotonic(), self._until_standstill(wait, own_run=True)
            roomy = replace(needs, memory=self._with_context(needs.memory))
            with suppress(NoFreeGPU, _Standstill):
                return self._claim(item, roomy, wait + _PATIENCE, alone, watch)
            # Our guess at a context's size may be all that was in the way.
            wait, alone = max(0.0, start + wait - time.monotonic()), True
        return self._claim(item, needs, wait, alone)

    def _claim_known_size(self, item: pytest.Item) -> None:
        size = 0
        if self._history:
            fixtures = internals.fixture_definitions(item)
            coming = [fixture_key(fixture) for fixture in fixtures if not internals.is_set_up(fixture)]
            size = self._with_context(self._history.size(test_key(item), coming))
            if not (size or self._always) and test_key(item) in self._history.sizes:
                return
        watch = self._until_standstill(0, own_run=False) if size else None
        try:
            self._claim(item, Needs(size), _PATIENCE, alone=False, on_wait=watch)
        except (NoFreeGPU, _Standstill):  # this is as much room as it will ever get
            if size:
                self.go_alone(item, among_all_runs=True)

    def go_alone(self, item: pytest.Item, *, among_all_runs: bool = False) -> None:
        """Give up the present claim, and wait until no other worker runs a test on the cards."""
        self._give_back()
        with suppress(NoFreeGPU):
            self._claim(item, Needs(), _PATIENCE, alone=True, among_all_runs=among_all_runs)
