"""CUDA_VISIBLE_DEVICES, read as the CUDA driver reads it. Pure."""

import re
from collections.abc import Mapping, Sequence

from gpuprobe.driver.base import GPU

_UUID_PREFIXES = ("GPU-", "MIG-")


def numbered(cards: Sequence[GPU]) -> list[GPU]:
    """What integers can name, in bus order. CUDA skips a lost card; a MIG card is its first slice."""
    first: dict[int, GPU] = {}
    for card in cards:
        if not card.error:
            first.setdefault(card.index, card)
    return list(first.values())


def _by_uuid(entry: str, cards: Sequence[GPU]) -> GPU | None:
    if not entry.startswith(_UUID_PREFIXES):
        return None
    wanted = entry.lower()
    found: dict[str, GPU] = {}
    for card in reversed(cards):  # reversed, so that a MIG card's UUID ends up naming its first slice
        names = [card.uuid, card.parent, f"MIG-{card.parent}/{card.instance}"] if card.parent else [card.uuid]
        found |= {name: card for name in names if name and name.lower().startswith(wanted)}
    matches = set(found.values())
    return matches.pop() if len(matches) == 1 else None


def resolve(value: str | None, cards: Sequence[GPU], order: Sequence[GPU] | None = None) -> list[GPU]:
    """What CUDA sees, by ordinal. `order` is what integers count through; bus order by default.

    The first entry decides between integers and UUIDs, a bad entry ends the list, and a repeat empties it.
    """
    order = numbered(cards) if order is None else order
    if value is None:
        return list(order)
    seen: list[GPU] = []
    for entry in value.split(","):
        if value.startswith(_UUID_PREFIXES):
            card = _by_uuid(entry, cards)
        else:
            number = re.match(r"\s*([+-]?\d{1,18})", entry, re.ASCII)
            card = order[int(number[1])] if number and 0 <= int(number[1]) < len(order) else None
        if card is None:
            break
        if card in seen:
            return []
        seen.append(card)
    return seen


def in_bus_order(cards: Sequence[GPU], environ: Mapping[str, str]) -> bool:
    """Whether CUDA is sure to count the cards in bus order. By default it puts the fastest first."""
    if "CUDA_MPS_PIPE_DIRECTORY" in environ:
        return False
    alike = len({(card.name, card.total) for card in numbered(cards)}) <= 1
    return alike or environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"


def needs_cuda_order(cards: Sequence[GPU], environ: Mapping[str, str]) -> bool:
    """Whether only CUDA itself can say which card has which ordinal."""
    value = environ.get("CUDA_VISIBLE_DEVICES")
    by_number = value is None or (bool(resolve(value, cards)) and not value.startswith(_UUID_PREFIXES))
    return by_number and len(numbered(cards)) > 1 and not in_bus_order(cards, environ)
