"""The names and units of the points. Pure."""

import re
import unicodedata
from collections.abc import Mapping

from gpuprobe import Usage

STAGES = ("sanity_check", "train", "validate", "test", "predict")
DATA_WAIT = "gpu/train/data_wait_percent"
SIMULATED = "gpuprobe/simulated"
TABLE = "gpuprobe"

MAX_USER_STAGES = 100
_MAX_NAME = 64
_MIB = 2**20

Points = dict[str, float]


def _mib(size: int | None) -> float | None:
    return None if size is None else size / _MIB


def _known(points: Mapping[str, float | None]) -> Points:
    return {tag: value for tag, value in points.items() if value is not None}


def stage_points(name: str, usage: Usage) -> Points:
    return _known(
        {
            f"gpu/{name}/peak_mib": _mib(usage.peak),
            f"gpu/{name}/footprint_mib": _mib(usage.footprint),
            f"gpu/{name}/load_percent": usage.load,
            f"gpu/{name}/power_watts": usage.power,
        }
    )


def phase_points(name: str, usage: Usage) -> Points:
    return _known({f"gpu_phase/{name}/peak_mib": _mib(usage.peak)})


class UserNames:
    """Gives each of the user's stages a name of its own that every logger accepts."""

    def __init__(self) -> None:
        self._given: dict[str, str] = {}

    def get(self, name: str) -> str | None:
        """None once there are too many, as when a name holds the step's number."""
        if name not in self._given and len(self._given) < MAX_USER_STAGES:
            letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
            given = stem = re.sub(r"[^\w-]+", "_", letters).strip("_")[:_MAX_NAME] or "stage"
            taken, number = {*STAGES, *self._given.values()}, 1
            while given in taken:
                number += 1
                given = f"{stem}_{number}"
            self._given[name] = given
        return self._given.get(name)
