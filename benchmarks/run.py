"""Runs every benchmark, or those named, on whichever driver is present: python benchmarks/run.py [NAME...]

With no GPU it uses the simulator. Peers that need NVML are then left out.
"""

import importlib
import os
import subprocess
import sys
from pathlib import Path

from harness import describe_machine

import gpuprobe

NAMES = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))


def has_gpu() -> bool:
    try:
        return bool(gpuprobe.devices())
    except gpuprobe.DriverError:
        return False


def main(names: list[str]) -> int:
    if names[:1] == ["--here"]:
        for result in importlib.import_module(f"bench_{names[1]}").run():
            print(result.row(), flush=True)
        return 0
    if unknown := set(names) - set(NAMES):
        sys.exit(f"no benchmark is named {', '.join(unknown)}; choose from {', '.join(NAMES)}")
    if not has_gpu():
        os.environ["GPUPROBE_SIMULATE"] = "8x24GiB"
    print(
        f"{describe_machine()}\n\n| Figure | gpuprobe | Peer | Target | |\n|---|---|---|---|---|", flush=True
    )
    # Each gets a new process, so that none inherits another's CUDA context or imports.
    return max(subprocess.call([sys.executable, __file__, "--here", name]) for name in names or NAMES)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
