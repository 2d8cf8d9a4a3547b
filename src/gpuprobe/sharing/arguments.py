"""Reads the numbers and names that users give to `select` and `hold`. Pure."""

import math
import numbers
import re
from collections.abc import Iterable, Sequence

from gpuprobe.driver import GPU
from gpuprobe.errors import InvalidValue
from gpuprobe.sharing.filters import ORDERS

GPUNames = int | str | Iterable[int | str]


def _as_float(value: object, unit: str) -> float:
    """NaN if it is no number."""
    if isinstance(value, str):
        match = re.fullmatch(rf"\s*(\d+\.?\d*|\.\d+)\s*(?:{unit})?\s*", value, re.IGNORECASE)
        return float(match[1]) if match else math.nan
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return float(value)
    return math.nan


def parse_number(value: float | str, what: str, unit: str = "", most: float = math.inf) -> float:
    """A number from 0 to `most`. As text it may end in its unit."""
    number = _as_float(value, unit)
    if math.isfinite(number) and 0 <= number <= most:
        return number
    bounds = "from 0 up" if math.isinf(most) else f"from 0 to {most:g}"
    if unit:
        bounds += f", in {unit}"
    raise InvalidValue(f"{what} cannot be {value!r}; give a number {bounds}")


def parse_count(value: int | str, what: str) -> int:
    """A number of GPUs."""
    if not re.fullmatch(r"\+?0*[1-9]\d{0,5}", str(value).strip(), re.ASCII):
        raise InvalidValue(f"{what} cannot be {value!r}; give a whole number of GPUs from 1 up")
    return int(value)


def parse_order(order: str) -> str:
    """One of ORDERS."""
    tidy = str(order).strip().lower()
    if tidy not in ORDERS:
        raise InvalidValue(f"{order!r} is not an order; choose from {', '.join(ORDERS)}")
    return tidy


def _split(names: GPUNames) -> list[str]:
    items = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    return [name for item in items for name in re.findall(r"[^\s,;\[\]\"']+", str(item))]


def _is_called(gpu: GPU, name: str) -> bool:
    if re.fullmatch(r"\d{1,9}", name):
        return gpu.index == int(name)
    return any(uuid.lower().startswith(name.lower()) for uuid in (gpu.uuid, gpu.parent or ""))


def _find_one(name: str, gpus: Sequence[GPU]) -> list[GPU]:
    matches = [gpu for gpu in gpus if _is_called(gpu, name)]
    if len({gpu.index for gpu in matches}) != 1:
        choice = f"an index from 0 to {gpus[-1].index} or a UUID" if gpus else "a machine that has one"
        raise InvalidValue(f"{name!r} does not name one GPU; use {choice}, as `gpuprobe status` shows")
    return matches


def find_gpus(names: GPUNames, gpus: Sequence[GPU]) -> list[list[GPU]]:
    """For each `nvidia-smi` index or UUID (or its start): that GPU, or all its slices if MIG is on."""
    return [_find_one(name, gpus) for name in _split(names)]
