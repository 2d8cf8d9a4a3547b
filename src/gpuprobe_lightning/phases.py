"""Splits a training batch into forward, backward and optimizer."""

from collections.abc import Callable, Iterable

from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle

from gpuprobe.measuring import Span, edge

_BETWEEN = ""
"""No hook opens a second forward pass. Time between phases was one if a backward pass follows it."""


class Phases:
    def __init__(self, ended: Callable[[str, Span], None]) -> None:
        self._ended = ended
        self._span: Span | None = None
        self._hooks: list[RemovableHandle] = []

    def start(self, manual_optimizers: Iterable[object]) -> None:
        """Under manual optimization more may follow an update, so the optimizers must say when it ends."""
        self.stop()
        self._span = Span("forward", "phase", recorded=False)
        edge(begin=(self._span,), quick=True)
        self._hooks = [
            optimizer.register_step_post_hook(lambda *_: self.between())
            for optimizer in manual_optimizers
            if isinstance(optimizer, Optimizer)
        ]

    def backward(self) -> None:
        if self._span:
            # A forward pass straight after an update's start is a closure's, and cannot be told from it.
            self._cut(self._span, "backward", _BETWEEN if self._span.name == "optimizer" else "forward")

    def optimizer(self) -> None:
        if self._span:
            self._cut(self._span, "optimizer", self._span.name)

    def between(self) -> None:
        if self._span:
            self._cut(self._span, _BETWEEN, self._span.name)

    def stop(self) -> None:
        if self._span:
            while self._hooks:
                self._hooks.pop().remove()
            self._cut(self._span, None, self._span.name)

    def _cut(self, ending: Span, following: str | None, was: str) -> None:
        self._span = None if following is None else Span(following, "phase", recorded=False)
        edge(end=(ending,), begin=(self._span,) if self._span else (), quick=True)
        if was != _BETWEEN:
            self._ended(was, ending)
