"""A process that allocates only once its parent has gone: orphan.py GO_DESCRIPTOR DONE_DESCRIPTOR"""

import os
import sys

from gpuprobe.testing import allocate


def allocate_when_told(go, done):
    """Ends the process when `go` is closed."""
    os.read(go, 1)
    _block = allocate("1GiB")
    os.write(done, b".")
    os.read(go, 1)
    os._exit(0)


if __name__ == "__main__":
    allocate_when_told(*map(int, sys.argv[1:]))
