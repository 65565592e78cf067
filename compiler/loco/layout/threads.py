"""Sharing a large copy among the cores. numpy releases the GIL while it moves data."""

import contextlib
import os
from collections import deque
from collections.abc import Callable, Sequence

from loco.layout.chunking import Index

_MOST_THREADS = 4  # they all share the memory's bandwidth
_BYTES_PER_THREAD = 1 << 23  # worth a thread's start, and far more than its scratch memory


def share_out(move: Callable[[Index], None], blocks: Sequence[Index], nbytes: int) -> None:
    """Move each block, in any order. They hold `nbytes` in all, and must not overlap.

    No thread outlives the call, so a process may fork at any other time.
    """
    count = min(nbytes // _BYTES_PER_THREAD, _MOST_THREADS)
    if count < 2 or (count := min(count, _usable_cores())) < 2:
        for block in blocks:
            move(block)
        return
    total = len(blocks)
    shares = [deque(blocks[total * n // count : total * (n + 1) // count]) for n in range(count)]

    def work(own: deque[Index]) -> None:
        # Taking the others' blocks from the far end makes up for a thread that is slow or absent.
        for take in own.popleft, *(share.pop for share in shares):
            while (block := _next(take)) is not None:
                move(block)

    helpers = []
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(RuntimeError):  # no thread starts at exit, or past a quota
            from concurrent.futures import ThreadPoolExecutor  # it would slow `import loco`

            pool = stack.enter_context(ThreadPoolExecutor(count - 1))
            for share in shares[1:]:
                helpers.append(pool.submit(work, share))
        work(shares[0])
    for helper in helpers:
        helper.result()


def _next(take: Callable[[], Index]) -> Index | None:
    try:
        return take()
    except IndexError:
        return None


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
