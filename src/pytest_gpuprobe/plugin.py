"""The entry point: it declares the options, markers and fixtures, and is inert until one is used."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

from pytest_gpuprobe import options

if TYPE_CHECKING:
    from gpuprobe import Hold, Usage

_MARKERS = (
    "gpu_limit(size): fail the test if it adds more GPU memory than this, such as '2GiB'.",
    "gpu_needs(memory=None, count=1, exclusive=False): skip the test if the GPUs could never serve it, "
    "and wait while they are busy.",
    "gpu_run_once: never run the test a second time to confirm its GPU figures.",
)
_NAMES_THAT_ASK = {"gpu_limit", "gpu_needs", "gpu_hold", "gpu_usage"}
"""The markers and fixtures that start the plugin without an option."""


def pytest_addoption(parser: pytest.Parser) -> None:
    """Declare the options and ini keys."""
    options.declare(parser)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Select GPUs before a conftest.py can start CUDA."""
    if options.any_given(early_config):
        from pytest_gpuprobe import features

        features.before_conftests(early_config)


def pytest_configure(config: pytest.Config) -> None:
    """Declare the markers, and prepare the files that options name."""
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)
    if options.any_given(config):
        from pytest_gpuprobe import features

        features.configure(config)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Tell an xdist worker which run it belongs to."""
    node.workerinput["gpuprobe_controller"] = os.getpid()


def pytest_collection_finish(session: pytest.Session) -> None:
    """Start measuring, checking and claiming, if an option or a collected test asks for it."""
    if not session.items or session.config.option.collectonly:
        return
    used = _markers_and_fixtures(session.items) & _NAMES_THAT_ASK
    if used or options.any_given(session.config):
        from pytest_gpuprobe import features

        features.before_tests(session.config, used)


def _markers_and_fixtures(items: list[pytest.Item]) -> set[str]:
    names: set[str] = set()
    for item in items:
        names.update(getattr(item, "fixturenames", ()), [marker.name for marker in item.iter_markers()])
    return names


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter: Any) -> None:
    """List what the checks found.

    A marker needs no option, so an xdist controller learns that one was used only from the reports.
    """
    reports = [
        report
        for reports in terminalreporter.stats.values()
        for report in reports
        if hasattr(report, "gpu_findings")
    ]
    if reports:
        from pytest_gpuprobe.checks import summary

        summary.show(terminalreporter, reports)


@pytest.fixture
def gpu_usage(request: pytest.FixtureRequest) -> Iterator[Usage]:
    """The running test's GPU figures so far: `added`, `peak`, `kept`, `footprint`, `load` and the rest."""
    from pytest_gpuprobe import features

    with features.running_usage(request.config) as usage:
        yield usage


@pytest.fixture
def gpu_hold() -> Iterator[Callable[..., Hold]]:
    """`gpuprobe.hold`, released at teardown: `gpu_hold("8GiB")`, `gpu_hold(leave="1GiB")`."""
    import gpuprobe
    from pytest_gpuprobe import gpus

    gpus.skip_without(1)
    with ExitStack() as holds:
        yield lambda *args, **kwargs: holds.enter_context(gpuprobe.hold(*args, **kwargs))
