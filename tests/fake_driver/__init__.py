"""`libnvidia-ml.so.1` and `libcuda.so.1` for a machine with no GPU, so that the real bindings can be tested.

The libraries are shims that call calls.py, which keeps its cards in gpuprobe's simulator. Each quirk is a
file, so a test or its script can `switch` one while processes run.
"""

import atexit
import functools
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
HOST_PID_OFFSET = 5_000_000

QUIRKS = {
    "host_pids": "PIDs are those of another namespace, as in an old container; a number is their offset",
    "hidden_neighbours": "`machine.neighbour`s are not listed, and their load goes to a listed process",
    "no_process_memory": "listed processes have no size, as under WSL",
    "failing_list": "process lists give an unknown error",
    "failing_load": "the card's load gives an unknown error, as under some WSL drivers",
    "no_v3": "only the `_v2` process lists exist",
    "scrambled_rows": "every row after the first is junk",
    "no_device_memory": "the card's memory is not supported",
    "no_power": "power is not supported",
    "mig": "the card with this index is two slices",
    "lost": "the card with this index has fallen off the bus",
    "exclusive": "a card takes one process",
    "bad_name": "the cards' names are not UTF-8",
    "init_error": "nvmlInit gives this code",
    "slow": "every NVML query takes this many seconds",
    "dying": "every NVML query says that the GPU is lost",
    "hanging": "every NVML query blocks until this is switched off",
}


def switch(**quirks):
    """Switch quirks on with a value, or off with False."""
    for name, value in quirks.items():
        assert name in QUIRKS, f"choose from {list(QUIRKS)}"
        path = Path(os.environ["FAKE_DRIVER_QUIRKS"], name)
        if value is False:
            path.unlink(missing_ok=True)
        else:
            path.with_suffix(".new").write_text(str(float(value)))
            path.with_suffix(".new").replace(path)


@functools.cache
def libraries():
    """The folder of the two libraries, or None if there is no C compiler."""
    if not shutil.which("cc"):
        return None
    folder = tempfile.mkdtemp(prefix="fake-driver-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for library, prefix in (("libnvidia-ml.so.1", "nvml"), ("libcuda.so.1", "cu")):
        names = re.findall(rf"^def ({prefix}[A-Z]\w*)", (HERE / "calls.py").read_text(), re.MULTILINE)
        source = (HERE / "shim.c").read_text() + "".join(f"FORWARD({name})\n" for name in names)
        options = ["-shared", "-fPIC", f'-DTESTS="{HERE.parent}"', f"-Wl,-soname,{library}"]
        command = ["cc", *options, "-o", f"{folder}/{library}", "-x", "c", "-"]
        subprocess.run(command, input=source, text=True, check=True)
    return folder
