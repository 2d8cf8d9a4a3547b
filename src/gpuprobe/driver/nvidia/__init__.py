"""NVIDIA's driver: NVML, libcuda, CUDA_VISIBLE_DEVICES, and the size of a context.

It imports none of its modules, so that pynvml and ctypes load only when they are used.
"""
