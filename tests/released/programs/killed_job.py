"""The job behind data/killed.jsonl. It dies in a stage, with a child and a hold, beside a neighbour."""

import os
import signal
import subprocess
import sys
import time

import gpuprobe
from gpuprobe.testing import allocate, busy


def child():
    with gpuprobe.stage("decode"):
        _buffer = allocate("300MiB")
        print(flush=True)
        sys.stdin.read()
        os.kill(os.getpid(), signal.SIGKILL)


def parent():
    with gpuprobe.record("killed.jsonl") as recorder:
        with gpuprobe.stage("load"):
            _weights = allocate("1GiB")
        with gpuprobe.hold("2GiB"), gpuprobe.stage("train"):
            command, environment = [sys.executable, __file__, "child"], recorder.child_environment()
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            worker = subprocess.Popen(command, env=os.environ | environment, **pipes)
            worker.stdout.readline()
            with allocate("4GiB"):
                busy(1, duty=0.5)
            _batch = allocate("500MiB")
            time.sleep(1.2)
            os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    child() if sys.argv[1:] else parent()
