"""From the second test on, the recording cannot grow."""

import os
import resource
import signal

from suite_tools import use


def test_before():
    use("100MiB")


def test_fills_the_disk():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize("run.jsonl") + 50, -1))


def test_after():
    use("200MiB")
