"""One test with a stage, and one that fails."""

import gpuprobe
from suite_tools import use


def test_a():
    with gpuprobe.stage("load"):
        use("100MiB")


def test_b():
    raise AssertionError
