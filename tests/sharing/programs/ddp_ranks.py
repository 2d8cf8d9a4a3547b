"""Starts itself twice, as Lightning's DDP does. Each of the three prints the GPUs that it selects."""

import subprocess
import sys

import gpuprobe
from program_tools import show

lease = gpuprobe.select(2)
gpuprobe.testing.allocate(0)
show([device.index for device in lease.devices])
if sys.argv[1:] == ["rank"]:
    sys.stdin.read()
else:
    ranks = []
    for _ in range(2):
        command = [sys.executable, __file__, "rank"]
        ranks.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        print(ranks[-1].stdout.readline(), end="", flush=True)
