"""The tools that the measuring benchmarks compare with. Neither can see a simulated GPU."""

from importlib.util import find_spec
from types import ModuleType

from gpuprobe import driver

NVITOP = "nvitop's collector"


def has_nvitop() -> bool:
    return not driver.simulated() and find_spec("nvitop") is not None


def real_torch() -> ModuleType | None:
    """torch, if it has a GPU."""
    if driver.simulated() or not find_spec("torch"):
        return None
    import torch

    return torch if torch.cuda.is_available() else None
