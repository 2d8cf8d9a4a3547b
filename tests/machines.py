"""Runs scripts as real processes on a test's own machine."""

import itertools
import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

import fake_driver

TESTS = Path(__file__).parent
MIB = 2**20
GIB = 2**30

PRELUDE = """\
import json, os, subprocess, sys, time
import gpuprobe
MIB, GIB = 2**20, 2**30
def show(value):
    print(json.dumps(value, default=lambda figures: __import__("dataclasses").asdict(figures)), flush=True)
"""


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


class Machine:
    def __init__(self, folder, monkeypatch):
        self.folder, self._monkeypatch = folder, monkeypatch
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
        self._monkeypatch.setenv("PYTHONPATH", str(TESTS), prepend=os.pathsep)
        fake_driver.switch(**quirks)

    def stand_ins(self, allocator=""):
        """Have new processes import stand-ins for torch, CuPy and JAX. `allocator` is PYTORCH_ALLOC_CONF."""
        self._monkeypatch.setenv("PYTHONPATH", str(TESTS / "stand_ins"), prepend=os.pathsep)
        self._monkeypatch.setenv("PYTORCH_ALLOC_CONF", allocator)

    def start(self, code, **options):
        """Start a script, which has PRELUDE's names. It is killed when the test ends."""
        script = self.folder / f"script_{next(self._numbers)}.py"
        script.write_text(PRELUDE + textwrap.dedent(code), encoding="utf-8")
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": self.folder} | options
        self._started.append(subprocess.Popen([sys.executable, script], text=True, **options))
        return self._started[-1]

    def run(self, code, **options):
        """Run a script to its end, which must be a success."""
        process = self.start(code, stderr=subprocess.PIPE, **options)
        out, err = process.communicate(timeout=180)
        assert process.returncode == 0, err
        return subprocess.CompletedProcess(process.args, 0, out, err)

    def value(self, code, **options):
        """What a script last passed to `show`."""
        return json.loads(self.run(code, **options).stdout.splitlines()[-1])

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
