"""Lightning comes as two packages with unrelated classes. One callback serves whichever are installed."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING


def _installed() -> list[ModuleType]:
    packages, errors = [], []
    for name in ("lightning.pytorch", "pytorch_lightning"):
        try:
            packages.append(import_module(name))
        except ImportError as error:
            errors.append(error)
    if not packages:
        raise ImportError(
            f"GPUProbeCallback needs Lightning ({'; '.join(map(str, errors))}); "
            "install it with: pip install 'gpuprobe[lightning]'"
        ) from errors[-1]
    return packages


_PACKAGES = _installed()

if TYPE_CHECKING:
    from pytorch_lightning import Callback as EitherCallback
else:

    class EitherCallback(*(package.Callback for package in _PACKAGES)):
        """A Trainer accepts only callbacks of its own package's class."""


def is_tensorboard(logger: object) -> bool:
    """Whether this is either package's `TensorBoardLogger`."""
    return any(isinstance(logger, package.loggers.TensorBoardLogger) for package in _PACKAGES)


__all__ = ["EitherCallback", "is_tensorboard"]
