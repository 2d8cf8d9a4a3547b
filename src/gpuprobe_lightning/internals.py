"""Every private API of Lightning that the callback needs."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytorch_lightning import Trainer


def logged_step(trainer: "Trainer") -> int:
    """The x-axis of `self.log` curves. `global_step` differs: it counts each optimizer's steps."""
    return trainer.fit_loop.epoch_loop._batches_that_stepped


def accumulating(trainer: "Trainer") -> bool:
    """Whether the next batch belongs to the same step, so that Lightning logs nothing for this one."""
    return trainer.fit_loop._should_accumulate()


def watch_fetches(
    trainer: "Trainer", before: Callable[[], None], after: Callable[[], None]
) -> Callable[[], None]:
    """Call two functions around each wait for a training batch. Returns a function that undoes this.

    No callback hook brackets that wait. The time between two batches is no substitute: it also holds
    logging, checkpoints, and waits for the GPU itself.
    """
    loop = trainer.fit_loop.epoch_loop
    their_before, their_after = loop._on_before_fetch, loop._on_after_fetch

    def before_fetch() -> None:
        their_before()
        before()

    def after_fetch() -> None:
        after()
        their_after()

    hooks = {"_on_before_fetch": before_fetch, "_on_after_fetch": after_fetch}
    loop.__dict__.update(hooks)

    def undo() -> None:
        for name in hooks:
            loop.__dict__.pop(name, None)

    return undo
