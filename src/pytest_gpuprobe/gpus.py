"""The cards that tests can use."""

import functools
from collections.abc import Hashable
from contextlib import suppress
from typing import cast

import pytest

import gpuprobe
from gpuprobe import driver

DRIVER_WAIT = 3.0


@functools.cache
def _machine(cuda: Hashable) -> list[driver.GPU] | str:
    """The cards, or why they are unknown. Each driver is asked once, so a hung one costs one wait."""
    try:
        return driver.cards(timeout=DRIVER_WAIT)
    except gpuprobe.DriverError as error:
        return str(error)


def _cards() -> list[driver.GPU] | str:
    return _machine(cast(Hashable, driver.cuda()))


def visible() -> list[driver.GPU]:
    """By CUDA ordinal; none if NVML does not work."""
    cards = _cards()
    with suppress(gpuprobe.DriverError):
        if not isinstance(cards, str):
            return driver.visible(cards)
    return []


def model(uuid: str) -> str | None:
    cards = _cards()
    return None if isinstance(cards, str) else next((card.name for card in cards if card.uuid == uuid), None)


def skip_without(count: int) -> None:
    cards, found = _cards(), len(visible())
    if isinstance(cards, str):
        with suppress(gpuprobe.DriverError):  # CUDA may work where NVML does not
            found = len(driver.cuda().uuids())
    if found < count:
        cause = cards if isinstance(cards, str) and not found else f"{found} visible"
        pytest.skip(f"needs {'a GPU' if count == 1 else f'{count} GPUs'} ({cause})")
