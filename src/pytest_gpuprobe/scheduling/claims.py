"""Claims GPUs for each test: for `gpu_needs`, for `gpu_hold` under xdist, and for `--gpu-schedule`.

The wait comes before the test's protocol, so it counts neither as the test's time nor against a time-out.
"""

import time
from collections import Counter
from collections.abc import Generator
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto

import pytest

import gpuprobe
from gpuprobe import InvalidValue, NoFreeGPU, driver, sharing
from gpuprobe._guard import Guard
from gpuprobe.allocators import cache_left, release_caches
from pytest_gpuprobe import gpus, internals
from pytest_gpuprobe.keys import fixture_key, test_key
from pytest_gpuprobe.scheduling import standstill
from pytest_gpuprobe.scheduling.history import USUAL_CONTEXT, History
from pytest_gpuprobe.scheduling.needs import GpuNeeds, marked_needs
from pytest_gpuprobe.tracking import UsageTracker

_LONGEST_WAIT = 3600.0
"""The longest wait for other workers. After it, the test runs regardless."""


class _Company(Enum):
    """Which other tests may run on a test's GPUs at the same time."""

    ANY = auto()
    NONE_OF_THIS_RUN = auto()
    NONE_OF_ANY_RUN = auto()


def _release_caches() -> None:
    with Guard():  # after a CUDA error in a test, the framework raises it again
        release_caches()


class Claims:
    """Holds a claim on GPUs for as long as each test runs."""

    def __init__(
        self,
        controller: int | None,
        needs_wait: float,
        history: History | None,
        tracker: UsageTracker | None,
        *,
        always: bool,
    ) -> None:
        """`controller` is the PID of xdist's controller. With a `history`, tests claim their known sizes.

        Unless `always`, a test that is known to use no GPU claims nothing.
        """
        self._controller, self._needs_wait, self._history = controller, needs_wait, history
        self._tracker, self._always = tracker, always
        self.alone = False
        """No other worker runs a test on the running test's GPUs."""
        self._item: pytest.Item | None = None
        self._uuids: list[str] = []
        self._lease: sharing.Lease | None = None
        self._refusal: BaseException | None = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """Claim before the test, and release after it and its repeats."""
        is_repeat = self._item is item
        if is_repeat or internals.will_be_skipped(item):
            return (yield)
        self._item = item
        try:
            self._refusal = self._claim_or_refuse(item)
            return (yield)
        finally:
            self._release()
            self._item = self._refusal = None

    def pytest_runtest_setup(self) -> None:
        """Skip or fail a test whose claim was refused."""
        if self._refusal:
            raise self._refusal

    def isolate(self, item: pytest.Item) -> None:
        """Give up the present claim, and wait until no worker of any run has a test on the GPUs."""
        self._claim_alone(item, _Company.NONE_OF_ANY_RUN)

    def _claim_or_refuse(self, item: pytest.Item) -> BaseException | None:
        """Returns what the test's set-up has to raise, if the test cannot run."""
        try:
            self._claim_for(item)
        except (pytest.skip.Exception, sharing.Unsatisfiable) as refusal:
            return pytest.skip.Exception(str(refusal), _use_item_location=True)
        except (InvalidValue, NoFreeGPU) as refusal:
            message = str(refusal).replace("`wait`", "gpu_needs_wait")
            return pytest.fail.Exception(f"gpu_needs: {message}", pytrace=False)
        return None

    def _claim_for(self, item: pytest.Item) -> None:
        needs = marked_needs(item)
        if needs:
            gpus.skip_without(needs.count)
        else:
            needs = GpuNeeds()
        self._uuids = [gpu.uuid for gpu in gpus.visible()[: needs.count]]
        company = _Company.ANY
        if self._controller and "gpu_hold" in getattr(item, "fixturenames", ()):
            company = _Company.NONE_OF_THIS_RUN

        if needs.memory or needs.exclusive:
            self._claim_needs(item, needs, company)
        elif company is not _Company.ANY:
            self._claim_alone(item, company)
        elif self._controller:
            self._claim_known_size(item)

    def _claim_needs(self, item: pytest.Item, needs: GpuNeeds, company: _Company) -> None:
        """Tests of this run that are in the way will end, so only other jobs use up `gpu_needs_wait`."""
        if not self._controller:
            self._claim(item, needs, self._needs_wait, company)
            return
        deadline = time.monotonic() + self._needs_wait
        on_wait = standstill.while_this_run_is_busy(self._uuids, self._needs_wait)
        with_context = replace(needs, memory=self._with_context(needs.memory))
        try:
            self._claim(item, with_context, self._needs_wait + _LONGEST_WAIT, company, on_wait)
        except (NoFreeGPU, standstill.Standstill):  # the guess at a context may be all that was in the way
            self._claim(item, needs, max(0.0, deadline - time.monotonic()), _Company.NONE_OF_THIS_RUN)

    def _claim_known_size(self, item: pytest.Item) -> None:
        size = self._known_size(item)
        if size:
            on_wait = standstill.while_any_test_runs(self._uuids)
            try:
                self._claim(item, GpuNeeds(size), _LONGEST_WAIT, _Company.ANY, on_wait)
            except (NoFreeGPU, standstill.Standstill):  # this is as much room as it will ever get
                self.isolate(item)
        elif self._always or not self._was_measured(item):
            with suppress(NoFreeGPU):  # an empty claim only keeps it from tests that run alone
                self._claim(item, GpuNeeds(), _LONGEST_WAIT, _Company.ANY)

    def _claim_alone(self, item: pytest.Item, company: _Company) -> None:
        self._release()
        with suppress(NoFreeGPU):
            self._claim(item, GpuNeeds(), _LONGEST_WAIT, company)

    def _claim(
        self,
        item: pytest.Item,
        needs: GpuNeeds,
        wait: float,
        company: _Company,
        on_wait: sharing.OnWait | None = None,
    ) -> None:
        if not self._uuids:
            return
        alone = company is not _Company.ANY
        try:
            self._lease = sharing.claim(
                self._uuids,
                needs.memory,
                whole=needs.exclusive,
                group=None if company is _Company.NONE_OF_ANY_RUN else self._controller,
                alone=alone,
                own=self._already_available(item) if needs.memory else None,
                wait=wait,
                label=item.name.partition("[")[0],  # everyone can read it, and parameters may be private
                on_wait=on_wait,
            )
        except NoFreeGPU:
            raise
        except gpuprobe.GPUProbeError:  # with a sick driver or no lease folder, the test still runs
            return
        self.alone = alone or needs.exclusive

    def _release(self) -> None:
        if self._controller:
            _release_caches()
        if self._lease:
            self._lease.release()
        self._lease, self.alone = None, False

    def _was_measured(self, item: pytest.Item) -> bool:
        return self._history is not None and test_key(item) in self._history.sizes

    def _known_size(self, item: pytest.Item) -> int:
        """What the test took last time, with the wider fixtures and context that it has yet to make."""
        if self._history is None:
            return 0
        fixtures = internals.fixture_definitions(item)
        coming = [fixture_key(fixture) for fixture in fixtures if not internals.is_set_up(fixture)]
        return self._with_context(self._history.size(test_key(item), coming))

    def _with_context(self, size: int) -> int:
        """`size`, and room for a context if this process has none on the test's GPUs yet."""
        if not size or set(self._uuids) <= set(driver.cuda().contexts().values()):
            return size
        return size + (self._history.context if self._history else USUAL_CONTEXT)

    def _already_available(self, item: pytest.Item) -> dict[str, int]:
        """By UUID, what counts as available besides free memory, once this process's caches are given back.

        That is the largest block that is still cached, and the marked test's wider fixtures that are set up.
        """
        _release_caches()
        available = Counter[str]()
        for ordinal, uuid in driver.cuda().contexts().items():
            available[uuid] = max((cache.largest_block for cache in cache_left(ordinal)), default=0)
        if self._tracker and marked_needs(item):
            for uuid in self._uuids:
                available[uuid] += sum(size for _, size in self._tracker.fixtures.kept(uuid, item))
        return available
