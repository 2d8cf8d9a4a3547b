"""The size of a process's CUDA context, which counts in its footprint but is not memory in use."""

from msgspec import Struct

from gpuprobe.units import MIB

LARGEST_CONTEXT = 1536 * MIB
"""No context is taken to be larger, so a big block made along with one always shows."""

USUAL_CONTEXT = 800 * MIB
"""With no framework, a context that seems larger than this probably includes a block."""

KERNELS = 256 * MIB
"""A framework loads up to this much when it is first used."""


class Context(Struct, eq=False, gc=False):
    """The best estimate of one context's size. It only falls, and figures are worked out with its latest."""

    size: int = LARGEST_CONTEXT
    bare: bool = False
    """The size is known to be that of a context with nothing in it."""

    def is_at_most(self, size: int) -> None:
        """Take note that the context, and perhaps more, fitted in `size`. A size of 0 says nothing."""
        if 0 < size < self.size:
            self.size = size

    def may_hide_a_block(self, framework: bool) -> bool:
        """Whether it is so large that some of it is probably memory in use."""
        if self.bare:
            return False
        return self.size == LARGEST_CONTEXT or (self.size > USUAL_CONTEXT and not framework)


def new_context(bare: int | None, direct: int, framework: bool) -> Context:
    """The first estimate, for a process that has `direct` bytes besides its allocators' and its holds.

    The kernels that a framework loads along with its context are part of it. A block is not.
    """
    if bare is None:
        return Context()
    if framework and bare < direct <= bare + KERNELS:
        return Context()
    return Context(bare, bare=True)
