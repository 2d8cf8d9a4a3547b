"""Runs scripts as real processes on a test's own machine."""

import itertools
import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import fake_driver
from program_tools import GIB, MIB, wait_until

__all__ = ["GIB", "MIB", "PRELUDE", "TESTS", "Machine", "wait_until"]

TESTS = Path(__file__).parent
PROGRAM = re.compile(r"(?P<file>[\w/]+\.py)(::(?P<function>\w+))?")

PRELUDE = """\
import json, os, subprocess, sys, time
import gpuprobe
MIB, GIB = 2**20, 2**30
def show(value):
    print(json.dumps(value, default=lambda figures: __import__("dataclasses").asdict(figures)), flush=True)
"""


class Machine:
    """Chooses the GPUs and libraries that new processes find, and runs the programs in `programs`."""

    def __init__(self, folder, monkeypatch, programs):
        self.folder, self.programs, self._monkeypatch = folder, programs, monkeypatch
        monkeypatch.setenv("PYTHONPATH", str(TESTS), prepend=os.pathsep)
        self._numbers = itertools.count()
        self._started = []

    def cards(self, cards):
        """Choose the simulated cards, such as `4x80GiB`."""
        self._monkeypatch.setenv("GPUPROBE_SIMULATE", cards)

    def real_bindings(self, cards="1x24GiB", **quirks):
        """Have new processes use pynvml and libcuda, on a fake driver with some of `fake_driver.QUIRKS`.

        CUDA counts the largest card first. `fake_driver.switch` changes quirks, also from inside a script.
        """
        if not fake_driver.libraries():
            pytest.skip("needs a C compiler")
        (self.folder / "quirks").mkdir(exist_ok=True)
        self._monkeypatch.delenv("GPUPROBE_SIMULATE", raising=False)
        self._monkeypatch.setenv("FAKE_DRIVER_CARDS", cards)
        self._monkeypatch.setenv("FAKE_DRIVER_QUIRKS", str(self.folder / "quirks"))
        self._monkeypatch.setenv("LD_LIBRARY_PATH", fake_driver.libraries(), prepend=os.pathsep)
        fake_driver.switch(**quirks)

    def stand_ins(self, allocator=""):
        """Have new processes import stand-ins for torch, CuPy and JAX. `allocator` is PYTORCH_ALLOC_CONF."""
        self._monkeypatch.setenv("PYTHONPATH", str(TESTS / "stand_ins"), prepend=os.pathsep)
        self._monkeypatch.setenv("PYTORCH_ALLOC_CONF", allocator)

    def start(self, program, *arguments, **options):
        """Start a program, with Popen's `options`. It is killed when the test ends.

        `"topic.py::function"` calls that function of `programs/topic.py` with `arguments`, which must be
        JSON, and prints what it returns. `"script.py"` runs the whole file with them on its command line.
        Anything else is code, which has PRELUDE's names.
        """
        command = [sys.executable, *self._command(program, arguments)]
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": self.folder} | options
        self._started.append(subprocess.Popen(command, text=True, **options))
        return self._started[-1]

    def _command(self, program, arguments):
        named = PROGRAM.fullmatch(program)
        if named and named["function"]:
            file = self.programs / named["file"]
            return [TESTS / "call_program.py", file, named["function"], *map(json.dumps, arguments)]
        if named:
            return [self.programs / named["file"], *map(str, arguments)]
        script = self.folder / f"script_{next(self._numbers)}.py"
        script.write_text(PRELUDE + textwrap.dedent(program), encoding="utf-8")
        return [script, *map(str, arguments)]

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
        """Someone else's job, on the card by the time this returns."""
        code = f"""
            block = gpuprobe.testing.allocate({size!r}, device={device})
            print("ready", flush=True)
            gpuprobe.testing.busy(600, duty={duty}, device={device}) if {duty} else time.sleep(600)
        """
        process = self.start(code, env=os.environ | {"MACHINE_NEIGHBOUR": "1"})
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
