"""Many jobs that start at once. They are forked, since starting as many interpreters takes long."""

import os
import time

import gpuprobe


def work(count):
    """Marks its GPUs with directories, which fails if another job has one of them."""
    with gpuprobe.select(count, wait=120) as lease:
        for device in lease.devices:
            os.mkdir(device.uuid)
        time.sleep(0.02)
        for device in lease.devices:
            os.rmdir(device.uuid)


def statuses(counts):
    gpuprobe.rank()
    gate, opener = os.pipe()
    children = []
    for count in counts:
        pid = os.fork()
        if not pid:
            os.close(opener)
            os.read(gate, 1)
            work(count)
            os._exit(0)
        children.append(pid)
    os.close(opener)
    return [os.waitpid(pid, 0)[1] for pid in children]
