"""The GPUs that tests can use. A driver that fails or hangs gives none, and raises nothing."""

import functools
from collections.abc import Collection, Hashable
from typing import NamedTuple, cast

import pytest

import gpuprobe
from gpuprobe import driver

DRIVER_WAIT = 3.0


class _Inventory(NamedTuple):
    """The machine's GPUs, or why they are unknown."""

    gpus: list[driver.GPU]
    error: str | None = None


@functools.cache
def _ask_once(cuda: Hashable) -> _Inventory:
    """Each driver is asked once, so a hung one costs one wait."""
    try:
        return _Inventory(driver.gpus(timeout=DRIVER_WAIT))
    except gpuprobe.DriverError as error:
        return _Inventory([], str(error))


def _inventory() -> _Inventory:
    return _ask_once(cast(Hashable, driver.cuda()))


def visible() -> list[driver.GPU]:
    """The GPUs that CUDA shows this process, by ordinal; none if NVML does not work."""
    inventory = _inventory()
    if inventory.error is not None:
        return []
    try:
        return driver.visible(inventory.gpus)
    except gpuprobe.DriverError:
        return []


def model(uuid: str) -> str | None:
    """A GPU's model, such as `NVIDIA H100 80GB HBM3`."""
    return next((gpu.name for gpu in _inventory().gpus if gpu.uuid == uuid), None)


def snapshot(uuids: Collection[str]) -> dict[str, gpuprobe.Device]:
    """By UUID, what is on each of these GPUs now."""
    if not uuids:
        return {}
    try:
        return {device.uuid: device for device in gpuprobe.devices(only=uuids, timeout=DRIVER_WAIT)}
    except gpuprobe.DriverError:
        return {}


def _usable_count() -> int:
    if _inventory().error is None:
        return len(visible())
    try:
        return len(driver.cuda().uuids())  # CUDA may work where NVML does not
    except gpuprobe.DriverError:
        return 0


def skip_without(count: int) -> None:
    """Skip the running test unless it can use `count` GPUs."""
    found, error = _usable_count(), _inventory().error
    if found < count:
        needed = "a GPU" if count == 1 else f"{count} GPUs"
        cause = error if error and not found else f"{found} visible"
        pytest.skip(f"needs {needed} ({cause})")
