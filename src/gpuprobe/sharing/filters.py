"""Which cards a caller will accept, and which it likes best. Pure, but for the order `random`."""

import math
import numbers
import random
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from gpuprobe.driver import GPU
from gpuprobe.errors import InvalidValue
from gpuprobe.sharing.entries import Entry
from gpuprobe.sharing.views import View

ORDERS = ("best", "first", "last", "random", "load", "memory")

CardNames = int | str | Iterable[int | str]


@dataclass(frozen=True)
class Filters:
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

    def limits(self, view: View) -> list[tuple[str, float | None, float, str]]:
        """The name, reading, limit and unit of each filter that is set."""
        used, capacity = view.device.used, view.capacity
        every = (
            ("load", view.load, self.max_load, "%"),
            (
                "memory use",
                100 * used / capacity if used is not None and capacity else None,
                self.max_memory,
                "%",
            ),
            ("power", view.device.power, self.max_power, " W"),
        )
        return [(name, reading, limit, unit) for name, reading, limit, unit in every if limit is not None]

    def scores(self, want: Entry, views: Sequence[View]) -> dict[str, float]:
        """From 0 to 1 by UUID: room as a share of the largest card, and idle share. Unknown earns nothing."""
        largest = max((view.capacity or 1 for view in views), default=1)
        return {
            view.uuid: (
                self.memory_weight * (view.room(want) or 0) / largest
                + self.load_weight * (0 if view.load is None else 1 - view.load / 100)
            )
            / (self.memory_weight + self.load_weight)
            for view in views
        }

    def arrange(self, want: Entry, views: Sequence[View], scores: dict[str, float]) -> list[View]:
        """Ties keep their order."""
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


def parse_number(value: float | str, what: str, unit: str = "", most: float = math.inf) -> float:
    """A number from 0 to `most`. As text it may end in its unit."""
    number = math.nan
    if isinstance(value, str):
        if match := re.fullmatch(rf"\s*(\d+\.?\d*|\.\d+)\s*(?:{unit})?\s*", value, re.IGNORECASE):
            number = float(match[1])
    elif isinstance(value, numbers.Real) and not isinstance(value, bool):
        number = float(value)
    if not 0 <= number <= most or math.isinf(number):
        span = "from 0 up" if math.isinf(most) else f"from 0 to {most:g}"
        raise InvalidValue(
            f"{what} cannot be {value!r}; give a number {span}" + (f", in {unit}" if unit else "")
        )
    return number


def parse_count(value: int | str, what: str) -> int:
    if not re.fullmatch(r"\+?0*[1-9]\d{0,5}", str(value).strip(), re.ASCII):
        raise InvalidValue(f"{what} cannot be {value!r}; give a whole number of GPUs from 1 up")
    return int(value)


def parse_order(order: str) -> str:
    if (tidy := str(order).strip().lower()) not in ORDERS:
        raise InvalidValue(f"{order!r} is not an order; choose from {', '.join(ORDERS)}")
    return tidy


def find_cards(names: CardNames, cards: Sequence[GPU]) -> list[list[GPU]]:
    """The cards for each `nvidia-smi` index or UUID (or its start). A MIG card stands for all its slices."""
    items = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    found = []
    for name in (name for item in items for name in re.findall(r"[^\s,;\[\]\"']+", str(item))):
        if re.fullmatch(r"\d{1,9}", name):
            matches = [card for card in cards if card.index == int(name)]
        else:
            start = name.lower()
            matches = [
                card
                for card in cards
                if card.uuid.lower().startswith(start) or (card.parent or "").lower().startswith(start)
            ]
        if len({card.index for card in matches}) != 1:
            choice = f"an index from 0 to {cards[-1].index} or a UUID" if cards else "a machine that has one"
            raise InvalidValue(f"{name!r} does not name one GPU; use {choice}, as `gpuprobe status` shows")
        found.append(matches)
    return found
