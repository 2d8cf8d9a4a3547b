"""The real monitor. This is the only module that imports pynvml."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pynvml

from gpuprobe.driver.base import GPU, ComputeMode, Memory, ProcessRow
from gpuprobe.driver.nvidia import context_file
from gpuprobe.driver.nvidia.facts import TICK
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
_TRY_AN_OLDER_LIST = {pynvml.NVML_ERROR_FUNCTION_NOT_FOUND, pynvml.NVML_ERROR_INSUFFICIENT_SIZE}
_MORE_THAN_ANY_GPU = 2**50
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
    """A reading that a GPU can do without. WSL answers some with an unknown error while the rest works."""
    try:
        return call(*args)
    except pynvml.NVMLError as error:
        _raise_if_lost(error)
        return None


def _name(handle: object) -> str:
    try:
        return str(_extra(pynvml.nvmlDeviceGetName, handle) or "NVIDIA GPU")
    except UnicodeDecodeError:  # some WSL drivers return junk
        return "NVIDIA GPU"


def _raise_if_lost(error: Any) -> None:
    if error.value == pynvml.NVML_ERROR_GPU_IS_LOST:
        raise _failure(error) from None


def _call_until_it_fits(call: Callable[[object], Any], handle: object) -> Any:
    """A burst of new processes can outgrow the buffer between NVML's counting and its listing."""
    for _ in range(_LIST_TRIES - 1):
        with suppress(pynvml.NVMLError_InsufficientSize):
            return call(handle)
    return call(handle)


def _listing(kind: str, handle: object) -> Any:
    """One process list, or None. The unsuffixed functions raise a foreign error on old drivers."""
    for version in ("v3", "v2"):
        call = getattr(pynvml, f"nvmlDeviceGet{kind}RunningProcesses_{version}", None)
        if call is None:
            continue
        try:
            return _call_until_it_fits(call, handle)
        except pynvml.NVMLError as error:
            _raise_if_lost(error)
            if error.value not in _TRY_AN_OLDER_LIST:
                return None
    return None


def _is_scrambled(entry: Any, total: int) -> bool:
    """Some R535 builds scramble every row after the first."""
    return not 0 < entry.pid <= _MAX_PID or (entry.usedGpuMemory or 0) > total


class NvmlMonitor:
    """`Monitor` on NVML, which is never shut down: other libraries in the process share its count."""

    def __init__(self) -> None:
        try:
            pynvml.nvmlInit()
        except pynvml.NVMLError as error:
            raise _failure(error) from None
        self._gpus: list[GPU] = []
        self._handles: dict[str, object] = {}
        self._totals: dict[str, int] = {}
        self._load_stamps: dict[str, int] = {}

    def version(self) -> str:
        """The driver's version."""
        return str(_optional(pynvml.nvmlSystemGetDriverVersion))

    def gpus(self) -> list[GPU]:
        """Every GPU in `nvidia-smi` order, with MIG slices in place of their GPU."""
        if not self._gpus:
            count = _optional(pynvml.nvmlDeviceGetCount) or 0
            self._gpus = [gpu for index in range(count) for gpu in self._gpus_at(index)]
        return self._gpus

    def _gpus_at(self, index: int) -> list[GPU]:
        try:
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            mig = _extra(pynvml.nvmlDeviceGetMigMode, handle)
            if not mig or mig[0] != pynvml.NVML_DEVICE_MIG_ENABLE:
                return [self._describe(index, handle)]
            return self._slices(index, handle) or [
                GPU(index, "", _name(handle), None, error="MIG is on, but the GPU has no slices")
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
                    self._describe(index, handle, pynvml.nvmlDeviceGetUUID(parent), "{}/{}".format(*ids))
                )
        return slices

    def _describe(
        self, index: int, handle: object, parent: str | None = None, instance: str | None = None
    ) -> GPU:
        uuid = pynvml.nvmlDeviceGetUUID(handle)
        self._handles[uuid] = handle
        if info := _optional(pynvml.nvmlDeviceGetMemoryInfo, handle):
            self._totals[uuid] = info.total
        return GPU(index, uuid, _name(handle), self._totals.get(uuid), parent=parent, instance=instance)

    def memory(self, uuid: str) -> Memory | None:
        """The whole GPU's memory."""
        if uuid not in self._totals:
            return None
        handle = self._handles[uuid]
        if info := _optional(pynvml.nvmlDeviceGetMemoryInfo, handle, pynvml.nvmlMemory_v2):
            # Drivers differ on whether `used` includes `reserved`; they agree on `free`.
            free = info.free
            return Memory(max(0, info.total - info.reserved - free), free)
        info = _optional(pynvml.nvmlDeviceGetMemoryInfo, handle)
        return Memory(info.used, info.free) if info else None

    def processes(self, uuid: str) -> list[ProcessRow] | None:
        """The processes on a GPU."""
        handle = self._handles[uuid]
        compute = _listing("Compute", handle)
        if compute is None:
            return None
        total = self._totals.get(uuid, _MORE_THAN_ANY_GPU)
        rows: dict[int, ProcessRow] = {}
        for entries, computes in (
            (_listing("Graphics", handle), False),
            (_listing("MPSCompute", handle), True),
            (compute, True),
        ):
            for entry in entries or ():  # each list has a process's whole use, so merge and never add
                if _is_scrambled(entry, total):
                    return None
                rows[entry.pid] = ProcessRow(entry.pid, entry.usedGpuMemory, computes)
        return list(rows.values())

    def load(self, uuid: str) -> int | None:
        """The whole GPU's load, in percent."""
        rates = _extra(pynvml.nvmlDeviceGetUtilizationRates, self._handles[uuid])
        return int(rates.gpu) if rates and rates.gpu <= 100 else None

    def process_loads(self, uuid: str) -> dict[int, int] | None:
        """Load in percent, by PID."""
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
        """The GPU's power draw, in watts."""
        milliwatts = _extra(pynvml.nvmlDeviceGetPowerUsage, self._handles[uuid])
        return None if milliwatts is None else milliwatts / 1000

    def compute_mode(self, uuid: str) -> ComputeMode:
        """How many processes the GPU admits."""
        return _MODES.get(_extra(pynvml.nvmlDeviceGetComputeMode, self._handles[uuid]), "shared")

    def context_size(self, gpu: GPU) -> int | None:
        """The size of a bare context, if a probe has found it out on this machine."""
        return context_file.read(context_file.path_for(gpu, self.version()))
