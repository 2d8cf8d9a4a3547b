"""A conftest.py that logs the modules that pytest has loaded when it ends."""

import sys

from suite_tools import log


def pytest_unconfigure():
    log("\n".join(sys.modules))
