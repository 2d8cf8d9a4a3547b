import gpuprobe

gpuprobe.select(wait="10m")  # lease an idle card, and queue if there is none
with gpuprobe.measure() as usage:
    weights = gpuprobe.testing.allocate("2GiB")  # or torch, CuPy, JAX, a child process
print(gpuprobe.format_size(usage.added))  # 2.00 GiB
