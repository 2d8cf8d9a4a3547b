"""Decides which features a run needs, and registers a small plugin object for each.

The controller (the only process, without xdist) selects GPUs and writes files: `before_conftests` and
`configure`. Whoever runs tests measures and checks them: `before_tests`.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import pytest

import gpuprobe
from gpuprobe.measuring import LiveUsage, RecordingFile
from pytest_gpuprobe.checks.findings import Check
from pytest_gpuprobe.checks.runner import CheckRunner, Isolation
from pytest_gpuprobe.option_values import read_settings
from pytest_gpuprobe.options import Settings
from pytest_gpuprobe.out_of_memory_section import OutOfMemorySection
from pytest_gpuprobe.scheduling.history import History
from pytest_gpuprobe.tracking import UsageTracker

_TRACKER = pytest.StashKey[UsageTracker]()
_RECORDING = pytest.StashKey[RecordingFile]()
_STARTED = pytest.StashKey[bool]()
_CONTROLLER_VARIABLE = "GPUPROBE_PYTEST_CONTROLLER"
_LISTING_OPTIONS = (
    "help",
    "version",
    "collectonly",
    "markers",
    "showfixtures",
    "show_fixtures_per_test",
    "cacheshow",
    "setupplan",
)


class WorkerInput(msgspec.Struct, frozen=True):
    """What the xdist controller has told this worker. Without xdist, every field has its default."""

    name: str | None = msgspec.field(name="workerid", default=None)
    workers: int = msgspec.field(name="workercount", default=1)
    controller: int | None = msgspec.field(name="gpuprobe_controller", default=None)
    """The controller's PID."""
    recording: str | None = msgspec.field(name="gpuprobe_recording", default=None)
    history: History | None = msgspec.field(name="gpuprobe_history", default=None)

    @property
    def schedule(self) -> History | None:
        """The sizes to schedule by. A worker that has no others beside it needs none."""
        return self.history if self.workers > 1 else None


@contextmanager
def _as_usage_errors() -> Iterator[None]:
    try:
        yield
    except gpuprobe.GPUProbeError as error:
        raise pytest.UsageError(f"gpuprobe: {error}") from None


def _runs_no_tests(config: pytest.Config) -> bool:
    return any(getattr(config.known_args_namespace, name, None) for name in _LISTING_OPTIONS)


def before_conftests(config: pytest.Config) -> None:
    """In the controller, select GPUs and prepare scheduling."""
    settings = read_settings(config)
    # xdist's own variables would not tell a worker, since a pytest that a test starts inherits them.
    is_worker = os.environ.pop(_CONTROLLER_VARIABLE, None) == str(os.getppid())
    if is_worker or _runs_no_tests(config):
        return
    from pytest_gpuprobe.selection import select

    with _as_usage_errors():
        selection = select(config, settings, {_CONTROLLER_VARIABLE: str(os.getpid())})
    config.pluginmanager.register(selection, "gpuprobe-selection")
    if settings.schedule:
        from pytest_gpuprobe.scheduling.controller import Scheduling

        config.pluginmanager.register(Scheduling(config, settings, selection.spread), "gpuprobe-scheduling")


def configure(config: pytest.Config) -> None:
    """In the controller, try every file now, so that none fails only after a long run."""
    settings = read_settings(config)
    if hasattr(config, "workerinput") or _runs_no_tests(config):
        return
    with _as_usage_errors():
        if settings.baseline:
            _open_baseline(config, settings, settings.baseline)
        if settings.report or settings.schedule:
            _open_recording(config, settings)


def _open_baseline(config: pytest.Config, settings: Settings, path: Path) -> None:
    from pytest_gpuprobe.checks.baseline import BaselineWriter
    from pytest_gpuprobe.checks.baseline_file import BaselineFile

    file = BaselineFile(path)
    if settings.baseline_update:
        file.require_updatable()
        config.pluginmanager.register(BaselineWriter(file), "gpuprobe-baseline")
    else:
        file.require_readable()


def _open_recording(config: pytest.Config, settings: Settings) -> None:
    from pytest_gpuprobe.report import Reporter
    from pytest_gpuprobe.results import Results
    from pytest_gpuprobe.scheduling.learning import HistoryWriter

    report = Reporter(settings) if settings.report else None
    config.stash[_RECORDING] = file = RecordingFile(settings.report_recording)
    config.add_cleanup(file.close)
    history = HistoryWriter(config)
    config.pluginmanager.register(history, "gpuprobe-history")
    config.pluginmanager.register(Results(file, report, history), "gpuprobe-results")


def before_tests(config: pytest.Config, used: set[str]) -> None:
    """In whoever runs tests, start what the options and the `used` markers and fixtures need."""
    if _STARTED in config.stash:
        return
    config.stash[_STARTED] = True
    settings = read_settings(config)
    worker = msgspec.convert(getattr(config, "workerinput", {}), WorkerInput)
    has_limits = "gpu_limit" in used or settings.limit is not None
    tests_claim = "gpu_needs" in used or ("gpu_hold" in used and worker.controller is not None)

    tracker = claims = None
    if settings.measures or used - {"gpu_hold"}:
        tracker = _start_tracking(config, settings, worker, has_limits)
    if worker.schedule or tests_claim:
        from pytest_gpuprobe.scheduling.claims import Claims

        claims = Claims(worker.controller, settings.needs_wait, worker.schedule, tracker, always=tests_claim)

    # Hooks of later plugins wrap those of earlier ones: a test's claim covers its runs, and they its figures.
    if tracker:
        checks = list(_checks(config, settings, has_limits))
        _start_checking(config, tracker, checks, claims if worker.schedule else None)
    if claims:
        config.pluginmanager.register(claims, "gpuprobe-claims")


def _start_tracking(
    config: pytest.Config, settings: Settings, worker: WorkerInput, has_limits: bool
) -> UsageTracker:
    _silence_warnings(config)
    needs_phases = any((has_limits, settings.baseline, settings.report_json, settings.report_recording))
    file = _recording_file(config, worker)
    tracker = UsageTracker(file, worker.name, phases=needs_phases, leaks=bool(settings.leaks))
    config.stash[_TRACKER] = tracker
    config.add_cleanup(tracker.stop)
    tracker.on_failure = OutOfMemorySection(tracker, worker.controller).add
    config.pluginmanager.register(tracker, "gpuprobe-tracking")
    if settings.report and getattr(config.option, "xmlpath", None):
        from pytest_gpuprobe.report import JUnitProperties

        config.pluginmanager.register(JUnitProperties(tracker), "gpuprobe-junit")
    return tracker


def _start_checking(
    config: pytest.Config, tracker: UsageTracker, checks: list[Check], isolation: Isolation | None
) -> None:
    if checks or isolation:
        config.pluginmanager.register(CheckRunner(tracker, checks, isolation), "gpuprobe-checks")


def _checks(config: pytest.Config, settings: Settings, has_limits: bool) -> Iterator[Check]:
    if has_limits:
        from pytest_gpuprobe.checks.limits import LimitCheck

        limits = LimitCheck(settings.limit)
        config.pluginmanager.register(limits, "gpuprobe-limits")
        yield limits
    if settings.baseline:
        from pytest_gpuprobe.checks.baseline import BaselineCheck, BaselineUpdate
        from pytest_gpuprobe.checks.baseline_file import BaselineFile

        if settings.baseline_update:
            yield BaselineUpdate()
        else:
            sizes = BaselineFile(settings.baseline).read()
            yield BaselineCheck(sizes, settings.baseline_percent, settings.baseline_slack)
    if settings.leaks:
        from pytest_gpuprobe.checks.leaks import LeakCheck

        yield LeakCheck(fails=settings.leaks == "fail")


def _recording_file(config: pytest.Config, worker: WorkerInput) -> RecordingFile | None:
    if worker.recording is None:
        return config.stash.get(_RECORDING, None)
    try:
        return RecordingFile(worker.recording, existing=True)
    except gpuprobe.RecordingError:  # this worker cannot reach the controller's file
        return None


def _silence_warnings(config: pytest.Config) -> None:
    """The summary says what could not be measured. A log record could fail a test that checks `caplog`."""

    def never(record: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("gpuprobe")
    logger.addFilter(never)
    config.add_cleanup(lambda: logger.removeFilter(never))


@contextmanager
def running_usage(config: pytest.Config) -> Iterator[gpuprobe.Usage]:
    """The running test's figures, read afresh at each use."""
    tracker = config.stash.get(_TRACKER, None)
    if tracker and tracker.attempt:
        yield LiveUsage(tracker.attempt.span)
    else:  # the fixture was asked for by `getfixturevalue`, which collection cannot see
        with gpuprobe.measure() as usage:
            yield usage
