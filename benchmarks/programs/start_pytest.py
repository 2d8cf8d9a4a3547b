"""Prints the seconds that pytest takes to load and configure its plugins."""

import sys
import time

from _pytest.config import _prepareconfig

start = time.perf_counter()
_prepareconfig(["-s", "--noconftest", *sys.argv[1:]])._do_configure()
print(time.perf_counter() - start)
