"""Which GPUs a caller will accept, and which it likes best. Pure, but for the order `random`."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpuprobe.sharing.entries import Entry
from gpuprobe.sharing.views import View

ORDERS = ("best", "first", "last", "random", "load", "memory")


class Ceiling(NamedTuple):
    """The most that a caller accepts of one reading, and that reading on some GPU."""

    name: str
    reading: float | None
    limit: float
    unit: str


@dataclass(frozen=True)
class Filters:
    """A caller's conditions and preferences, checked and in plain numbers. `select` describes them."""

    idle: bool = False
    """Also ask for little memory in use and a low load."""
    max_load: float | None = None
    max_memory: float | None = None
    max_power: float | None = None
    exclude: frozenset[str] = frozenset()
    allow_unknown: bool = False
    order: str = "first"
    memory_weight: float = 1.0
    load_weight: float = 1.0

    def ceilings(self, view: View) -> list[Ceiling]:
        """Those that are set, each with its reading on this GPU."""
        ceilings = []
        if self.max_load is not None:
            ceilings.append(Ceiling("load", view.load, self.max_load, "%"))
        if self.max_memory is not None:
            ceilings.append(Ceiling("memory use", view.percent_used, self.max_memory, "%"))
        if self.max_power is not None:
            ceilings.append(Ceiling("power", view.device.power, self.max_power, " W"))
        return ceilings

    def scores(self, want: Entry, views: Sequence[View]) -> dict[str, float]:
        """From 0 to 1 by UUID: room as a share of the largest GPU, and idle share. Unknown earns nothing."""
        largest = max((view.capacity or 1 for view in views), default=1)
        scores = {}
        for view in views:
            room = (view.room(want) or 0) / largest
            idle = 0 if view.load is None else 1 - view.load / 100
            weighted = self.memory_weight * room + self.load_weight * idle
            scores[view.uuid] = weighted / (self.memory_weight + self.load_weight)
        return scores

    def arrange(self, want: Entry, views: Sequence[View], scores: dict[str, float]) -> list[View]:
        """The GPUs in the chosen order. Ties keep their places."""
        if self.order == "last":
            return list(reversed(views))
        keys: dict[str, Callable[[View], float]] = {
            "first": lambda view: 0,
            "best": lambda view: -scores[view.uuid],
            "random": lambda view: random.SystemRandom().random(),  # seeded scripts must not all agree
            "load": lambda view: math.inf if view.load is None else view.load,
            "memory": lambda view: -(view.room(want) or 0),
        }
        return sorted(views, key=keys[self.order])
