"""A Lightning callback that logs GPU memory and load by stage and rank."""

from gpuprobe_lightning.callback import GPUProbeCallback

__all__ = ["GPUProbeCallback"]
