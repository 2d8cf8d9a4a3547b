"""What the benchmarks share."""

import os
import platform
from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    name: str
    ours: float
    unit: str
    target: str
    met: bool
    peer: str = ""
    peer_value: float | None = None

    def row(self) -> str:
        peer = "" if self.peer_value is None else f"{self.peer}: {self.peer_value:.3g} {self.unit}"
        verdict = "met" if self.met else "**missed**"
        return (
            f"| {self.name} | {self.ours:.3g} {self.unit} | {peer or self.peer} | {self.target} | {verdict} |"
        )


def describe_machine() -> str:
    import gpuprobe
    from gpuprobe import driver

    cards = gpuprobe.devices()
    return (
        f"{len(cards)} x {cards[0].name}, driver {driver.monitor().version()}, "
        f"{os.cpu_count()} CPU cores, Python {platform.python_version()}"
    )
