"""The names and units of the points. Pure."""

import re
import unicodedata
from collections.abc import Collection, Mapping

from gpuprobe.accounting import Usage

STAGES = ("sanity_check", "train", "validate", "test", "predict")
DATA_WAIT = "gpu/train/data_wait_percent"
SIMULATED = "gpuprobe/simulated"
TABLE = "gpuprobe"

MAX_USER_STAGES = 100
_MAX_NAME = 64
_MIB = 2**20

Points = dict[str, float]
"""Values by tag, all for one step."""


def _mib(size: int | None) -> float | None:
    return None if size is None else size / _MIB


def _known(points: Mapping[str, float | None]) -> Points:
    return {tag: value for tag, value in points.items() if value is not None}


def stage_points(name: str, usage: Usage) -> Points:
    """A point for each of a stage's figures that is known."""
    return _known(
        {
            f"gpu/{name}/peak_mib": _mib(usage.peak),
            f"gpu/{name}/footprint_mib": _mib(usage.footprint),
            f"gpu/{name}/load_percent": usage.load,
            f"gpu/{name}/power_watts": usage.power,
        }
    )


def phase_points(name: str, usage: Usage) -> Points:
    """A point for a phase's peak, if that is known."""
    return _known({f"gpu_phase/{name}/peak_mib": _mib(usage.peak)})


def data_wait_points(waited: float | None, duration: float) -> Points:
    """A point for the share of `duration` that went in waiting for batches, if any was fetched."""
    if waited is None or not duration:
        return {}
    return {DATA_WAIT: min(100.0, 100 * waited / duration)}


def _plain(name: str) -> str:
    """`name` in ASCII letters, digits, `-` and `_`."""
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    words = re.sub(r"[^\w-]+", "_", letters).strip("_")
    return words[:_MAX_NAME] or "stage"


def _unused(name: str, taken: Collection[str]) -> str:
    """`name`, with a number if it is taken."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


class UserStageNames:
    """Gives each of the user's stages a name of its own that every logger accepts."""

    def __init__(self) -> None:
        self._given: dict[str, str] = {}

    def get(self, name: str) -> str | None:
        """The name for tags. None once there are too many, as when a name holds the step's number."""
        if name not in self._given and len(self._given) < MAX_USER_STAGES:
            self._given[name] = _unused(_plain(name), {*STAGES, *self._given.values()})
        return self._given.get(name)
