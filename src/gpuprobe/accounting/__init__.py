"""The memory sum, spans and their figures. Everything here is pure."""

from gpuprobe.accounting import wording
from gpuprobe.accounting.figures import Figures, Parts, Usage, combine

__all__ = ["Figures", "Parts", "Usage", "combine", "wording"]
