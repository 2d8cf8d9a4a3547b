"""Names for tests and fixtures that stay the same from run to run, with and without xdist."""

from typing import Any

import pytest


def test_key(item: pytest.Item) -> str:
    nodeid = item.nodeid
    if getattr(item.config.option, "loadgroup", False) and nodeid.rfind("@") > nodeid.rfind("]"):
        nodeid = nodeid.rpartition("@")[0]  # xdist 3.8 appends the group
    if getattr(item.config.option, "pyargs", False) and not item.path.is_relative_to(item.config.rootpath):
        # Outside the root directory, an id leaves out the package, so two tests can have the same one.
        module = item.getparent(pytest.Module)
        name = getattr(module and module.obj, "__name__", item.path.stem)
        nodeid = f"{name.replace('.', '/')}.py::{nodeid.partition('::')[2]}"
    return nodeid


def report_key(report: pytest.TestReport) -> str:
    return str(getattr(report, "gpu_key", report.nodeid))


def fixture_key(fixture: pytest.FixtureDef[Any]) -> str:
    return f"{fixture.baseid}::{fixture.argname}" if fixture.baseid not in ("", ".") else fixture.argname
