import gpuprobe
from gpuprobe.testing import allocate, busy

with gpuprobe.record("run.jsonl") as recorder:
    with gpuprobe.stage("load"):
        weights = allocate("1GiB")
    recorder.mark("train")
    for _ in range(3):
        with gpuprobe.stage("step"), allocate("256MiB"):
            busy(0.1)

recording = gpuprobe.read("run.jsonl")  # the same as recorder.recording
print(recording.usage.peak, recording.stages["step"].added)
print(recording.timeline()[-1])
