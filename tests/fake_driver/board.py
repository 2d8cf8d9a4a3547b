"""The fake machine's cards and quirks, as one process sees them."""

import functools
import os
from contextlib import suppress
from pathlib import Path
from uuid import UUID

from gpuprobe.driver import Card
from gpuprobe.driver.simulator import SimulatedCuda, SimulatedMonitor, parse_cards
from gpuprobe.driver.visibility import numbered, resolve


def quirk(name):
    """Its value, or None."""
    path = f"{os.environ['FAKE_DRIVER_QUIRKS']}/{name}"
    with suppress(FileNotFoundError):
        return float(Path(path).read_text()) if os.path.exists(path) else None


def is_neighbour(pid):
    with suppress(OSError):
        return b"MACHINE_NEIGHBOUR=1" in Path(f"/proc/{pid}/environ").read_bytes()
    return False


class Board:
    """`parts` are what can hold memory: whole cards and MIG slices. Each is one card of the simulator."""

    def __init__(self):
        self.sizes = parse_cards(os.environ["FAKE_DRIVER_CARDS"])
        layout = [
            (index, size // 2, f"{half}/0") if quirk("mig") == index else (index, size, None)
            for index, size in enumerate(self.sizes)
            for half in range(1 + (quirk("mig") == index))
        ]
        self.monitor = SimulatedMonitor(",".join(f"{size}B" for _, size, _ in layout))
        self.mig_uuid = f"GPU-{UUID(int=2**127 + 1)}"
        self.parts, self.simulated = [], {}
        for (index, size, instance), card in zip(layout, self.monitor.cards(), strict=True):
            uuid, parent = (f"MIG{card.uuid[3:]}", self.mig_uuid) if instance else (card.uuid, None)
            error = "lost" if quirk("lost") == index else None
            self.parts.append(Card(index, uuid, f"Fake GPU {size >> 30}GiB", size, error, parent, instance))
            self.simulated[uuid] = card
        self.nvml_started = False
        self.visible = self.cuda = None

    def start_cuda(self):
        """Like CUDA, count the fastest card (here the largest) first unless told otherwise."""
        if self.visible is None:
            order = numbered(self.parts)
            if os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
                order.sort(key=lambda part: -self.sizes[part.index])
            self.visible = resolve(os.environ.get("CUDA_VISIBLE_DEVICES"), self.parts, order)
            self.cuda = SimulatedCuda(self.monitor, [self.simulated[part.uuid] for part in self.visible])


board = functools.cache(Board)
os.register_at_fork(after_in_child=board.cache_clear)
