"""A failed assertion that quotes an out-of-memory error, and a test that can never fit."""

import gpuprobe
from suite_tools import log, use


def test_wrong():
    log("wrong")
    try:
        use("30GiB")
    except gpuprobe.OutOfMemory as error:
        assert not error


def test_never_fits():
    use("30GiB")


def test_fine():
    use("1GiB")
