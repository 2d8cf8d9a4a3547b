"""A span's figures under the names that JSON and CSV give them."""

from typing import Any

from gpuprobe.accounting import Figures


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
    }
