"""A last call as the process ends. It uses a private API of `multiprocessing`."""

import atexit
import multiprocessing.util
from collections.abc import Callable


def at_process_end(function: Callable[[], None]) -> Callable[[], None]:
    """Call `function` once as this process ends. Returns a function that cancels this.

    A worker of `multiprocessing` may end without `atexit`. Where both run, `atexit` keeps us ahead of the
    sampler's end. A finalizer runs once at most, and never in a forked child.
    """
    finalizer = multiprocessing.util.Finalize(None, function, exitpriority=0)
    atexit.register(finalizer)

    def cancel() -> None:
        finalizer.cancel()
        atexit.unregister(finalizer)

    return cancel
