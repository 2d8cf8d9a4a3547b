"""What the plugin adds to pytest's start-up and to each test, on real torch."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from harness import Result
from peers import real_torch

PROGRAMS = Path(__file__).with_name("programs")
TESTS = 2000
ROUNDS = 5

ALONE = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
PLUGIN = ["-p", "pytest_gpuprobe.plugin"]
REPORT = [*PLUGIN, "--gpu-report"]
PEER, PEER_NAME = ["-p", "torch_peak_plugin"], "a plugin that reads torch's peak counter"


def per_test(folder: Path, kind: str, arguments: list[str]) -> list[float]:
    """The milliseconds that each hundred tests add to the mean. The last include making the report."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    environment = ALONE | {"KIND": kind, "TESTS": str(TESTS)}
    subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, check=True)
    times = json.loads((folder / "times.json").read_text())
    return [(after - before) / TESTS * 1000 for before, after in itertools.pairwise(times)]


def start_up(folder: Path, arguments: list[str]) -> list[float]:
    command = [sys.executable, PROGRAMS / "start_pytest.py", *arguments]
    return [float(subprocess.check_output(command, cwd=folder, env=ALONE)) * 1000]


def added(measure: Callable[[list[str]], list[float]], variants: list[list[str]], rounds: int) -> list[float]:
    """Milliseconds over no plugin. Rounds alternate, and each part of a run counts with its best time."""
    runs = [[measure(arguments) for arguments in ([], *variants)] for _ in range(rounds)]
    bare, *others = (sum(map(min, *variant)) for variant in zip(*runs, strict=True))
    return [other - bare for other in others]


def with_torch(folder: Path) -> Iterator[Result]:
    def row(name: str, ours: float, limit: float, peer: float) -> Result:
        return Result(name, ours, "ms", f"at most {limit} ms", ours <= limit, PEER_NAME, peer)

    report, peer = added(partial(per_test, folder, "empty"), [REPORT, PEER], ROUNDS)
    yield row("`--gpu-report`, per empty test", report, 0.3, peer)
    report, leaks, peer = added(
        partial(per_test, folder, "tensor"), [REPORT, [*PLUGIN, "--gpu-leaks=fail"], PEER], ROUNDS
    )
    yield row("`--gpu-report`, per test with a tensor fixture", report, 0.3, peer)
    yield row("`--gpu-leaks`, per test with a tensor fixture", leaks, 1, peer)
    report, peer = added(partial(per_test, folder, "keeps"), [REPORT, PEER], ROUNDS)
    yield row("`--gpu-report`, per test that keeps 512 bytes", report, 1, peer)


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copy(PROGRAMS / "timed_conftest.py", folder / "conftest.py")
        shutil.copy(PROGRAMS / "cheap_tests.py", folder / "test_cheap.py")
        shutil.copy(PROGRAMS / "torch_peak_plugin.py", folder)
        (start,) = added(partial(start_up, folder), [PLUGIN], 3 * ROUNDS)
        yield Result("pytest start-up, plugin not asked for", start, "ms", "under 10 ms", start < 10)
        if real_torch():
            yield from with_torch(folder)
