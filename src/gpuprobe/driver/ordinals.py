"""Which cards this process may use, and which ordinal CUDA gives each."""

import os
import subprocess
from collections.abc import Mapping, Sequence

from gpuprobe.driver.base import GPU
from gpuprobe.driver.current import cuda, simulated
from gpuprobe.driver.interpreter import helper_command, helper_environment
from gpuprobe.driver.visibility import needs_cuda_order, resolve
from gpuprobe.errors import DriverError

_ORDER_TIMEOUT = 30
_orders: dict[tuple[str | None, ...], list[str]] = {}


def print_uuids() -> None:
    print(*cuda().uuids())


def _ask_cuda(environ: Mapping[str, str]) -> list[str]:
    """CUDA's own order. A subprocess asks, since starting CUDA here would fix our devices and break fork."""
    key = environ.get("CUDA_DEVICE_ORDER"), environ.get("CUDA_MPS_PIPE_DIRECTORY")
    if key not in _orders:
        env = helper_environment(environ)
        env.pop("CUDA_VISIBLE_DEVICES", None)
        try:
            _orders[key] = subprocess.check_output(
                helper_command(__name__, "print_uuids"),
                env=env,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=_ORDER_TIMEOUT,
                text=True,
            ).split()
        except (OSError, subprocess.SubprocessError):
            raise DriverError(
                "CUDA did not say in which order it counts these cards; set CUDA_DEVICE_ORDER=PCI_BUS_ID"
            ) from None
    return _orders[key]


def _with_uuids(uuids: Sequence[str], cards: Sequence[GPU]) -> list[GPU]:
    return [card for uuid in uuids for card in cards if card.uuid == uuid]


def visible(cards: Sequence[GPU], environ: Mapping[str, str] | None = None) -> list[GPU]:
    """The cards by CUDA ordinal, for this process or for a new one with `environ`. Never starts CUDA."""
    if environ is None:
        if cuda().started():  # CUDA read the environment once, and later changes mean nothing
            return _with_uuids(cuda().uuids(), cards)
        environ = os.environ
    ask = not simulated() and needs_cuda_order(cards, environ)
    order = _with_uuids(_ask_cuda(environ), cards) if ask else None
    return resolve(environ.get("CUDA_VISIBLE_DEVICES"), cards, order)


def allowed(cards: Sequence[GPU], environ: Mapping[str, str] | None = None) -> list[GPU]:
    """The visible cards; with no CUDA_VISIBLE_DEVICES, every working card and slice in `nvidia-smi` order."""
    if "CUDA_VISIBLE_DEVICES" in (os.environ if environ is None else environ):
        return visible(cards, environ)
    return [card for card in cards if not card.error]
