"""A stand-in NVIDIA driver, on which unmodified pynvml, torch and CuPy run without a GPU. See README.md."""

import ctypes
import os
import runpy
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from stand_in_driver import build

HERE = Path(__file__).resolve().parent
WORKLOADS = HERE / "workloads"
"""The folder of `gpuwork`."""

# These repeat the sizes in c/, for tests that expect them.
MIB = 2**20
RESERVED = 480 * MIB
"""The part of a GPU's total that the driver keeps."""
CONTEXT = 518 * MIB
"""A new context, as its process is charged for it."""
UNLISTED = 141 * MIB // 16
"""What a GPU with any context uses beyond the sum of its processes."""
KERNELS = 92 * MIB
"""What a context grows by at the first kernel of torch."""
BLAS_KERNELS = 66 * MIB
"""What it grows by again at the first matrix product."""

MAX_GPUS = 16
HOST_PID_OFFSET = 5_000_000
STATE_VARIABLE = "STAND_IN_STATE"
NEIGHBOUR_VARIABLE = "STAND_IN_NEIGHBOUR"

# In the order of the enum in c/state.h. README.md says what each does.
QUIRKS = (
    "host_pids",
    "hidden_neighbours",
    "no_process_memory",
    "failing_list",
    "failing_load",
    "no_v3",
    "scrambled_rows",
    "no_device_memory",
    "no_power",
    "mig",
    "lost",
    "exclusive",
    "bad_name",
    "init_error",
    "slow",
    "dying",
    "hanging",
)
PER_GPU_QUIRKS = ("mig", "lost")
_TRUE_MEANS = {"host_pids": HOST_PID_OFFSET, "dying": 0, "hanging": 0}


def torch_cuda_version():
    """The CUDA version that the installed torch was built for, such as `13.0`, or None. Imports no torch."""
    torch = find_spec("torch")
    return torch and runpy.run_path(str(Path(torch.origin).with_name("version.py")))["cuda"]


def supports_torch():
    return (torch_cuda_version() or "").startswith("13.")


def supports_cupy():
    return any(metadata.distributions(name="cupy-cuda13x"))


def _control(state, function, *arguments):
    library = ctypes.PyDLL(str(Path(state).with_name("control.so").resolve()))  # the GIL keeps threads apart
    if error := getattr(library, function)(os.fsencode(state), *arguments):
        raise OSError(error, os.strerror(error), str(state))


def create(folder, totals, count_calls=False):
    """Make an idle machine in `folder`, with GPUs of these total sizes, and return its state file."""
    if len(totals) > MAX_GPUS:
        raise ValueError(f"there can be at most {MAX_GPUS} GPUs")
    state = Path(folder, "state")
    for file in (state, state.with_suffix(".live")):
        file.touch(exist_ok=False)
        file.chmod(0o666)
    state.with_name("control.so").symlink_to(build.built(build.CONTROL))
    sizes = (ctypes.c_uint64 * MAX_GPUS)(*totals)
    uuids = os.urandom(16 * 3 * MAX_GPUS)  # for every GPU and its two possible slices
    _control(state, "create_machine", len(totals), sizes, uuids, count_calls)
    return state


def environment(state, *, torch=False, cupy=False, no_v3=False):
    """The variables that put a new process on the machine, given those that this process has."""
    nvml = build.built(build.NVML_WITHOUT_V3 if no_v3 else build.NVML)
    in_front = {"LD_LIBRARY_PATH": [nvml.parent, build.built(build.CUDA).parent], "PYTHONPATH": [WORKLOADS]}
    variables = {STATE_VARIABLE: str(state)}
    if torch or cupy:  # preloaded, since torch finds its own copies by their paths
        in_front["LD_PRELOAD"] = [build.built(build.RUNTIME), build.built(build.MATH)]
        variables |= {"TORCH_CUDNN_V8_API_DISABLED": "1", "TORCH_CUDNN_SDPA_DEPRIORITIZED": "1"}
    if cupy:
        build.built(build.CUPY)
        in_front["PYTHONPATH"].append(HERE / "cupy_hook")
    for name, paths in in_front.items():
        entries = [*map(str, paths), *os.environ.get(name, "").split(os.pathsep)]
        variables[name] = os.pathsep.join(dict.fromkeys(filter(None, entries)))
    return variables


def _number(name, value):
    """A quirk's value as the libraries read it."""
    if name in PER_GPU_QUIRKS:
        indices = value if isinstance(value, list | tuple) else [value]
        return sum(1 << index for index in set(indices))
    return _TRUE_MEANS.get(name, 1) if value is True else value


def switch(**quirks):
    """Switch quirks of this process's machine on with a value, or off with False, also while others run."""
    for name, value in quirks.items():
        if name not in QUIRKS:
            raise ValueError(f"no quirk is named {name}; choose from {', '.join(QUIRKS)}")
        setting = QUIRKS.index(name), value is not False, ctypes.c_double(_number(name, value))
        _control(os.environ[STATE_VARIABLE], "switch_quirk", *setting)


def call_counts(state):
    """How often the processes of a machine with `count_calls` have called each NVML function."""
    counts, name, count = {}, ctypes.create_string_buffer(64), ctypes.c_uint64()
    while True:
        _control(state, "read_call_count", len(counts), name, ctypes.byref(count))
        if not name.value:
            return counts
        counts[name.value.decode()] = count.value
