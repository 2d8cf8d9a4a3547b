"""The job behind data/late_context.jsonl. A block passes for context until long after a stage's first run.

It needs the stand-in driver's quirk `exclusive`, where the context's size cannot be learnt.
"""

import time

import gpuwork

import gpuprobe

with gpuprobe.record("late_context.jsonl"):
    with gpuprobe.stage("load"):
        block = gpuwork.alloc(200)
    for number in range(520):
        with gpuprobe.stage("step"):
            if number == 7:  # the stage's peak is in a run that is merged before the block is freed
                with gpuwork.alloc(100):
                    time.sleep(0.1)
    with gpuprobe.stage("unload"):
        block.free()
    with gpuprobe.stage("step"):
        pass
