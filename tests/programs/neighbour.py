"""Someone else's job: SIZE DEVICE DUTY. It says when it is on the GPU, and stays."""

import sys
import time

from gpuprobe.testing import allocate, busy

size, device, duty = sys.argv[1], sys.argv[2], float(sys.argv[3])
block = allocate(f"{size}B" if size.isdecimal() else size, device)
print("ready", flush=True)
if duty:
    busy(600, duty, device)
time.sleep(600)
