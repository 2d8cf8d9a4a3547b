import gpuprobe
from gpuprobe.testing import allocate

with gpuprobe.measure() as usage:
    weights = allocate("1GiB")
    print(gpuprobe.format_size(usage.added))  # the figures so far

assert usage.kept == gpuprobe.parse_size("1GiB")
