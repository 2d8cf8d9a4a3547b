"""The work of a hold that was asked to keep its GPU busy."""

import atexit
import threading

from gpuprobe import driver


class LoadThread:
    """Keeps a GPU busy from a thread, working on a block of the hold."""

    def __init__(self, ordinal: int, pointer: int, size: int, percent: float) -> None:
        self._going = True
        work = ordinal, pointer, min(size, driver.SCRATCH), percent / 100, lambda: self._going
        self._thread = threading.Thread(target=driver.keep_busy, args=work, name="gpuprobe-load", daemon=True)
        self._thread.start()
        atexit.register(self.stop)  # a thread inside CUDA while that shuts down can crash the process

    def stop(self) -> None:
        """End the work. Once this returns, the block can be freed."""
        self._going = False
        self._thread.join()
        atexit.unregister(self.stop)
