"""Views of recordings: a terminal summary, a page, a notebook's display, TensorBoard, and data files."""

from gpuprobe.reports.extras import require_html, require_tensorboard
from gpuprobe.reports.fields import figures_json
from gpuprobe.reports.files import check_writable, write_atomically
from gpuprobe.reports.notebook import notebook_html
from gpuprobe.reports.page import write_html
from gpuprobe.reports.tensorboard import write_tensorboard
from gpuprobe.reports.terminal import print_summary

__all__ = [
    "check_writable",
    "figures_json",
    "notebook_html",
    "print_summary",
    "require_html",
    "require_tensorboard",
    "write_atomically",
    "write_html",
    "write_tensorboard",
]
