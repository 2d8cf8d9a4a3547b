"""A Python that has none of the `lightning` extra."""

import importlib
import sys


def import_error():
    sys.modules.update(lightning=None, pytorch_lightning=None, torch=None, fsspec=None)
    try:
        importlib.import_module("gpuprobe_lightning")
    except ImportError as error:
        return str(error)
    return "no error"
