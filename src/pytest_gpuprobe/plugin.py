"""Declares the options, markers and fixtures. A feature is imported and registered only when asked for."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from gpuprobe import Hold, Usage

# Name, what it takes (None for a switch), and help. The ini key `gpu_report` is `--gpu-report`.
OPTIONS = (
    ("gpu_report", None, "show which tests took GPU memory, and add JUnit properties"),
    ("gpu_report_top", "N", "how many tests to show (default: 10; 0 shows all)"),
    ("gpu_report_json", "PATH", "write every test's figures as JSON; implies --gpu-report"),
    ("gpu_report_html", "PATH", "write a page of timelines; implies --gpu-report"),
    ("gpu_report_recording", "PATH", "keep the recording, for `gpuprobe report`; implies --gpu-report"),
    ("gpu_select", "N|all|off", "lease idle GPUs for this run; `off` also stops --gpu-report from choosing"),
    ("gpu_select_free", "SIZE", "share GPUs that have this much free, such as 10GiB"),
    ("gpu_select_wait", "TIME", "how long to wait for GPUs, such as 10m or forever (default: 0)"),
    ("gpu_leaks", "warn|fail|off", "name tests that leave GPU memory in use each time they run"),
    ("gpu_baseline", "PATH", "fail tests that take more GPU memory than this file says"),
    ("gpu_baseline_update", None, "write this run's figures to the baseline"),
    ("gpu_baseline_percent", "PERCENT", "growth that the baseline allows (default: 10)"),
    ("gpu_baseline_slack", "SIZE", "growth that the baseline allows in any case (default: 128MiB)"),
    ("gpu_schedule", None, "with xdist, let tests share GPUs without running each other out of memory"),
    ("gpu_limit", "SIZE", "the gpu_limit of tests that have no such marker"),
    ("gpu_needs_wait", "TIME", "how long a gpu_needs test waits for busy GPUs (default: 5m)"),
)
_MARKERS = {
    "gpu_limit": "(size): fail the test if it adds more GPU memory than this, such as '2GiB'.",
    "gpu_needs": "(memory=None, count=1, exclusive=False): skip the test if the GPUs could never serve it, "
    "and wait while they are busy.",
    "gpu_run_once": ": never run the test a second time to confirm its GPU figures.",
}
_NAMES = {"gpu_limit", "gpu_needs", "gpu_hold", "gpu_usage"}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gpuprobe", "GPU memory, limits and sharing")
    # From 9.2, a key can take the numbers of a TOML file as well as text.
    text: Any = str | bool | int | float if pytest.version_tuple >= (9, 2) else "string"
    for name, takes, description in OPTIONS:
        option = "--" + name.replace("_", "-")
        if takes:
            group.addoption(option, metavar=takes, help=description)
            parser.addini(name, description, type=text, default="")
        else:
            group.addoption(option, action="store_true", default=None, help=description)
            parser.addini(name, description, type="bool", default=False)


def given(config: pytest.Config) -> dict[str, tuple[str, bool]]:
    """The settings that have a value: its text, and whether it came from the command line."""
    values = {}
    for name, takes, _ in OPTIONS:
        option = getattr(config.known_args_namespace, name, None)
        try:
            value = config.getini(name) if option is None else option
        except (TypeError, ValueError, pytest.UsageError) as error:
            raise pytest.UsageError(f"{name}: {error}") from None
        if option is not None or (value != "" if takes else value):
            values[name] = str(value).strip(), option is not None
    return values


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if given(early_config):
        from pytest_gpuprobe import features

        features.before_conftests(early_config)


def pytest_configure(config: pytest.Config) -> None:
    for name, description in _MARKERS.items():
        config.addinivalue_line("markers", name + description)
    if given(config):
        from pytest_gpuprobe import features

        features.configure(config)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["gpuprobe_controller"] = os.getpid()


def pytest_collection_finish(session: pytest.Session) -> None:
    used: set[str] = set()
    for item in session.items:
        used.update(getattr(item, "fixturenames", ()), [marker.name for marker in item.iter_markers()])
    if session.items and not session.config.option.collectonly and (used & _NAMES or given(session.config)):
        from pytest_gpuprobe import features

        features.before_tests(session, used & _NAMES)


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter: Any) -> None:
    # A marker needs no option, so an xdist controller learns that one was used only from the reports.
    reports = [
        report
        for reports in terminalreporter.stats.values()
        for report in reports
        if hasattr(report, "gpu_findings")
    ]
    if reports:
        from pytest_gpuprobe.checks import findings

        findings.summarize(terminalreporter, reports)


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
