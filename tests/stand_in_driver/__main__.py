"""Run a command on a stand-in NVIDIA driver."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))  # Python gave it only this folder

import stand_in_driver
from stand_in_driver import MAX_GPUS, MIB, PER_GPU_QUIRKS, QUIRKS, build

NEED_A_VALUE = (*PER_GPU_QUIRKS, "init_error", "slow")
TAKE_A_VALUE = (*NEED_A_VALUE, "host_pids", "dying", "hanging")


def make_parser():
    parser = argparse.ArgumentParser(prog="python tests/stand_in_driver", description=__doc__)
    parser.add_argument("--gpus", type=int, metavar="N", help="default: one for each size in --memory")
    parser.add_argument("--memory", default="81559", metavar="MIB[,MIB...]", help="default: an H100's")
    parser.add_argument("--quirk", action="append", default=[], metavar="NAME[=N]", help=", ".join(QUIRKS))
    parser.add_argument("--torch", action="store_true", help="let a CUDA 13 build of torch use the GPUs")
    parser.add_argument("--cupy", action="store_true", help="let cupy-cuda13x use the GPUs")
    parser.add_argument("--calls", type=Path, metavar="FILE", help="write the counts of NVML calls as JSON")
    parser.add_argument("command", nargs="+", metavar="COMMAND", help="put -- before it")
    return parser


def parse_totals(memory, gpus):
    """Each GPU's size in bytes."""
    sizes = [int(size) * MIB if size.isdecimal() else 0 for size in memory.split(",")]
    gpus = len(sizes) if gpus is None else gpus
    if not 0 <= gpus <= MAX_GPUS:
        raise ValueError(f"there can be 0 to {MAX_GPUS} GPUs")
    if len(sizes) not in (1, gpus) or not all(2**30 <= size <= 2**50 for size in sizes):
        raise ValueError("--memory takes one size or one for each GPU, in MiB, from 1024 up")
    return sizes * gpus if len(sizes) == 1 else sizes


def parse_quirks(texts, gpus):
    """The arguments of `switch`."""
    quirks = {}
    for text in texts:
        name, _, value = text.partition("=")
        name = name.replace("-", "_")
        if name not in QUIRKS:
            raise ValueError(f"no quirk is named {name}; choose from {', '.join(QUIRKS)}")
        if name in PER_GPU_QUIRKS:
            if not value.isdecimal() or int(value) >= gpus:
                raise ValueError(f"{name} needs the index of a GPU, as in {name}=0")
            quirks.setdefault(name, []).append(int(value))
        elif not value and name not in NEED_A_VALUE:
            quirks[name] = True
        elif name not in TAKE_A_VALUE:
            raise ValueError(f"{name} takes no value")
        elif value.replace(".", "", 1).isdecimal():
            quirks[name] = float(value)
        else:
            raise ValueError(f"{name} needs a number, as in {name}=1")
    return quirks


def run(command):
    """The command's status, as a shell gives it."""
    try:
        child = subprocess.Popen(command, close_fds=False)
    except OSError as error:
        print(f"stand_in_driver: {error}", file=sys.stderr)
        return 127
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the command by itself
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: child.send_signal(number))
    status = child.wait()
    return 128 - status if status < 0 else status


def main(arguments):
    parser = make_parser()
    # argparse would drop a "--" that belongs to the command, so it sees only the command's first word.
    cut = arguments.index("--") + 2 if "--" in arguments else len(arguments)
    options = parser.parse_args(arguments[:cut])
    try:
        totals = parse_totals(options.memory, options.gpus)
        quirks = parse_quirks(options.quirk, len(totals))
    except ValueError as error:
        parser.error(str(error))

    with tempfile.TemporaryDirectory(prefix="gpuprobe-stand-in-", dir=build.temporary_root()) as folder:
        os.chmod(folder, 0o755)
        state = stand_in_driver.create(folder, totals, count_calls=bool(options.calls))
        os.environ |= stand_in_driver.environment(
            state, torch=options.torch, cupy=options.cupy, no_v3="no_v3" in quirks
        )
        stand_in_driver.switch(**quirks)
        status = run([*options.command, *arguments[cut:]])
        if options.calls:
            counts = stand_in_driver.call_counts(state)
            options.calls.write_text(json.dumps(counts, indent=1, sort_keys=True) + "\n")
    return status


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except build.BuildError as error:
        sys.exit(f"stand_in_driver: {error}")
