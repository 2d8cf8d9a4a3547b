"""What the programs in `programs/` folders share. It imports neither pytest nor gpuprobe."""

import dataclasses
import json
import time

MIB = 2**20
GIB = 2**30


def show(value):
    """Print one line of JSON, with dataclasses as dicts."""
    print(json.dumps(value, default=dataclasses.asdict), flush=True)


def pause():
    """Print an empty line, and wait for the test to answer with one."""
    print(flush=True)
    input()


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value
