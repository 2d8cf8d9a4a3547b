"""The real monitor. This is the only module that imports pynvml."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pynvml

from gpuprobe.driver.base import GPU, TICK, ComputeMode, Memory, Row
from gpuprobe.errors import DriverError

_NOT_OFFERED = {
    pynvml.NVML_ERROR_NOT_SUPPORTED,
    pynvml.NVML_ERROR_NO_PERMISSION,
    pynvml.NVML_ERROR_FUNCTION_NOT_FOUND,
}
_REMEDIES = {
    pynvml.NVML_ERROR_LIBRARY_NOT_FOUND: "install the NVIDIA driver, or start the container with --gpus",
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: "load the NVIDIA kernel module",
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "reboot to finish the driver's upgrade",
}
_MODES: dict[int, ComputeMode] = {
    pynvml.NVML_COMPUTEMODE_PROHIBITED: "prohibited",
    pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS: "exclusive",
}
_MAX_PID = 2**31 - 1
_LIST_TRIES = 3


def _failure(error: Any) -> DriverError:
    remedy = _REMEDIES.get(error.value, "check that nvidia-smi works")
    return DriverError(f"the NVIDIA driver says: {error} (NVML error {error.value}); {remedy}")


def _optional(call: Callable[..., Any], *args: object) -> Any:
    try:
        return call(*args)
    except pynvml.NVMLError as error:
        if error.value in _NOT_OFFERED:
            return None
        raise _failure(error) from None


def _extra(call: Callable[..., Any], *args: object) -> Any:
    """A reading that a card can do without. WSL answers some with an unknown error while the rest works."""
    try:
        return call(*args)
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_GPU_IS_LOST:
            raise _failure(error) from None
        return None


def _name(handle: object) -> str:
    try:
        return str(_extra(pynvml.nvmlDeviceGetName, handle) or "NVIDIA GPU")
    except UnicodeDecodeError:  # some WSL drivers return junk
        return "NVIDIA GPU"


def _listing(kind: str, handle: object) -> Any:
    """One process list, or None. The unsuffixed functions raise a foreign error on old drivers."""
    for version in ("v3", "v2"):
        call = getattr(pynvml, f"nvmlDeviceGet{kind}RunningProcesses_{version}", None)
        if call is None:
            continue
        for _ in range(_LIST_TRIES):
            try:
                return call(handle)
            except pynvml.NVMLError as error:
                if error.value == pynvml.NVML_ERROR_GPU_IS_LOST:
                    raise _failure(error) from None
                if error.value == pynvml.NVML_ERROR_FUNCTION_NOT_FOUND:
                    break
                if error.value != pynvml.NVML_ERROR_INSUFFICIENT_SIZE:  # else a burst of new processes
                    return None
    return None


class NvmlMonitor:
    """NVML is never shut down: its count is shared with other libraries in the process."""

    def __init__(self) -> None:
        try:
            pynvml.nvmlInit()
        except pynvml.NVMLError as error:
            raise _failure(error) from None
        self._cards: list[GPU] = []
        self._handles: dict[str, object] = {}
        self._totals: dict[str, int] = {}
        self._load_stamps: dict[str, int] = {}

    def version(self) -> str:
        return str(_optional(pynvml.nvmlSystemGetDriverVersion))

    def cards(self) -> list[GPU]:
        if not self._cards:
            count = _optional(pynvml.nvmlDeviceGetCount) or 0
            self._cards = [card for index in range(count) for card in self._cards_at(index)]
        return self._cards

    def _cards_at(self, index: int) -> list[GPU]:
        try:
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            mig = _extra(pynvml.nvmlDeviceGetMigMode, handle)
            if not mig or mig[0] != pynvml.NVML_DEVICE_MIG_ENABLE:
                return [self._card(index, handle)]
            return self._slices(index, handle) or [
                GPU(index, "", _name(handle), None, error="MIG is on, but the card has no slices")
            ]
        except pynvml.NVMLError as error:
            return [GPU(index, "", "NVIDIA GPU", None, error=str(_failure(error)))]
        except DriverError as error:
            return [GPU(index, "", "NVIDIA GPU", None, error=str(error))]

    def _slices(self, index: int, parent: object) -> list[GPU]:
        slices = []
        for number in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(parent)):
            with suppress(pynvml.NVMLError_NotFound):
                handle = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(parent, number)
                ids = pynvml.nvmlDeviceGetGpuInstanceId(handle), pynvml.nvmlDeviceGetComputeInstanceId(handle)
                slices.append(
                    self._card(index, handle, pynvml.nvmlDeviceGetUUID(parent), "{}/{}".format(*ids))
                )
        return slices

    def _card(
        self, index: int, handle: object, parent: str | None = None, instance: str | None = None
    ) -> GPU:
        uuid = pynvml.nvmlDeviceGetUUID(handle)
        self._handles[uuid] = handle
        if info := _optional(pynvml.nvmlDeviceGetMemoryInfo, handle):
            self._totals[uuid] = info.total
        return GPU(index, uuid, _name(handle), self._totals.get(uuid), parent=parent, instance=instance)

    def memory(self, uuid: str) -> Memory | None:
        if uuid not in self._totals:
            return None
        handle = self._handles[uuid]
        if info := _optional(pynvml.nvmlDeviceGetMemoryInfo, handle, pynvml.nvmlMemory_v2):
            # Drivers differ on whether `used` includes `reserved`; they agree on `free`.
            free = info.free
            return Memory(max(0, info.total - info.reserved - free), free)
        info = _optional(pynvml.nvmlDeviceGetMemoryInfo, handle)
        return Memory(info.used, info.free) if info else None

    def processes(self, uuid: str) -> list[Row] | None:
        handle = self._handles[uuid]
        compute = _listing("Compute", handle)
        if compute is None:
            return None
        rows: dict[int, Row] = {}
        for entries, computes in (
            (_listing("Graphics", handle), False),
            (_listing("MPSCompute", handle), True),
            (compute, True),
        ):
            for entry in entries or ():  # each list has a process's whole use, so merge and never add
                memory = entry.usedGpuMemory
                if not 0 < entry.pid <= _MAX_PID or (memory or 0) > self._totals.get(uuid, 2**50):
                    return None  # some R535 builds scramble every row after the first
                rows[entry.pid] = Row(entry.pid, memory, computes)
        return list(rows.values())

    def load(self, uuid: str) -> int | None:
        rates = _extra(pynvml.nvmlDeviceGetUtilizationRates, self._handles[uuid])
        return int(rates.gpu) if rates and rates.gpu <= 100 else None

    def process_loads(self, uuid: str) -> dict[int, int] | None:
        # The driver averages over the busy ticks since the stamp, so an old stamp overstates bursts.
        recent = int((time.time() - 1.5 * TICK) * 1e6)
        try:
            samples = pynvml.nvmlDeviceGetProcessUtilization(
                self._handles[uuid], max(recent, self._load_stamps.get(uuid, 0))
            )
        except pynvml.NVMLError as error:  # the bindings raise "success" for an empty answer
            return {} if error.value in (pynvml.NVML_ERROR_NOT_FOUND, pynvml.NVML_SUCCESS) else None
        samples = [sample for sample in samples if sample.pid and sample.smUtil <= 100]
        if samples:
            self._load_stamps[uuid] = max(sample.timeStamp for sample in samples)
        return {sample.pid: sample.smUtil for sample in samples}

    def power(self, uuid: str) -> float | None:
        milliwatts = _extra(pynvml.nvmlDeviceGetPowerUsage, self._handles[uuid])
        return None if milliwatts is None else milliwatts / 1000

    def compute_mode(self, uuid: str) -> ComputeMode:
        return _MODES.get(_extra(pynvml.nvmlDeviceGetComputeMode, self._handles[uuid]), "shared")
