"""`hold(leave=)` while a framework has cache that it cannot give back."""

import random

import gpuprobe
from program_tools import MIB


def fits(make, mib):
    try:
        make(mib)
    except (RuntimeError, MemoryError):
        return False
    return True


def what_fits(make):
    with gpuprobe.measure() as usage, gpuprobe.hold(leave="1GiB") as hold:
        during = [fits(make, 900), fits(make, 1100)]
        with hold.lend():
            lent = fits(make, 5000)
        again = fits(make, 1100)
    return {"during": during, "lent": lent, "again": again, "after": fits(make, 5000), "kept": usage.kept}


def pinned_by_a_tensor():
    from torch_tools import tensor

    tensor(8000)
    _pin = tensor(30)
    return what_fits(tensor)


def pinned_by_an_array():
    import cupy

    def array(mib):
        return cupy.empty(mib * MIB, cupy.uint8)

    array(8000)
    _pin = array(30)
    return what_fits(array)


def most_that_fits_in_pieces(seed):
    """MiB, after a random history on two streams. Also what the hold added to the figures."""
    import torch

    chance, streams, live = random.Random(seed), [torch.cuda.current_stream(), torch.cuda.Stream()], []

    def block(size, stream):
        with torch.cuda.stream(stream):
            return torch.empty(size, dtype=torch.uint8, device="cuda")

    for stream in streams:
        block(4000 * MIB, stream)
    for _ in range(300):
        live.append(
            block(chance.choice([1000, MIB, 40 * MIB]) * chance.randint(1, 9), chance.choice(streams))
        )
        if chance.random() < 0.6:
            live.pop(chance.randrange(len(live)))
    with gpuprobe.measure() as usage:
        _hold = gpuprobe.hold(leave="512MiB")
    pieces = []
    for stream in streams:
        while fits(lambda mib, stream=stream: pieces.append(block(mib * MIB, stream)), 20):
            pass
    return 20 * len(pieces), usage.added


def cached_in_a_users_own_pool():
    import torch

    from torch_tools import tensor

    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        tensor(3000)
    try:
        gpuprobe.hold(leave="1GiB")
    except gpuprobe.NoFreeGPU as error:
        return str(error)
    return "it held"
