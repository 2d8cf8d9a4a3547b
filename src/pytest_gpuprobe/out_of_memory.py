"""Recognises a failure for lack of GPU memory, and says who held the card."""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress

import pytest

import gpuprobe
from gpuprobe import Device, Figures, format_size, printable
from gpuprobe._process import ancestry
from pytest_gpuprobe.checks.findings import where
from pytest_gpuprobe.gpus import DRIVER_WAIT
from pytest_gpuprobe.tracking import Attempt, Tracker

_WORDS = re.compile(
    "|".join(
        [
            r"(CUDA|GPU|RESOURCE_EXHAUSTED).{0,80}out.of.memory",
            r"(?<!java\.lang\.)(?<!ray\.exceptions\.)OutOfMemoryError|gpuprobe\.errors\.OutOfMemory",
            r"cudaErrorMemoryAllocation|Allocation on device",
            r"CU(BLAS|DNN|SOLVER|SPARSE|TENSOR|FFT|RAND)_\w*ALLOC(ATION)?_FAILED(?<!HOST_ALLOCATION_FAILED)",
            r"RESOURCE_EXHAUSTED.{0,80}Failed to allocate",  # XLA
            r"OOM when allocating tensor.*GPU",  # TensorFlow
            r"Failed to CUDA calloc",  # NCCL
            r"Failed to allocate memory for requested buffer",  # ONNX Runtime
        ]
    ),
    re.IGNORECASE,
)
_TRACEBACK = re.compile(r"Traceback \(most recent call last\)\S*\n(?:[ \t].*\n)+")
_NAMED = 5


def _says_so(text: str) -> bool:
    """Of a worker process's traceback only the last error counts, and not the code that it quotes."""
    last = _TRACEBACK.split(text)[-1]
    return not last.startswith("AssertionError") and bool(_WORDS.search(last))


def is_out_of_memory(error: BaseException | None, stderr: str = "", depth: int = 0) -> bool:
    """A failed assertion is never about memory, whatever it quotes or follows."""
    if error is None or depth > 20 or isinstance(error, AssertionError | pytest.fail.Exception):
        return False
    if members := getattr(error, "exceptions", None):
        return all(is_out_of_memory(member, stderr, depth + 1) for member in members)
    texts = [*error.args, *(f"{kind.__module__}.{kind.__name__}" for kind in type(error).__mro__)]
    texts += [vars(error).get(name) for name in ("_message", "traceback_str")]  # TensorFlow's and Ray's
    if isinstance(error, subprocess.CalledProcessError):
        texts = [error.stderr, error.output, stderr]
    texts = [text.decode(errors="replace") if isinstance(text, bytes) else text for text in texts]
    if any(isinstance(text, str) and _says_so(text) for text in texts):
        return True
    return is_out_of_memory(error.__cause__, stderr, depth + 1)


def _listed(sizes: Iterable[tuple[str, int | None]]) -> str:
    largest = sorted(
        (pair for pair in sizes if pair[1] is None or pair[1] > 0), key=lambda pair: -(pair[1] or 0)
    )
    more = [f"{len(largest) - _NAMED} more"] if largest[_NAMED:] else []
    return ", ".join([f"{name} {format_size(size)}" for name, size in largest[:_NAMED]] + more)


class OutOfMemorySection:
    def __init__(self, measuring: Tracker, controller: int | None) -> None:
        self._measuring, self._controller = measuring, controller

    def add(self, attempt: Attempt, call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
        if call.excinfo and is_out_of_memory(call.excinfo.value, report.capstderr):
            attempt.out_of_memory = True
            title = "GPU memory: who held the card" + " (simulated)" * attempt.span.usage.simulated
            report.sections.append((title, "\n".join(map(printable, self._explain(attempt)))))
            vars(report)["gpu_out_of_memory"] = True
        else:
            attempt.other_failure = True

    def _explain(self, attempt: Attempt) -> Iterator[str]:
        usage = attempt.span.usage
        devices: dict[str, Device] = {}
        with suppress(gpuprobe.DriverError):
            devices = {device.uuid: device for device in gpuprobe.devices(all=True, timeout=DRIVER_WAIT)}
        used = {uuid: card for uuid, card in usage.devices.items() if card.footprint or card.peak}
        if not usage.devices:
            yield f"unknown: {usage.reason}"
        for uuid, card in (used or usage.devices).items():
            if device := devices.get(uuid):
                free = f"{format_size(device.free)} free of {format_size(device.total)}"
                yield f"{device.label}, {device.name}: {free}"
            for who, what in (*self._ours(uuid, card), *self._others(device, card)):
                if what:
                    yield f"  {who + ':':<17}{what}"

    def _ours(self, uuid: str, card: Figures) -> Iterator[tuple[str, str]]:
        if card.added is None:
            yield "this process", f"unknown, since {card.reason}"
            return
        places = f" ({where(card.added_parts)})" if card.added else ""
        yield "this test", f"{format_size(card.added)}{places}, not counting the request that failed"
        yield "wider fixtures", _listed(self._measuring.kept_by_fixtures(uuid))
        yield "earlier tests", _listed(self._measuring.kept_by_test[uuid].items()) if card.start else ""
        yield "in use before", f"{format_size(card.start)} in all, when the test began" if card.start else ""
        if card.footprint and card.peak is not None:
            yield (
                "overhead",
                f"{format_size(max(0, card.footprint - card.peak))} of context, caches and holds",
            )

    def _others(self, device: Device | None, card: Figures) -> Iterator[tuple[str, str]]:
        workers: list[tuple[str, int | None]] = []
        neighbours: list[tuple[str, int | None]] = []
        for process in (device.processes if device else None) or ():
            line = [each.pid for each in ancestry(process.pid)] if card.attribution != "matched" else None
            if line and os.getpid() not in line:
                name = f"{process.name} (pid {process.pid})"
                (workers if self._controller in line else neighbours).append((name, process.memory))
        if device and device.unexplained:
            neighbours.append(("processes that cannot be seen from here", device.unexplained))
        yield "other workers", _listed(workers)
        yield "neighbours", _listed(neighbours)
        if card.others is None:
            yield "all others", "unknown"
        else:
            yield (
                "all others",
                f"up to {format_size(card.others)} during the test" if card.others else "nothing",
            )
