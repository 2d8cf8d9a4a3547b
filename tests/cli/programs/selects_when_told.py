"""Selects a GPU at the first line of input, and ends at the second."""

import gpuprobe

print("ready", flush=True)
input()
print(gpuprobe.select(), flush=True)
input()
