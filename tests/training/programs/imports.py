"""Imports all of gpuprobe.training."""

import importlib
import pkgutil
import sys


def loaded_modules():
    package = importlib.import_module("gpuprobe.training")
    for module in pkgutil.iter_modules(package.__path__, "gpuprobe.training."):
        importlib.import_module(module.name)
    return list(sys.modules)
