"""Runs pytest on a small suite, in a process of its own."""

import json
import textwrap

HEADER = """\
import os, subprocess, sys, time
import pytest
import gpuprobe
from gpuprobe.testing import allocate, busy

KEPT = []

def use(size, seconds=0.05, device=0):
    with allocate(size, device):
        gpuprobe.recording.inner_edge()  # so that a starved sampler cannot miss it
        time.sleep(seconds)

def log(line):
    with open("log.txt", "a") as file:
        print(line, file=file)

def wait_for(name):
    deadline = time.monotonic() + 60
    while not os.path.exists(name):
        assert time.monotonic() < deadline
        time.sleep(0.01)

def tell(name):
    open(name, "w").close()
"""


class Suite:
    def __init__(self, pytester):
        self.pytester, self.path = pytester, pytester.path

    def write(self, code, name="test_it.py"):
        """A test module, with HEADER's names."""
        (self.path / name).write_text(HEADER + textwrap.dedent(code), encoding="utf-8")

    def run(self, *arguments):
        (self.path / "log.txt").unlink(missing_ok=True)
        return self.pytester.runpytest_subprocess(*arguments, timeout=240)

    def report(self, *arguments):
        """The run's result, with `json`, and `tests` by their names."""
        result = self.run("--gpu-report-json=report.json", *arguments)
        result.json = json.loads((self.path / "report.json").read_text())
        result.tests = {test["nodeid"].partition("::")[2]: test for test in result.json["tests"]}
        return result

    def log(self):
        """What the last run passed to `log`."""
        return (self.path / "log.txt").read_text().splitlines()


def mib(result, figure="added"):
    """A figure of every test, by name."""
    sizes = {name: test[f"{figure}_bytes"] for name, test in result.tests.items()}
    return {name: None if size is None else size / 2**20 for name, size in sizes.items()}


def outcomes(result):
    return {name: test["outcome"] for name, test in result.tests.items()}
