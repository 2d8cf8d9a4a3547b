"""Uses of `gpuprobe.testing`."""

import gpuprobe
from gpuprobe.testing import allocate, busy
from program_tools import MIB


def mib_in_use_as_blocks_come_and_go():
    allocate(0)
    context = gpuprobe.devices()[0].used
    seen = []

    def look():
        seen.append((gpuprobe.devices()[0].used - context) // MIB)

    block = allocate("99MiB")
    look()
    block.free()
    block.free()
    look()
    with allocate(10 * MIB):
        look()
    look()
    block = allocate("4MiB")
    look()
    del block
    look()
    return seen


def errors_of_mistakes():
    errors = []
    for call in (lambda: allocate("1TiB"), lambda: allocate("2MiB", device=3), lambda: busy(1, duty=50)):
        try:
            call()
        except gpuprobe.GPUProbeError as error:
            errors.append(f"{type(error).__name__}: {error}")
    return errors


def measure_beside_an_earlier_block():
    _earlier = allocate("300MiB")
    with gpuprobe.measure() as usage:
        _more = allocate("100MiB")
    return usage
