"""Evaluates each line of its input, and answers with the value or with gpuprobe's error."""

import json
import os
import subprocess
import sys
import time

import gpuprobe
from gpuprobe import driver, sharing
from gpuprobe.testing import allocate
from program_tools import show


def indices(lease):
    return [device.index for device in lease.devices]


def seen():
    """The indices of the GPUs that CUDA sees, by ordinal."""
    index_of = {gpu.uuid: gpu.index for gpu in driver.gpus()}
    return [index_of[uuid] for uuid in driver.cuda().uuids()]


def uuid(index=0):
    return driver.gpus()[index].uuid


def gpu(index=0):
    return gpuprobe.devices(all=True)[index]


def start(script):
    """A child that runs another of these programs, with pipes."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(
        [sys.executable, os.path.join(os.path.dirname(__file__), script)], text=True, **pipes
    )


def run_line(line, names):
    try:
        code = compile(line, "<job>", "eval")
    except SyntaxError:
        code = compile(line, "<job>", "exec")
    return eval(code, names)


def obey():
    names = {"os": os, "sys": sys, "time": time, "driver": driver, "sharing": sharing}
    for function in (allocate, sharing.hold, sharing.rank, sharing.select, indices, seen, uuid, gpu, start):
        names[function.__name__] = function
    for line in sys.stdin:
        try:
            print(json.dumps({"value": run_line(line, names)}, default=str), flush=True)
        except gpuprobe.GPUProbeError as error:
            show({"error": f"{type(error).__name__}: {error}"})


if __name__ == "__main__":
    obey()
