"""Keeps Python's cycle collector out of work that only builds."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Put off cycle collection for a block, or as a decorator for a function.

    Nearly all that a pass over a graph allocates stays alive, and looking through it again and
    again doubles the time for large graphs.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
