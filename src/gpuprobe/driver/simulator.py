"""Simulated cards, chosen by GPUPROBE_SIMULATE.

One user's processes share a machine when they have the same cards and the same GPUPROBE_LEASE_DIR.
"""

import hashlib
import itertools
import os
import re
import time
from collections import Counter
from uuid import UUID

from gpuprobe.driver.base import GPU, TICK, ComputeMode, Memory, Row, whole_pages
from gpuprobe.driver.simulated_state import Context, State
from gpuprobe.driver.visibility import resolve
from gpuprobe.errors import InvalidValue, OutOfMemory
from gpuprobe.units import GIB, MIB, format_size, parse_size

CONTEXT = 512 * MIB
_IDLE_WATTS, _BUSY_WATTS = 50.0, 300.0
_MAX_CARDS = 64


def parse_cards(text: str) -> list[int]:
    """GPU sizes, from `2x24GiB` or `24GiB,80GiB`."""
    sizes: list[int] = []
    try:
        for part in text.strip("\"' ").split(","):
            count, size = re.fullmatch(r"(?:\s*(\d{1,3})\s*[xX*\u00d7])?(.*)", part, re.DOTALL).groups("1")  # type: ignore[union-attr]
            sizes += [whole_pages(parse_size(size))] * int(count)
    except InvalidValue as error:
        raise InvalidValue(f"GPUPROBE_SIMULATE={text!r} should look like 2x24GiB: {error}") from None
    if not 0 < len(sizes) <= _MAX_CARDS or min(sizes) < GIB:
        raise InvalidValue(f"GPUPROBE_SIMULATE={text!r}: give 1 to {_MAX_CARDS} cards of at least 1GiB")
    return sizes


class SimulatedMonitor:
    def __init__(self, cards: str) -> None:
        sizes = parse_cards(cards)
        identity = repr((os.getuid(), sizes, os.environ.get("GPUPROBE_LEASE_DIR")))

        def digest(part: object) -> bytes:
            return hashlib.sha256(f"{identity}{part}".encode()).digest()[:16]

        self.state = State(f"/dev/shm/gpuprobe-simulated-{digest('state').hex()}")
        self._cards = [
            GPU(index, f"GPU-{UUID(bytes=digest(index))}", f"Simulated GPU {size / GIB:g}GiB", size)
            for index, size in enumerate(sizes)
        ]
        self._sizes = sizes
        self._indices = {card.uuid: card.index for card in self._cards}

    def version(self) -> str:
        return "simulated"

    def cards(self) -> list[GPU]:
        return self._cards

    def memory(self, uuid: str) -> Memory:
        index = self._indices[uuid]
        used = sum(context.memory for context in self.state.contexts(index))
        return Memory(used, self._sizes[index] - used)

    def processes(self, uuid: str) -> list[Row]:
        return [
            Row(context.pid, context.memory, True) for context in self.state.contexts(self._indices[uuid])
        ]

    def load(self, uuid: str) -> int:
        return min(100, sum(self.process_loads(uuid).values()))

    def process_loads(self, uuid: str) -> dict[int, int]:
        tick = int(time.monotonic() / TICK) - 1
        contexts = self.state.contexts(self._indices[uuid])
        work = {context.pid: seconds for context in contexts if (seconds := context.work_in(tick))}
        whole = max(TICK, sum(work.values()))
        return {pid: round(100 * seconds / whole) for pid, seconds in work.items()}

    def power(self, uuid: str) -> float:
        return _IDLE_WATTS + (_BUSY_WATTS - _IDLE_WATTS) * self.load(uuid) / 100

    def compute_mode(self, uuid: str) -> ComputeMode:
        return "shared"


class SimulatedCuda:
    def __init__(self, monitor: SimulatedMonitor, visible: list[GPU] | None = None) -> None:
        """Unless the `visible` cards are given, CUDA_VISIBLE_DEVICES says which they are at first use."""
        self._monitor, self._state, self._visible = monitor, monitor.state, visible
        self._contexts: dict[int, Context] = {}
        self._retains: Counter[int] = Counter()
        self._blocks: dict[int, int] = {}
        self._pointers = itertools.count(1)

    def _cards(self) -> list[GPU]:
        if self._visible is None:
            self._visible = resolve(os.environ.get("CUDA_VISIBLE_DEVICES"), self._monitor.cards())
        return self._visible

    def started(self) -> bool:
        return self._visible is not None

    def contexts(self) -> dict[int, str]:
        return {ordinal: self._cards()[ordinal].uuid for ordinal in list(self._contexts)}

    def uuids(self) -> list[str]:
        return [card.uuid for card in self._cards()]

    def integrated(self, ordinal: int) -> bool:
        return False

    def _check_room(self, ordinal: int, size: int) -> None:
        if size > (free := self.free_memory(ordinal)):
            raise OutOfMemory(
                f"cannot allocate {format_size(size)}: simulated CUDA is out of memory, with "
                f"{format_size(free)} free; `gpuprobe status` shows who is on the card"
            )

    def retain(self, ordinal: int) -> None:
        with self._state.locked():
            if ordinal not in self._contexts:
                self._check_room(ordinal, CONTEXT)
                self._contexts[ordinal] = self._state.create(self._cards()[ordinal].index, CONTEXT)
            self._retains[ordinal] += 1

    def release(self, ordinal: int) -> None:
        with self._state.locked():
            self._retains[ordinal] -= 1
            if not self._retains[ordinal]:
                self._state.destroy(self._contexts.pop(ordinal))

    def free_memory(self, ordinal: int) -> int:
        return self._monitor.memory(self._cards()[ordinal].uuid).free

    def _charge(self, ordinal: int, size: int) -> None:
        self._contexts[ordinal].memory += size
        self._state.save(self._contexts[ordinal])

    def allocate(self, ordinal: int, size: int) -> int:
        pointer, size = next(self._pointers), whole_pages(size)
        with self._state.locked():
            self._check_room(ordinal, size)
            self._blocks[pointer] = size
            self._charge(ordinal, size)
        return pointer

    def free(self, ordinal: int, pointer: int) -> None:
        with self._state.locked():
            self._charge(ordinal, -self._blocks.pop(pointer))

    def work(self, ordinal: int, pointer: int, size: int, seconds: float) -> None:
        with self._state.locked():
            now = time.monotonic()
            self._contexts[ordinal].add_work(now, now + seconds)
            self._state.save(self._contexts[ordinal])
        time.sleep(seconds)
