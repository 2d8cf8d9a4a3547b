"""Simulated GPUs that imitate NVIDIA's, chosen by GPUPROBE_SIMULATE.

One user's processes share a machine when they have the same GPUs and the same GPUPROBE_LEASE_DIR.
"""

from gpuprobe.driver.simulator.cuda import SimulatedCuda
from gpuprobe.driver.simulator.monitor import CONTEXT, SimulatedMonitor, parse_gpus

__all__ = ["CONTEXT", "SimulatedCuda", "SimulatedMonitor", "parse_gpus"]
