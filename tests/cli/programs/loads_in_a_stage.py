"""Takes 2 GiB in a stage called `load`, and keeps it for a moment."""

import time

import gpuprobe

with gpuprobe.stage("load"):
    block = gpuprobe.testing.allocate("2GiB")
time.sleep(0.5)
