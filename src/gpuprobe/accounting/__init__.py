"""The memory sum, spans and their figures. Everything here is pure.

A running job and a reader of its recording feed the same edges through the same code.
"""

from gpuprobe.accounting import wording
from gpuprobe.accounting.combining import combine
from gpuprobe.accounting.figures import Figures, Parts, Usage
from gpuprobe.accounting.repeats import Repeats

__all__ = ["Figures", "Parts", "Repeats", "Usage", "combine", "wording"]
