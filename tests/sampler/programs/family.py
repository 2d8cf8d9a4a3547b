"""Jobs with children, orphans and peers."""

import os
import subprocess
import sys
from pathlib import Path

from orphan import allocate_when_told

import gpuprobe
from gpuprobe.testing import allocate
from job_tools import child, samplers, spike
from program_tools import MIB, show

HERE = Path(__file__).parent


def short_lived_child():
    with gpuprobe.measure() as usage:
        child("1GiB", "--seconds=0.3").wait()
    return usage


def leave_an_orphan(how, go, done):
    """In a forked child: start a grandchild in a session of its own, and end."""
    os.setsid()
    if os.fork():
        os._exit(0)
    if how == "forked":
        allocate_when_told(go, done)
    os.execv(sys.executable, [sys.executable, HERE / "orphan.py", str(go), str(done)])


def orphan(how):
    go_read, go_write = os.pipe()
    done_read, done_write = os.pipe()
    os.set_inheritable(go_read, True)
    os.set_inheritable(done_write, True)
    with gpuprobe.measure() as usage:
        middle = os.fork()
        if not middle:
            os.close(go_write)
            leave_an_orphan(how, go_read, done_write)
        os.waitpid(middle, 0)
        os.write(go_write, b".")
        os.read(done_read, 1)
    return [usage.kept, usage.others]


def fork_while_recording(neighbour):
    with gpuprobe.record("own.jsonl") as own, gpuprobe.record(pid=neighbour) as other:
        if not (pid := os.fork()):
            with gpuprobe.measure() as usage, gpuprobe.stage("in the child"):
                spike("100MiB")
            show(usage.added)
            sys.exit()
        os.waitpid(pid, 0)
        with gpuprobe.stage("after"):
            pass
    usages = own.recording.usage, other.recording.usage
    return [list(own.recording.stages), *([usage.peak, usage.reason] for usage in usages)]


def peers():
    rank, _worker = child("1GiB"), child("2GiB")
    with gpuprobe.measure() as before:
        pass
    with gpuprobe.Recorder(peers=[rank.pid]) as recorder:
        pass
    with gpuprobe.measure() as after:
        pass
    usage = recorder.recording.usage
    return [size // MIB for size in (before.peak, usage.peak, usage.others, after.peak)]


def record_another_process(pid):
    with gpuprobe.record(pid=pid) as recorder:
        _mine = allocate("4GiB")
    return [recorder.recording.usage, len(samplers())]


def child_with_a_stage():
    with gpuprobe.record() as recorder:
        subprocess.run([sys.executable, HERE / "one_stage.py"], env=os.environ | recorder.child_environment())
    return {name: usage.added for name, usage in recorder.recording.stages.items()}
