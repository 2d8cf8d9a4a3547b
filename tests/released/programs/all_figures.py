"""Everything that the manual promises of a recording, by its names. Commit 4e61448 ran this very file."""

import json
import subprocess
import sys

import gpuprobe

MEMORY = ("peak", "added", "kept", "footprint", "start", "mean", "others", "total", "capacity")
TIME_AND_WORK = ("duration", "load", "energy", "power")
LABELS = ("shared", "exact", "attribution", "reason", "load_reason")


def parts(sizes):
    return sizes and {"pool": sizes.pool, "outside": sizes.outside, "children": sizes.children}


def figures(source):
    named = {name: getattr(source, name) for name in MEMORY + TIME_AND_WORK + LABELS}
    return named | {"added_parts": parts(source.added_parts), "kept_parts": parts(source.kept_parts)}


def usage(source):
    devices = {uuid: figures(gpu) for uuid, gpu in source.devices.items()}
    return figures(source) | {"simulated": source.simulated, "devices": devices}


def span(source):
    named = {name: getattr(source, name) for name in ("kind", "name", "windows", "finished")}
    return named | {"usage": usage(source.usage)}


def read(path):
    """What `gpuprobe.read` gives."""
    recording = gpuprobe.read(path)
    return {
        "usage": usage(recording.usage),
        "stages": [[name, usage(stage)] for name, stage in recording.stages.items()],
        "spans": [span(each) for each in recording.spans],
        "timeline": recording.timeline(),
        "cards": {uuid: [gpu.index, gpu.name, gpu.total] for uuid, gpu in recording.cards.items()},
        "started": recording.started,
        "duration": recording.duration,
        "simulated": recording.simulated,
    }


def report(*paths):
    """What `gpuprobe report --json` gives."""
    command = [sys.executable, "-m", "gpuprobe", "report", *paths, "--json", "-"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
