"""Names for tests and fixtures that stay the same from run to run, with and without xdist."""

from typing import Any

import pytest


def test_key(item: pytest.Item) -> str:
    """A test's node id, without its xdist group, and with its package if the id lacks that."""
    nodeid, option = item.nodeid, item.config.option
    if getattr(option, "loadgroup", False) and nodeid.rfind("@") > nodeid.rfind("]"):
        nodeid = nodeid.rpartition("@")[0]  # xdist 3.8 appends the group
    if getattr(option, "pyargs", False) and not item.path.is_relative_to(item.config.rootpath):
        # Outside the root directory, an id leaves out the package, so two tests can have the same one.
        module = item.getparent(pytest.Module)
        name = getattr(module and module.obj, "__name__", item.path.stem)
        nodeid = f"{name.replace('.', '/')}.py::{nodeid.partition('::')[2]}"
    return nodeid


def set_report_key(report: pytest.TestReport, key: str) -> None:
    """Have a report carry a `test_key` that differs from its node id."""
    vars(report)["gpu_key"] = key


def report_key(report: pytest.TestReport) -> str:
    """The `test_key` of a report's test."""
    return str(getattr(report, "gpu_key", report.nodeid))


def fixture_key(fixture: pytest.FixtureDef[Any]) -> str:
    """A fixture's name, after the place that defines it."""
    if fixture.baseid in ("", "."):
        return fixture.argname
    return f"{fixture.baseid}::{fixture.argname}"
