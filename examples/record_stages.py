"""Records a job's stages, and reads the recording back.

    GPUPROBE_SIMULATE=1x24GiB python examples/record_stages.py [FILE]

Leave GPUPROBE_SIMULATE out on a real GPU. With a FILE, `gpuprobe report FILE` shows it again.
"""

import sys

import gpuprobe
from gpuprobe.testing import allocate, busy


@gpuprobe.stage("step")
def step() -> None:
    with allocate("512MiB"):
        busy(0.1, duty=0.8)


with gpuprobe.record(sys.argv[1] if sys.argv[1:] else None) as recorder:
    with gpuprobe.stage("load"):
        weights = allocate("1GiB")
    recorder.mark("train")
    for _ in range(12):
        step()

recording = recorder.recording
for name, usage in recording.stages.items():
    load = "n/a" if usage.load is None else f"{usage.load:.0f}%"
    print(f"{name:6} added {gpuprobe.format_size(usage.added):>9}, load {load}")
print(f"peak {gpuprobe.format_size(recording.usage.peak)}" + " (simulated)" * recording.simulated)
