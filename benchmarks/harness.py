"""What the benchmarks share."""

import compileall
import io
import os
import platform
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

RELEASED = "4e61448"
"""The commit that speed is compared with."""


@dataclass(frozen=True)
class Result:
    name: str
    ours: float
    unit: str
    target: str
    met: bool
    peer: str = ""
    peer_value: float | None = None

    def row(self) -> str:
        peer = "" if self.peer_value is None else f"{self.peer}: {self.peer_value:.3g} {self.unit}"
        verdict = "met" if self.met else "**missed**"
        return (
            f"| {self.name} | {self.ours:.3g} {self.unit} | {peer or self.peer} | {self.target} | {verdict} |"
        )


def describe_machine() -> str:
    import gpuprobe
    from gpuprobe import driver

    gpus = gpuprobe.devices()
    return (
        f"{len(gpus)} x {gpus[0].name}, driver {driver.monitor().version()}, "
        f"{os.cpu_count()} CPU cores, Python {platform.python_version()}"
    )


@contextmanager
def released_environment() -> Iterator[dict[str, str] | None]:
    """Variables with which Python imports the released commit. None, and a message, if git cannot give it."""
    repository = Path(__file__).parent.parent
    try:
        archive = subprocess.run(
            ["git", "archive", RELEASED, "src"], cwd=repository, capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        print(f"git cannot give commit {RELEASED}, so nothing is compared with it", file=sys.stderr)
        yield None
        return
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        compileall.compile_dir(folder, quiet=1)  # as `make bench` does for today's code
        paths = [os.path.join(folder, "src"), os.environ.get("PYTHONPATH")]
        yield os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
