"""Imports Lightning once, which takes seconds, then runs each script that it is sent in a fork."""

import json
import multiprocessing
import os
import runpy
import signal
import sys

import torch._dynamo
import torch.utils.tensorboard  # noqa: F401

import lightning_callback.training  # noqa: F401


def run(script, environment):
    signal.alarm(180)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(os.path.dirname(script))
    for descriptor, suffix in ((1, "out"), (2, "err")):
        os.dup2(os.open(f"{script}.{suffix}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
    runpy.run_path(script, run_name="__main__")


for line in sys.stdin:
    process = multiprocessing.get_context("fork").Process(target=run, args=json.loads(line))
    process.start()
    process.join()
    print(process.exitcode, flush=True)
