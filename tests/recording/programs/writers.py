"""Jobs that write recordings."""

import os
import subprocess
import sys
from pathlib import Path

import gpuprobe
from gpuprobe.recording import Sample
from program_tools import pause


def record_until_told_and_then_again():
    with gpuprobe.record("run.jsonl") as recorder, gpuprobe.stage("first"):
        pause()
    stages = list(recorder.recording.stages)
    for _ in range(20):
        gpuprobe.record("run.jsonl").start().stop()
    return stages


def record_over_other_files():
    for name in ("old", "new"):
        with gpuprobe.record("run.jsonl"), gpuprobe.stage(name):
            pass
    errors = []
    for path in ("train.py", ".", "train.py/run.jsonl", "/dev/full"):
        try:
            gpuprobe.record(path).start()
        except gpuprobe.RecordingError as error:
            errors.append(str(error))
    return [list(gpuprobe.read("run.jsonl").stages), errors]


def record_a_child_that_is_killed():
    command = [sys.executable, Path(__file__).with_name("killed_in_a_stage.py")]
    with gpuprobe.record() as recorder:
        subprocess.run(command, env=os.environ | recorder.child_environment())
    train = recorder.recording.stages["train"]
    samples = [event for event in recorder.recording.events() if isinstance(event, Sample)]
    return [train.added, train.exact, len({sample.source for sample in samples})]
