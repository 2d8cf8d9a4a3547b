"""Two leaks, among things that only look like one."""

import functools
import subprocess
import sys

import pytest

from suite_tools import KEPT, allocate, log, use

CHILD = "import sys, gpuprobe; gpuprobe.testing.allocate(0); print(flush=True); sys.stdin.read()"


@functools.cache
def table():
    return allocate("300MiB")


@pytest.fixture(scope="module")
def model():
    log("model")
    return {"weights": allocate("1GiB")}


def test_leaks():
    KEPT.append(allocate("64MiB"))


def test_next():
    log("next")
    use("100MiB")


def test_cache():
    table()


def test_hold(gpu_hold):
    gpu_hold("1GiB")


def test_fails():
    _block = allocate("100MiB")
    raise AssertionError


def test_child():
    log("child")
    KEPT.append(subprocess.Popen([sys.executable, "-c", CHILD], stdin=-1, stdout=-1))
    KEPT[-1].stdout.readline()


def test_fills_the_fixtures_cache(model):
    if "cache" not in model:
        model["cache"] = allocate("50MiB")
