"""The driver breaks in the second test, in the way that FAULT names."""

import os

import psutil

import stand_in_driver
from suite_tools import use


def test_before():
    use("100MiB")


def test_fault():
    if os.environ["FAULT"] == "sampler_killed":
        for child in psutil.Process().children():
            child.kill()
        stand_in_driver.switch(init_error=9)
    else:
        stand_in_driver.switch(**{os.environ["FAULT"]: True})


def test_after():
    use("200MiB")
