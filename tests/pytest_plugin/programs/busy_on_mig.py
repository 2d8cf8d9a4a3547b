"""Uses two GPUs, and computes only on the MIG slice."""

import gpuprobe
from suite_tools import busy, use


def test_it():
    use("10MiB", device=0)
    use("10MiB", device=1)
    busy(1, device=[uuid[:3] for uuid in gpuprobe.driver.cuda().uuids()].index("MIG"))
