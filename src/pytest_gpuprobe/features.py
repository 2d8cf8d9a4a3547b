"""Decides which plugin objects a run needs, and wires them together.

The controller (the only process, without xdist) selects cards and writes files. Whoever runs tests measures
and checks them.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest

import gpuprobe
from gpuprobe.measuring import LiveUsage, RecordingFile
from pytest_gpuprobe import options
from pytest_gpuprobe.checks.runner import Attempts, Check
from pytest_gpuprobe.options import Settings
from pytest_gpuprobe.out_of_memory import OutOfMemorySection
from pytest_gpuprobe.tracking import Tracker

_MEASURING = pytest.StashKey[Tracker]()
_RECORDING = pytest.StashKey[RecordingFile]()
_STARTED = pytest.StashKey[bool]()
_CONTROLLER = "GPUPROBE_PYTEST_CONTROLLER"


@contextmanager
def _usage_errors() -> Iterator[None]:
    try:
        yield
    except gpuprobe.GPUProbeError as error:
        raise pytest.UsageError(f"gpuprobe: {error}") from None


def _runs_no_tests(config: pytest.Config) -> bool:
    arguments = vars(config.known_args_namespace)
    listing = (
        "help",
        "version",
        "collectonly",
        "markers",
        "showfixtures",
        "show_fixtures_per_test",
        "cacheshow",
        "setupplan",
    )
    return any(arguments.get(name) for name in listing)


def before_conftests(config: pytest.Config) -> None:
    settings = options.read(config)
    # xdist's own variables would not tell a worker, since a pytest that a test starts inherits them.
    if os.environ.pop(_CONTROLLER, None) == str(os.getppid()) or _runs_no_tests(config):
        return
    from pytest_gpuprobe.selection import select

    with _usage_errors():
        selection = select(config, settings, {_CONTROLLER: str(os.getpid())})
    config.pluginmanager.register(selection, "gpuprobe-selection")
    if settings.schedule:
        from pytest_gpuprobe.scheduling.controller import Scheduling

        config.pluginmanager.register(Scheduling(config, selection.spread), "gpuprobe-scheduling")


def configure(config: pytest.Config) -> None:
    """Everything that could fail after a long run is tried here first."""
    settings = options.read(config)
    if hasattr(config, "workerinput") or _runs_no_tests(config):
        return
    with _usage_errors():
        if settings.baseline:
            from pytest_gpuprobe.checks.baseline import BaselineFile, BaselineWriter

            baseline = BaselineFile(settings.baseline)
            baseline.check(for_update=settings.baseline_update)
            if settings.baseline_update:
                config.pluginmanager.register(BaselineWriter(baseline), "gpuprobe-baseline")
        if settings.report or settings.schedule:
            from pytest_gpuprobe.report import Report
            from pytest_gpuprobe.results import Results

            report = Report(settings) if settings.report else None
            config.stash[_RECORDING] = file = RecordingFile(settings.report_recording)
            config.add_cleanup(file.close)
            config.pluginmanager.register(Results(config, file, report), "gpuprobe-results")


def _checks(config: pytest.Config, settings: Settings, limited: bool) -> Iterator[Check]:
    if limited:
        from pytest_gpuprobe.checks.limits import LimitCheck

        config.pluginmanager.register(limits := LimitCheck(settings.limit), "gpuprobe-limits")
        yield limits
    if settings.baseline:
        from pytest_gpuprobe.checks.baseline import BaselineCheck, BaselineFile

        yield BaselineCheck(BaselineFile(settings.baseline).read(), settings)
    if settings.leaks:
        from pytest_gpuprobe.checks.leaks import LeakCheck

        yield LeakCheck(fails=settings.leaks == "fail")


def before_tests(session: pytest.Session, used: set[str]) -> None:
    """`used` has the markers and fixtures of ours that the collected tests name."""
    config = session.config
    if _STARTED in config.stash:
        return
    config.stash[_STARTED] = True
    settings, register = options.read(config), config.pluginmanager.register
    worker: dict[str, Any] = getattr(config, "workerinput", {})
    controller: int | None = worker.get("gpuprobe_controller")
    scheduled = "gpuprobe_history" in worker and worker["workercount"] > 1
    limited = "gpu_limit" in used or settings.limit is not None
    claims = "gpu_needs" in used or bool(controller and "gpu_hold" in used)

    # Hooks of later plugins wrap those of earlier ones: a test's turn covers its runs, and they its figures.
    measuring = turns = None
    if settings.measures or used - {"gpu_hold"}:
        _quiet_warnings(config)
        phases = bool(limited or settings.baseline or settings.report_json or settings.report_recording)
        measuring = Tracker(
            _recording_file(config, worker), worker.get("workerid"), phases=phases, leaks=bool(settings.leaks)
        )
        config.stash[_MEASURING] = measuring
        config.add_cleanup(measuring.stop)
        measuring.on_failure = OutOfMemorySection(measuring, controller).add
        register(measuring, "gpuprobe-measuring")
        if settings.report and getattr(config.option, "xmlpath", None):
            from pytest_gpuprobe.report import JUnitProperties

            register(JUnitProperties(measuring), "gpuprobe-junit")
    if scheduled or claims:
        from pytest_gpuprobe.scheduling.claims import Turns
        from pytest_gpuprobe.scheduling.history import History

        history = History(**worker["gpuprobe_history"]) if scheduled else None
        turns = Turns(controller, settings.needs_wait, history, measuring, always=claims)
    if measuring and ((checks := list(_checks(config, settings, limited))) or scheduled):
        register(Attempts(measuring, checks, turns if scheduled else None), "gpuprobe-attempts")
    if turns:
        register(turns, "gpuprobe-turns")


def _recording_file(config: pytest.Config, worker: dict[str, Any]) -> RecordingFile | None:
    if _RECORDING in config.stash:
        return config.stash[_RECORDING]
    try:
        return RecordingFile(worker["gpuprobe_recording"], existing=True)
    except (KeyError, gpuprobe.RecordingError):  # not asked for, or this worker is on another machine
        return None


def _quiet_warnings(config: pytest.Config) -> None:
    """The summary says what could not be measured. A log record could fail a test that checks `caplog`."""

    def never(record: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("gpuprobe")
    logger.addFilter(never)
    config.add_cleanup(lambda: logger.removeFilter(never))


@contextmanager
def running_usage(config: pytest.Config) -> Iterator[gpuprobe.Usage]:
    measuring = config.stash.get(_MEASURING, None)
    if measuring and measuring.attempt:
        yield LiveUsage(measuring.attempt.span)
    else:  # the fixture was asked for by `getfixturevalue`, which collection cannot see
        with gpuprobe.measure() as usage:
            yield usage
