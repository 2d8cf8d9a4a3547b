"""A script that is killed in a stage that has a block."""

import os
import signal
import time

import gpuprobe
from gpuprobe.testing import allocate

allocate(0)
with gpuprobe.stage("train"):
    block = allocate("8GiB")
    time.sleep(1)
    os.kill(os.getpid(), signal.SIGKILL)
