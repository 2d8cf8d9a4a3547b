"""Take a GPU, make it look small, and check that a batch size search backs off.

With no GPU: GPUPROBE_SIMULATE=2x24GiB python examples/select_and_hold.py
"""

import gpuprobe

SAMPLE = gpuprobe.parse_size("16MiB")


def largest_batch(size: int) -> int:
    """The code under test: halve the batch until it fits."""
    while True:
        try:
            with gpuprobe.testing.allocate(size * SAMPLE):
                return size
        except gpuprobe.OutOfMemory:
            size //= 2


with gpuprobe.select(wait="10m") as lease:
    print(f"leased {lease}")

    with gpuprobe.hold(leave="1.5GiB") as hold:
        print(f"holding {hold}")
        print(f"with 1.5 GiB left, a batch of {largest_batch(256)} fits")

        with hold.lend():
            print(f"with the hold lent, a batch of {largest_batch(256)} fits")
