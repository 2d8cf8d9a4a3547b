"""What the plugin adds to pytest's start-up and to each test."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import Result

TESTS = 5000
ROUNDS = 5

# pytest's clock starts after the sampler is up, so this one covers the tests and the making of the report.
CONFTEST = """
import time, pytest

@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop():
    global start
    start = time.perf_counter()

def pytest_unconfigure():
    open("seconds", "w").write(str(time.perf_counter() - start))
"""
SUITE = f"""
import pytest, gpuprobe.testing

gpuprobe.testing.allocate(0)

@pytest.mark.parametrize("number", range({TESTS}))
def test_empty(number): pass
"""
START = """
import time, pytest
from _pytest.config import _prepareconfig
start = time.perf_counter()
_prepareconfig({arguments!r})._do_configure()
print(time.perf_counter() - start)
"""
ALONE = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
PLUGIN = ["-p", "pytest_gpuprobe.plugin"]


def _per_test(folder: Path, arguments: list[str]) -> float:
    command = [sys.executable, "-m", "pytest", "-q", *arguments]
    subprocess.run(command, cwd=folder, env=ALONE, stdout=subprocess.DEVNULL, check=True)
    return float((folder / "seconds").read_text()) / TESTS * 1000


def _start_up(folder: Path, arguments: list[str]) -> float:
    code = START.format(arguments=["-s", "--noconftest", *arguments])
    return float(subprocess.check_output([sys.executable, "-c", code], cwd=folder, env=ALONE)) * 1000


def _added(measure, folder: Path, variants: list[list[str]], rounds: int) -> list[float]:
    """Over no plugin: the best of alternating rounds."""
    times = [[measure(folder, arguments) for arguments in ([], *variants)] for _ in range(rounds)]
    bare, *others = map(min, zip(*times, strict=True))
    return [other - bare for other in others]


def run() -> list[Result]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "conftest.py").write_text(CONFTEST)
        (folder / "test_empty.py").write_text(SUITE)
        (start,) = _added(_start_up, folder, [PLUGIN], 3 * ROUNDS)
        report, leaks = _added(
            _per_test, folder, [[*PLUGIN, "--gpu-report"], [*PLUGIN, "--gpu-leaks=fail"]], ROUNDS
        )
    return [
        Result("pytest start-up, plugin not asked for", start, "ms", "under 10 ms", start < 10),
        Result(
            f"`--gpu-report`, per test of {TESTS:,} empty ones", report, "ms", "at most 0.3 ms", report <= 0.3
        ),
        Result("`--gpu-leaks`, per test with no leak", leaks, "ms", "under 1 ms", leaks < 1),
    ]
