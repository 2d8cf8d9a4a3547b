"""Splits a training batch into forward, backward and optimizer."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from gpuprobe._guard import Guard
from gpuprobe.measuring import Span, edge

if TYPE_CHECKING:
    from torch.optim import Optimizer
    from torch.utils.hooks import RemovableHandle

FORWARD, BACKWARD, OPTIMIZER = "forward", "backward", "optimizer"
BETWEEN = "between phases"
"""It gets no point."""


def phase_that_ended(begun_as: str, following: str | None) -> str:
    """What a part of a batch turns out to have been, once the next part is known."""
    if following != BACKWARD:
        return begun_as
    if begun_as == OPTIMIZER:
        return BETWEEN  # it held a closure's forward pass, which cannot be told from the update
    return FORWARD  # no hook announces a second forward pass, but one comes before each backward pass


class Phases:
    """Measures the phases of one batch, from `start` to `stop`. At other times its hooks do nothing."""

    def __init__(self, on_phase: Callable[[str, Span], None], guard: Guard) -> None:
        """`on_phase` gets each phase as it ends. The hooks run in `guard`, so the job can call them."""
        self._on_phase = on_phase
        self._guard = guard
        self._span: Span | None = None
        self._optimizer_hooks: list[RemovableHandle] = []

    def start(self, manual_optimizers: Iterable["Optimizer"]) -> None:
        """Begin with the forward pass. More may follow a manual optimizer's update, so its end is watched."""
        self.stop()
        self._span = Span(FORWARD, "phase", recorded=False)
        edge(begin=(self._span,), quick=True)
        for optimizer in manual_optimizers:
            self._optimizer_hooks.append(optimizer.register_step_post_hook(lambda *_: self.end_phase()))

    def stop(self) -> None:
        """End the last phase, if a batch is being measured."""
        if self._span:
            while self._optimizer_hooks:
                self._optimizer_hooks.pop().remove()
            self._switch(self._span, None)

    def begin_phase(self, name: str) -> None:
        """The hook for the start of a backward pass or of an update."""
        if self._span:
            with self._guard:
                self._switch(self._span, name)

    def end_phase(self) -> None:
        """The hook for the end of a backward pass or of an update."""
        self.begin_phase(BETWEEN)

    def _switch(self, ending: Span, following: str | None) -> None:
        if following is None:
            self._span = None
            edge(end=(ending,), quick=True)
        else:
            self._span = Span(following, "phase", recorded=False)
            edge(end=(ending,), begin=(self._span,), quick=True)
        name = phase_that_ended(ending.name, following)
        if name != BETWEEN:
            self._on_phase(name, ending)
