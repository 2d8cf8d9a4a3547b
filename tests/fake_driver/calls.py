"""The NVML and CUDA functions that gpuprobe uses. Arguments are machine words, and None means success."""

import ctypes
import os
import struct
import sys
import threading
import time
import traceback
from uuid import UUID

from fake_driver import HOST_PID_OFFSET
from fake_driver.board import board, is_neighbour, quirk
from gpuprobe import OutOfMemory

UNINITIALIZED, NOT_SUPPORTED, NO_PERMISSION, NOT_FOUND, TOO_SMALL = 1, 3, 4, 6, 7
NO_FUNCTION, LOST, UNKNOWN = 13, 15, 999
RESERVED = 480 * 2**20
MIG_CARD = 1000
"""The handle of a MIG card. That of any other card, or of a slice, is its position in `parts` plus 1."""
_text = ctypes.create_string_buffer(b"fake failure")
_no_memory = ctypes.create_string_buffer(b"out of memory")
_thread = threading.local()


def _handle(name, *words):
    name = name.decode()
    try:
        if name.startswith("nvmlDevice"):
            while quirk("hanging"):
                time.sleep(0.05)
            if seconds := quirk("slow"):
                time.sleep(seconds)
            if quirk("dying") or not board().nvml_started:
                return LOST if board().nvml_started else UNINITIALIZED
        elif name.startswith("cu") and name not in ("cuInit", "cuGetErrorString") and board().cuda is None:
            return 3
        function = globals()[name]
        return function(*words[: function.__code__.co_argcount]) or 0
    except OutOfMemory:
        return 2
    except Exception:
        traceback.print_exc(file=sys.stderr)
        return UNKNOWN


_handler = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_char_p, *[ctypes.c_size_t] * 4)(_handle)


def connect(address):
    put(address, "P", ctypes.cast(_handler, ctypes.c_void_p).value)


def put(address, layout, *values):
    data = struct.pack(layout, *values)
    ctypes.memmove(address, data, len(data))


def put_text(address, text):
    put(address, f"{len(text) + 1}s", text)


def integer(word):
    return word & 0xFFFFFFFF


def part(handle):
    return board().parts[handle - 1]


def ask(question, handle):
    return getattr(board().monitor, question)(board().simulated[part(handle).uuid].uuid)


def listed(pid):
    return not (quirk("hidden_neighbours") and is_neighbour(pid))


def shown(pid):
    offset = int(quirk("host_pids") or 0)
    return pid + (HOST_PID_OFFSET if offset == 1 else offset)


def put_rows(count_at, rows_at, layout, rows):
    room = ctypes.c_uint.from_address(count_at).value
    put(count_at, "I", len(rows))
    if rows and (not rows_at or room < len(rows)):
        return TOO_SMALL
    for number, row in enumerate(rows):
        put(rows_at + number * struct.calcsize(layout), layout, *row)
    return 0


def nvmlInitWithFlags():
    board().nvml_started = not quirk("init_error")
    return int(quirk("init_error") or 0)


def nvmlShutdown():
    return 0


def nvmlErrorString():
    return ctypes.addressof(_text)


def nvmlSystemGetDriverVersion(text):
    put_text(text, b"580.0.fake")


def nvmlDeviceGetCount_v2(count):
    put(count, "I", len(board().sizes))


def nvmlDeviceGetHandleByIndex_v2(index, handle):
    position, found = next(pair for pair in enumerate(board().parts) if pair[1].index == integer(index))
    put(handle, "P", MIG_CARD if found.parent else position + 1)
    return LOST if found.error else 0


def nvmlDeviceGetMigMode(handle, current, pending):
    put(current, "I", handle == MIG_CARD)
    put(pending, "I", handle == MIG_CARD)


def nvmlDeviceGetMaxMigDeviceCount(handle, count):
    put(count, "I", 7)


def nvmlDeviceGetMigDeviceHandleByIndex(parent, number, handle):
    found = [at for at, each in enumerate(board().parts) if each.instance == f"{integer(number)}/0"]
    return put(handle, "P", found[0] + 1) if found else NOT_FOUND


def nvmlDeviceGetGpuInstanceId(handle, number):
    put(number, "I", int(part(handle).instance[0]))


def nvmlDeviceGetComputeInstanceId(handle, number):
    put(number, "I", 0)


def nvmlDeviceGetUUID(handle, text):
    put_text(text, (board().mig_uuid if handle == MIG_CARD else part(handle).uuid).encode())


def nvmlDeviceGetName(handle, text):
    put_text(text, b"\xf8\x95\xa0" if quirk("bad_name") else part(handle).name.encode())


def nvmlDeviceGetMemoryInfo(handle, info):
    if handle == MIG_CARD or quirk("no_device_memory"):
        return NO_PERMISSION if handle == MIG_CARD else NOT_SUPPORTED
    used, free = ask("memory", handle)
    return put(info, "QQQ", used + free + RESERVED, free, used + RESERVED)


def nvmlDeviceGetMemoryInfo_v2(handle, info):
    used, free = ask("memory", handle)
    return put(info + 8, "QQQQ", used + free + RESERVED, RESERVED, free, used)


def nvmlDeviceGetComputeRunningProcesses_v2(handle, count, entries):
    if quirk("failing_list"):
        return UNKNOWN
    sized = not quirk("no_process_memory")
    rows = [
        (shown(pid), size if sized else 2**64 - 1) for pid, size, _ in ask("processes", handle) if listed(pid)
    ]
    if quirk("scrambled_rows"):
        rows[1:] = [(0xFFFFFFFF, pid << 32) for pid, _ in rows[1:]]
    return put_rows(count, entries, "IQII", [(*row, 0xFFFFFFFF, 0xFFFFFFFF) for row in rows])


def nvmlDeviceGetComputeRunningProcesses_v3(handle, count, entries):
    return NO_FUNCTION if quirk("no_v3") else nvmlDeviceGetComputeRunningProcesses_v2(handle, count, entries)


def nvmlDeviceGetUtilizationRates(handle, rates):
    if quirk("failing_load"):
        return 999
    return NOT_SUPPORTED if part(handle).parent else put(rates, "II", ask("load", handle), 0)


def nvmlDeviceGetProcessUtilization(handle, samples, count):
    """The whole tick goes to the busiest process or, if that one is hidden, to one that is listed."""
    if part(handle).parent:
        return NOT_SUPPORTED
    loads = ask("process_loads", handle)
    candidates = sorted(loads, key=loads.get, reverse=True) + [row.pid for row in ask("processes", handle)]
    pid = next(filter(listed, candidates), None)
    if not loads or pid is None:
        return NOT_FOUND
    return put_rows(
        count, samples, "IQIIII", [(shown(pid), int(time.time() * 1e6), ask("load", handle), 0, 0, 0)]
    )


def nvmlDeviceGetPowerUsage(handle, milliwatts):
    return NOT_SUPPORTED if quirk("no_power") else put(milliwatts, "I", int(1000 * ask("power", handle)))


def nvmlDeviceGetComputeMode(handle, mode):
    put(mode, "I", 3 if quirk("exclusive") else 0)


def current():
    return _thread.contexts[-1]


def cuInit():
    board().start_cuda()
    return 0 if board().visible else 100


def cuGetErrorString(code, text):
    put(text, "P", ctypes.addressof(_no_memory if integer(code) == 2 else _text))


def cuDeviceGetCount(count):
    put(count, "i", len(board().visible))


def cuDeviceGetUuid(raw, ordinal):
    card = board().visible[integer(ordinal)]
    put(raw, "16s", UUID((card.parent or card.uuid)[4:]).bytes)


def cuDeviceGetUuid_v2(raw, ordinal):
    put(raw, "16s", UUID(board().visible[integer(ordinal)].uuid[4:]).bytes)


def cuDeviceGetAttribute(value):
    put(value, "i", bool(quirk("no_device_memory")))


def cuDevicePrimaryCtxGetState(ordinal, flags, active):
    put(active, "i", integer(ordinal) in board().cuda.contexts())


def cuDevicePrimaryCtxRetain(context, ordinal):
    handle = board().parts.index(board().visible[integer(ordinal)]) + 1
    if quirk("exclusive") and any(row.pid != os.getpid() for row in ask("processes", handle)):
        return 46
    board().cuda.retain(integer(ordinal))
    return put(context, "P", integer(ordinal) + 1)


def cuDevicePrimaryCtxRelease_v2(ordinal):
    board().cuda.release(integer(ordinal))


def cuCtxPushCurrent_v2(context):
    vars(_thread).setdefault("contexts", []).append(context - 1)


def cuCtxPopCurrent_v2(context):
    put(context, "P", _thread.contexts.pop() + 1)


def cuMemGetInfo_v2(free, total):
    put(free, "Q", board().cuda.free_memory(current()))
    put(total, "Q", board().visible[current()].total)


def cuMemAlloc_v2(pointer, size):
    put(pointer, "Q", board().cuda.allocate(current(), size))


def cuMemFree_v2(pointer):
    board().cuda.free(current(), pointer)


def cuMemsetD8_v2(pointer, value, size):
    board().cuda.work(current(), pointer, size, 0.002)


def cuCtxSynchronize():
    return 0
