"""A job that ends soon after a recording of it has a sample."""

from pathlib import Path

from gpuprobe.testing import allocate
from program_tools import wait_until

block = allocate("1GiB")
print(flush=True)
recording = Path("job.jsonl")
wait_until(lambda: recording.exists() and b'"sample"' in recording.read_bytes(), seconds=120)
