"""Runs programs as real processes on a test's own machine."""

import functools
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import stand_in_driver
from gpuprobe.driver.simulator import parse_gpus
from program_tools import GIB, MIB, wait_until

__all__ = ["GIB", "MIB", "TESTS", "Machine", "has_gpu", "wait_until"]

TESTS = Path(__file__).parent


_OUTER_ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "GPUPROBE_SIMULATE"}
"""What this run of pytest was given, before any test changed it."""


@functools.cache
def has_gpu():
    command = [sys.executable, "-c", "import gpuprobe; assert gpuprobe.devices()"]
    return subprocess.run(command, env=_OUTER_ENVIRONMENT, capture_output=True).returncode == 0


class Machine:
    """Chooses the GPUs and libraries that new processes find, and runs the programs in `programs`.

    `cards` is a list of GPUs such as `4x80GiB` or `24GiB,80GiB`, and `quirks` are those of
    stand_in_driver/README.md. `stand_in_driver.switch` changes quirks later, also from inside a program.
    """

    def __init__(self, folder, monkeypatch, programs, may_use_gpu=False):
        self.folder, self.programs, self._monkeypatch = folder, programs, monkeypatch
        self.on_real_gpu = False
        self._may_use_gpu = may_use_gpu
        self._numbers = itertools.count()
        self._started = []
        self._stand_in_state = None
        self._stand_in_options = {}
        for path in (TESTS, stand_in_driver.WORKLOADS):
            monkeypatch.setenv("PYTHONPATH", str(path), prepend=os.pathsep)

    def cards(self, cards):
        """Choose the GPUs of gpuprobe's simulator."""
        self._monkeypatch.setenv("GPUPROBE_SIMULATE", cards)

    def real_bindings(self, cards="1x24GiB", **quirks):
        """Have new processes use pynvml and libcuda on a new stand-in machine. The sizes are all free."""
        if sys.platform != "linux" or not stand_in_driver.build.compiler():
            pytest.skip("the stand-in driver needs Linux and a C compiler")
        if self.on_real_gpu:
            self._leave_real_gpu()
        folder = self.folder / f"driver_{next(self._numbers)}"
        folder.mkdir()
        totals = [size + stand_in_driver.RESERVED for size in parse_gpus(cards)]
        self._stand_in_state = stand_in_driver.create(folder, totals)
        self._monkeypatch.delenv("GPUPROBE_SIMULATE", raising=False)
        self._use_stand_in(no_v3=bool(quirks.get("no_v3")))
        stand_in_driver.switch(**quirks)

    def real_driver(self, cards=None, **quirks):
        """Like `real_bindings`, but on the real GPU if there is one and nothing else is asked for.

        Without `cards`, a stand-in machine that the test already has is kept.
        """
        if cards or (quirks and not self._stand_in_state):
            self.real_bindings(cards or "1x24GiB", **quirks)
        elif self._stand_in_state:
            stand_in_driver.switch(**quirks)
        else:
            assert self._may_use_gpu, "this test may use the real GPU, so it needs @pytest.mark.gpu"
            if has_gpu():
                self._enter_real_gpu()
            else:
                self.real_bindings()

    def real_torch(self, cards=None, allocator="", **quirks):
        """`real_driver`, with torch on it. `allocator` is PYTORCH_ALLOC_CONF."""
        if not stand_in_driver.torch_cuda_version():
            pytest.skip("needs a CUDA build of torch")
        self.real_driver(cards, **quirks)
        if not self.on_real_gpu and not stand_in_driver.supports_torch():
            pytest.skip("the stand-in driver needs a CUDA 13 build of torch")
        self._use_stand_in(torch=True)
        self._monkeypatch.delenv("PYTORCH_CUDA_ALLOC_CONF", raising=False)
        self._monkeypatch.setenv("PYTORCH_ALLOC_CONF", allocator)

    def real_cupy(self, cards=None, **quirks):
        """`real_driver`, with CuPy on it."""
        if not stand_in_driver.supports_cupy():
            pytest.skip("needs cupy-cuda13x")
        self.real_driver(cards, **quirks)
        self._use_stand_in(cupy=True)
        self._monkeypatch.setenv("CUPY_CACHE_DIR", str(self.folder / "cupy_cache"))

    def jax_stand_in(self):
        """Have new processes import a stand-in for JAX, which works on any of the drivers."""
        self._monkeypatch.setenv("PYTHONPATH", str(TESTS / "stand_in_jax"), prepend=os.pathsep)

    def _use_stand_in(self, **options):
        """Add to the options of `stand_in_driver.environment`, which apply while on the stand-in."""
        self._stand_in_options |= options
        if self._stand_in_state:
            for name, value in stand_in_driver.environment(
                self._stand_in_state, **self._stand_in_options
            ).items():
                self._monkeypatch.setenv(name, value)

    def _enter_real_gpu(self):
        """Go back to the GPUs that this run was given, and to the machine's real leases."""
        self.on_real_gpu = True
        for name in ("GPUPROBE_SIMULATE", "GPUPROBE_LEASE_DIR", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
            if name in _OUTER_ENVIRONMENT:
                self._monkeypatch.setenv(name, _OUTER_ENVIRONMENT[name])
            else:
                self._monkeypatch.delenv(name, raising=False)

    def _leave_real_gpu(self):
        self.on_real_gpu = False
        self._monkeypatch.setenv("GPUPROBE_LEASE_DIR", str(self.folder / "leases"))
        for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
            self._monkeypatch.delenv(name, raising=False)

    def start(self, program, *arguments, **options):
        """Start a program, with Popen's `options`. It is killed when the test ends.

        `"topic.py::function"` calls that function of `programs/topic.py` with `arguments`, which must be
        JSON, and prints what it returns. `"script.py"` runs the whole file with them on its command line.
        """
        name, _, function = program.partition("::")
        if function:
            command = [TESTS / "call_program.py", self.programs / name, function, *map(json.dumps, arguments)]
        else:
            command = [self.programs / name, *map(str, arguments)]
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": self.folder} | options
        self._started.append(subprocess.Popen([sys.executable, *command], text=True, **options))
        return self._started[-1]

    def run(self, program, *arguments, **options):
        """Run a program to its end, which must be a success."""
        process = self.start(program, *arguments, stderr=subprocess.PIPE, **options)
        out, err = process.communicate(timeout=180)
        assert process.returncode == 0, err
        return subprocess.CompletedProcess(process.args, 0, out, err)

    def value(self, program, *arguments, **options):
        """What a function returned, or what a script last passed to `show`."""
        return json.loads(self.run(program, *arguments, **options).stdout.splitlines()[-1])

    def neighbour(self, size, device=0, duty=0):
        """Someone else's job, on the GPU by the time this returns."""
        environment = os.environ | {stand_in_driver.NEIGHBOUR_VARIABLE: "1"}
        process = self.start(str(TESTS / "programs" / "neighbour.py"), size, device, duty, env=environment)
        assert process.stdout.readline() == "ready\n"
        return process

    def close(self):
        killed = any(process.poll() != 0 for process in self._started)
        for process in self._started:
            with process:
                process.kill()
        if killed and "GPUPROBE_SIMULATE" in os.environ:  # the simulator's last user removes its file
            code = "import gpuprobe.driver; gpuprobe.driver.cuda()"
            subprocess.run([sys.executable, "-c", code], capture_output=True)
