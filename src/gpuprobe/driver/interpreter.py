"""Runs a function of gpuprobe in a clean Python process."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from gpuprobe.errors import DriverError


def helper_command(module: str, function: str) -> list[str]:
    """A command that runs none of the user's code: no `__main__`, `sitecustomize` or `.pth` file.

    Our search path goes after the standard library, so a script named `select.py` shadows nothing.
    """
    if not sys.executable or getattr(sys, "frozen", False):  # it would start the application again
        raise DriverError("gpuprobe needs a Python interpreter for its helper; run the program with python")
    paths = [str(Path(__file__).parents[2]), *(path for path in sys.path if os.path.isabs(path))]
    code = (
        "import sys; sys.path[:] = [*filter(None, sys.path), *sys.argv[1:]]; "
        f"from {module} import {function}; {function}()"
    )
    return [sys.executable, "-S", "-c", code, *map(str, paths)]


def helper_environment(environ: Mapping[str, str]) -> dict[str, str]:
    """`environ` without the variables that would change how a helper's Python starts."""
    return {name: value for name, value in environ.items() if name not in ("PYTHONPATH", "PYTHONINSPECT")}
