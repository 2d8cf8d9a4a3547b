"""The real CUDA driver, through ctypes: the `cuda-bindings` package is tied to one CUDA version."""

import ctypes
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from uuid import UUID

from gpuprobe.driver.nvidia.facts import CUDA_LIBRARY
from gpuprobe.errors import DriverError, OutOfMemory
from gpuprobe.units import format_size

_OUT_OF_MEMORY, _NOT_INITIALIZED, _NO_DEVICE, _INVALID_DEVICE = 2, 3, 100, 101
_INTEGRATED = 18
_MAX_BATCH = 4096


class LibCuda:
    """`Cuda` on libcuda. Calls leave the thread's current context as they found it."""

    def __init__(self) -> None:
        self._library: ctypes.CDLL | None = None
        self._uuids: list[str] | None = None
        self._contexts: dict[int, c_void_p] = {}
        self._batch = 1

    def _load(self, mode: int = ctypes.DEFAULT_MODE) -> ctypes.CDLL:
        if self._library is None:
            try:
                self._library = ctypes.CDLL(CUDA_LIBRARY, mode)
            except OSError:
                raise DriverError(
                    f"{CUDA_LIBRARY} was not found; "
                    "install the NVIDIA driver, or start the container with --gpus"
                ) from None
        return self._library

    def _call(self, name: str, *args: object) -> None:
        function = getattr(self._load(), name, None)
        if function is None:
            raise DriverError(f"this CUDA driver has no {name}; upgrade to release 470 or later")
        self._check(name, function(*args))

    def _check(self, name: str, code: int) -> None:
        if not code:
            return
        text = c_char_p()
        self._load().cuGetErrorString(code, byref(text))
        message = (
            f"CUDA says: {(text.value or b'failure').decode(errors='replace')} (error {code} from {name})"
        )
        kind = OutOfMemory if code == _OUT_OF_MEMORY else DriverError
        raise kind(f"{message}; `gpuprobe status` shows who is on the GPU")

    def started(self) -> bool:
        """Whether CUDA has been initialised in this process."""
        if self._uuids is not None:
            return True
        if not hasattr(os, "RTLD_NOLOAD"):
            return False
        try:
            library = self._load(os.RTLD_NOLOAD)
        except DriverError:
            return False
        return bool(library.cuDeviceGetCount(byref(c_int())) != _NOT_INITIALIZED)

    def contexts(self) -> dict[int, str]:
        """UUIDs by ordinal, of the GPUs on which this process has a context."""
        if not self.started():
            return {}
        state, flags, active = self._load().cuDevicePrimaryCtxGetState, byref(c_uint()), c_int()
        return {
            ordinal: uuid
            for ordinal, uuid in enumerate(self.uuids())
            if not state(ordinal, flags, byref(active)) and active.value
        }

    def uuids(self) -> list[str]:
        """UUIDs by ordinal. Initialises CUDA."""
        if self._uuids is None:
            code, count = self._load().cuInit(0), c_int()
            if code not in (_NO_DEVICE, _INVALID_DEVICE):
                self._check("cuInit", code)
                self._call("cuDeviceGetCount", byref(count))
            self._uuids = [self._uuid(ordinal) for ordinal in range(count.value)]
        return self._uuids

    def _uuid(self, ordinal: int) -> str:
        """The older call gives a MIG slice the UUID of its GPU, which is how a slice is told."""
        gpu, own = ctypes.create_string_buffer(16), ctypes.create_string_buffer(16)
        self._call("cuDeviceGetUuid", gpu, ordinal)
        self._call("cuDeviceGetUuid_v2", own, ordinal)
        prefix = "GPU" if own.raw == gpu.raw else "MIG"
        return f"{prefix}-{UUID(bytes=own.raw)}"

    def integrated(self, ordinal: int) -> bool:
        """Whether the GPU shares the host's memory."""
        self.uuids()
        value = c_int()
        self._call("cuDeviceGetAttribute", byref(value), _INTEGRATED, ordinal)
        return bool(value.value)

    def retain(self, ordinal: int) -> None:
        """Start or join the primary context."""
        self.uuids()
        context = c_void_p()
        self._call("cuDevicePrimaryCtxRetain", byref(context), ordinal)
        self._contexts[ordinal] = context

    def release(self, ordinal: int) -> None:
        """Undo one `retain`."""
        self._call("cuDevicePrimaryCtxRelease_v2", ordinal)

    @contextmanager
    def _current(self, ordinal: int) -> Iterator[None]:
        self._call("cuCtxPushCurrent_v2", self._contexts[ordinal])
        try:
            yield
        finally:
            self._call("cuCtxPopCurrent_v2", byref(c_void_p()))

    def free_memory(self, ordinal: int) -> int:
        """The bytes that are free on the GPU."""
        free = c_size_t()
        with self._current(ordinal):
            self._call("cuMemGetInfo_v2", byref(free), byref(c_size_t()))
        return free.value

    def allocate(self, ordinal: int, size: int) -> int:
        """A pointer to a new block, or OutOfMemory."""
        pointer = c_uint64()
        try:
            with self._current(ordinal):
                self._call("cuMemAlloc_v2", byref(pointer), c_size_t(min(size, 2**63)))
        except OutOfMemory as error:
            raise OutOfMemory(f"cannot allocate {format_size(size)}: {error}") from None
        return pointer.value

    def free(self, ordinal: int, pointer: int) -> None:
        """Give back a block from `allocate`."""
        with self._current(ordinal):
            self._call("cuMemFree_v2", c_uint64(pointer))

    def work(self, ordinal: int, pointer: int, size: int, seconds: float) -> None:
        """Keep the GPU busy for about `seconds`."""
        # The GPU idles at each synchronisation, so batches are sized to last about `seconds`.
        end = time.monotonic() + seconds
        with self._current(ordinal):
            while (start := time.monotonic()) < end - seconds / 4:
                for _ in range(self._batch):
                    self._call("cuMemsetD8_v2", c_uint64(pointer), 0, c_size_t(size))
                self._call("cuCtxSynchronize")
                fitting = self._batch * seconds / (time.monotonic() - start)
                self._batch = max(1, min(int(fitting), 4 * self._batch, _MAX_BATCH))
