"""Runs every benchmark, or those named: python benchmarks/run.py [--gpus N] [NAME...]

With no GPU, each runs on a new machine of the stand-in driver, with real torch if a CUDA 13 build is there.
"""

import argparse
import importlib
import os
import subprocess
import sys
from pathlib import Path

from harness import describe_machine

import gpuprobe

sys.path.append(str(Path(__file__).parent.parent / "tests"))

import stand_in_driver

NAMES = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
HEADER = "header"


def has_gpu() -> bool:
    try:
        return bool(gpuprobe.devices())
    except gpuprobe.DriverError:
        return False


def stand_in_launcher(gpus: int, name: str) -> list[str]:
    """What goes before a command to run it on the stand-in driver."""
    torch = ["--torch"] if stand_in_driver.supports_torch() else []
    cupy = ["--cupy"] if name == "cupy" and stand_in_driver.supports_cupy() else []
    return [sys.executable, str(stand_in_driver.HERE), f"--gpus={gpus}", *torch, *cupy, "--"]


def run_here(name: str) -> None:
    if name == HEADER:
        label = "Stand-in driver, no real GPU: " if stand_in_driver.STATE_VARIABLE in os.environ else ""
        print(
            f"{label}{describe_machine()}\n\n| Figure | gpuprobe | Peer | Target | |\n|---|---|---|---|---|"
        )
        return
    for result in importlib.import_module(f"bench_{name}").run():
        print(result.row(), flush=True)


def run_in_a_new_process(name: str, gpus: int) -> int:
    """So that no benchmark inherits another's CUDA context or imports."""
    launcher = [] if has_gpu() else stand_in_launcher(gpus, name)
    return subprocess.call([*launcher, sys.executable, __file__, "--here", name])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument(
        "--gpus", type=int, default=8, metavar="N", help="of the stand-in driver (default: 8)"
    )
    parser.add_argument("--here", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here:
        run_here(options.here)
        return 0
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"no benchmark is named {', '.join(unknown)}; choose from {', '.join(NAMES)}")
    return max(run_in_a_new_process(name, options.gpus) for name in (HEADER, *(options.names or NAMES)))


if __name__ == "__main__":
    sys.exit(main())
