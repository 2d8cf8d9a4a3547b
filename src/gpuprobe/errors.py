"""The errors that gpuprobe raises. Each message says what to do next."""


class GPUProbeError(Exception):
    """The base of every gpuprobe error."""


class InvalidValue(GPUProbeError, ValueError):
    """A size, duration, GPU or option that cannot be understood."""


class DriverError(GPUProbeError):
    """The NVIDIA driver is missing, failed or did not answer."""


class OutOfMemory(GPUProbeError, MemoryError):
    """The GPU has too little free memory for an allocation."""


class NoFreeGPU(GPUProbeError):
    """No GPU could serve a request in the time allowed."""


class RecordingError(GPUProbeError):
    """A recording cannot be written or read."""
