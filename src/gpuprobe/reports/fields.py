"""Figures, rows and GPUs under the names that JSON and CSV give them."""

from typing import Any

import msgspec

from gpuprobe.accounting import Figures, Usage
from gpuprobe.driver import GPU
from gpuprobe.reports.rows import Row


def figures_json(figures: Figures) -> dict[str, Any]:
    """The top-level figures in built-in types. Unknown is None, and `reason` or `load_reason` says why."""
    return {
        "duration_s": round(figures.duration, 6),
        "peak_bytes": figures.peak,
        "added_bytes": figures.added,
        "kept_bytes": figures.kept,
        "footprint_bytes": figures.footprint,
        "others_bytes": figures.others,
        "load_percent": None if figures.load is None else round(figures.load, 2),
        "energy_joules": None if figures.energy is None else round(figures.energy, 4),
        "shared": figures.shared,
        "exact": figures.exact,
        "attribution": figures.attribution,
        "reason": figures.reason,
        "load_reason": figures.load_reason,
        "lower_bound": figures.lower_bound,
    }


def usage_json(usage: Usage) -> dict[str, object]:
    """The top-level figures, and each GPU's by UUID."""
    devices = {uuid: figures_json(figures) for uuid, figures in usage.devices.items()}
    return {**figures_json(usage), "devices": devices}


def particulars_json(row: Row) -> dict[str, object]:
    """What only a test has, or only a fixture."""
    if row.kind == "test":
        return {"nodeid": row.name, "outcome": row.outcome, "findings": msgspec.to_builtins(row.findings)}
    if row.kind == "fixture":
        return {"scope": row.key.scope, "defined_in": row.key.defined_in}
    return {}


def gpu_json(gpu: GPU) -> dict[str, object]:
    """An entry of the list `devices`."""
    return {"uuid": gpu.uuid, "index": gpu.index, "name": gpu.name, "total_bytes": gpu.total}
