"""Tells the job's own exceptions from gpuprobe's failures."""

import signal
import traceback


def interrupts(error: BaseException) -> bool:
    """Whether `error` must reach the job: Ctrl-C, an exit, or whatever one of its signal handlers raised."""
    if not isinstance(error, Exception):
        return True
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    codes = {getattr(getattr(handler, "func", handler), "__code__", None) for handler in handlers}
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))
