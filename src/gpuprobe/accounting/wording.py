"""How figures read to a person, so that every table and line says the same."""

from collections.abc import Callable, Mapping

from gpuprobe.accounting.figures import Figures
from gpuprobe.units import UNKNOWN, format_duration, format_size

ATTRIBUTIONS: Mapping[str | None, str] = {
    "matched": "the driver lists the host's PIDs, and this process's was worked out",
    "device": "the whole GPU's change, since the driver does not say whose memory is whose",
    "allocator": "the frameworks' counters alone, since the driver's figures could not be used",
}
"""What each attribution means, but for `pid`, which needs no remark."""
SAMPLED = "sampled or bounded, so a brief peak may be missed"
LOWER_BOUND = ">= marks a lower bound: a library reused memory that it had before, and does not tell how much"
SHARED = "an estimate, since others were on the GPU"
NEW_CONTEXT = "CUDA was started, so part of the memory cannot be told from CUDA's own, and may be left out"

_JOULES_IN_A_KWH = 3.6e6


def format_percent(percent: float | None) -> str:
    """Such as `85%`."""
    return UNKNOWN if percent is None else f"{percent:.0f}%"


def format_energy(joules: float | None) -> str:
    """In J, kJ or kWh."""
    if joules is None:
        return UNKNOWN
    if joules >= _JOULES_IN_A_KWH / 10:
        return f"{joules / _JOULES_IN_A_KWH:.2f} kWh"
    if joules >= 999.5:
        return f"{joules / 1000:.1f} kJ"
    return f"{joules:.0f} J" if joules >= 9.95 else f"{joules:.1f} J"


_FORMATS: Mapping[str, Callable[[float | None], str]] = {
    "duration": format_duration,
    "load": format_percent,
    "energy": format_energy,
}


def format_value(figure: str, value: float | None) -> str:
    """`value` in the unit of `figure`, which names an attribute of `Figures`."""
    return _FORMATS.get(figure, format_size)(value)


def is_estimate(figures: Figures, figure: str) -> bool:
    """Whether a figure is known but not exact. A zero can be an estimate too."""
    if getattr(figures, figure) is None:
        return False
    if figure == "load":
        return bool(figures.shared)
    return figure in ("peak", "added") and not figures.exact


def sign(figures: Figures, figure: str) -> str:
    """What goes before a figure: `>=` for a lower bound, `~` for another estimate, or nothing."""
    if not is_estimate(figures, figure):
        return ""
    return ">=" if figures.lower_bound and figure != "load" else "~"


def format_figure(figures: Figures, figure: str) -> str:
    """One figure with its sign and unit."""
    return sign(figures, figure) + format_value(figure, getattr(figures, figure))


def attribution_note(figures: Figures) -> str | None:
    """The attribution's label and meaning, unless it is `pid` or unknown."""
    meaning = ATTRIBUTIONS.get(figures.attribution)
    return meaning and f"attribution {figures.attribution}: {meaning}"
