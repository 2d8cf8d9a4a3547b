"""Imports Lightning once, which takes seconds, then calls each function that it is sent in a fork."""

import json
import multiprocessing
import os
import signal
import sys

import models  # noqa: F401
import torch._dynamo
import torch.utils.tensorboard  # noqa: F401

import call_program


def run(call, folder, environment):
    signal.alarm(180)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    for descriptor, name in ((1, "job.out"), (2, "job.err")):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
    call_program.main(*call)


for line in sys.stdin:
    process = multiprocessing.get_context("fork").Process(target=run, args=json.loads(line))
    process.start()
    process.join()
    print(process.exitcode, flush=True)
