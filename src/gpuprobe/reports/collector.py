"""Making a report creates millions of objects and no garbage, so Python's collector only slows it."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """For a command's own process, or the end of a pytest run. A running job's collector is left alone."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
