"""Keeps Python's cycle collector out of work that only builds."""

import functools
import gc
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def collector_paused(function: Callable[P, R]) -> Callable[P, R]:
    """Put off cycle collection during a function, unless other threads could be making garbage.

    Nearly all that a pass over a graph allocates stays alive, and looking through it again and
    again doubles the time for large graphs.
    """

    @functools.wraps(function)
    def paused(*arguments: P.args, **options: P.kwargs) -> R:
        if not gc.isenabled() or threading.active_count() > 1:
            return function(*arguments, **options)
        gc.disable()
        try:
            return function(*arguments, **options)
        finally:
            gc.enable()

    return paused
