"""`--gpu-schedule` beside a serial run and plain xdist, on suites drawn from fresh seeds.

Tests hold memory and sleep, so this measures the scheduling and not a GPU's speed. Sizes are shares of the
first GPU's free memory. SEEDS=1,2 repeats a run.
"""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import Result

import gpuprobe

WORKERS = 6
TESTS = 60
SUITE = Path(__file__).parent / "programs" / "hold_and_sleep.py"


def _cases(seed: int, free: int, largest: float) -> list[tuple[int, float]]:
    """Sizes spread evenly in logarithm over a range of 200 to 1; times log-normal about 0.6 s."""
    draw = random.Random(seed)
    return [
        (int(free * largest / 200 ** draw.random()), round(min(5, 0.6 * draw.lognormvariate(0, 0.8)), 3))
        for _ in range(TESTS)
    ]


def _pytest(folder: Path, *arguments: str) -> tuple[float, int]:
    """Seconds, and how many tests failed."""
    command = [sys.executable, "-m", "pytest", "-q", "-pxdist.plugin", "-ppytest_gpuprobe.plugin", *arguments]
    start = time.perf_counter()
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    summary = subprocess.run(
        command, cwd=folder, env=env, capture_output=True, text=True
    ).stdout.splitlines()[-1]
    return time.perf_counter() - start, TESTS - int(re.search(r"(\d+) passed", summary)[1])


def _compare(seed: int, free: int, *, fits: bool) -> list[Result]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copyfile(SUITE, folder / "test_it.py")
        (folder / "cases.json").write_text(json.dumps(_cases(seed, free, 0.1 if fits else 0.83)))
        plain, failures = _pytest(folder, f"-n{WORKERS}")
        if fits:
            peer, share, against = f"plain `-n {WORKERS}`", 1.1, plain
        else:
            peer, share = f"plain `-n {WORKERS}`: {plain:.1f} s, {failures} failed; serial", 0.5
            against, _ = _pytest(folder)
        results = []
        for which in ("first", "second"):
            seconds, failed = _pytest(folder, f"-n{WORKERS}", "--gpu-schedule")
            name = f"`--gpu-schedule`, suite {seed} ({'fits' if fits else 'does not fit'}), {which} run"
            met = not failed and seconds <= share * against
            results.append(
                Result(name, seconds, "s", f"all pass, in {share} of the peer's", met, peer, against)
            )
        return results


def run() -> list[Result]:
    """For each seed, time a suite that fits on the GPU and one that does not."""
    free = gpuprobe.devices()[0].free
    seeds = os.environ.get("SEEDS")
    drawn = map(int, seeds.split(",")) if seeds else random.sample(range(10_000), 3)
    return [result for seed in drawn for fits in (True, False) for result in _compare(seed, free, fits=fits)]
