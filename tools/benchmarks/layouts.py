"""`transfer` against numpy's pad, reshape and transpose, on ragged tensors of 30 MB.

loco uses several cores, so both clocks are shown; `taskset -c 0` holds it to one.
"""

import math
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from tools.benchmarks.harness import row, seconds, summary

from loco.layout import transfer


class Case(NamedTuple):
    """A layout as numpy spells it: each axis is split by its tile, and the parts are reordered."""

    plain: str
    blocked: str
    shape: tuple[int, ...]  # for one-byte elements; the first dim shrinks for wider ones
    tiles: tuple[int, ...]  # 0 is the cube size
    order: tuple[int, ...]  # part 2*i counts the tiles of axis i, and 2*i + 1 is the place in one


CASES = [
    Case("NCHW", "NC1HWC0", (92, 100, 57, 57), (1, 0, 1, 1), (0, 1, 2, 4, 5, 6, 7, 3)),
    Case("NHWC", "NC1HWC0", (92, 57, 57, 100), (1, 1, 1, 0), (0, 1, 6, 2, 3, 4, 5, 7)),
    Case("NCHW", "FRACTAL_Z", (3333, 1001, 3, 3), (16, 0, 1, 1), (2, 4, 5, 6, 7, 0, 1, 3)),
    Case("HWCN", "FRACTAL_Z", (12, 3, 830, 1003), (1, 1, 0, 16), (4, 0, 1, 2, 3, 6, 7, 5)),
    Case("ND", "FRACTAL_NZ", (10001, 3001), (16, 0), (2, 0, 1, 3)),
    Case("ND", "FRACTAL_ZZ", (10001, 3001), (0, 0), (0, 2, 1, 3)),
    Case("NCHW", "NCHW8c", (92, 100, 57, 57), (1, 8, 1, 1), (0, 1, 2, 4, 5, 6, 7, 3)),
    Case("OIHW", "OIHW16i16o", (3333, 1001, 3, 3), (16, 16, 1, 1), (0, 2, 4, 5, 6, 7, 3, 1)),
]


def numpy_pack(array: Any, tiles: list[int], order: tuple[int, ...]) -> Any:
    padded = np.pad(
        array, [(0, -size % tile) for size, tile in zip(array.shape, tiles, strict=True)]
    )
    return np.ascontiguousarray(padded.reshape(parts(array.shape, tiles)).transpose(order))


def numpy_unpack(
    array: Any, shape: tuple[int, ...], tiles: list[int], order: tuple[int, ...]
) -> Any:
    split = parts(shape, tiles)
    whole = array.reshape([split[part] for part in order]).transpose(np.argsort(order))
    padded = whole.reshape([count * tile for count, tile in zip(split[::2], tiles, strict=True)])
    return np.ascontiguousarray(padded[tuple(map(slice, shape))])


def parts(shape: tuple[int, ...], tiles: list[int]) -> list[int]:
    return [n for size, tile in zip(shape, tiles, strict=True) for n in (-(-size // tile), tile)]


def contests(case: Case, dtype: Any, scale: float) -> Iterator[tuple[str, Any, Any]]:
    """For packing and for unpacking: a label, loco's way and numpy's."""
    width = np.dtype(dtype).itemsize
    shape = (math.ceil(case.shape[0] * scale / width), *case.shape[1:])
    tiles = [tile or (32 if width == 1 else 16) for tile in case.tiles]
    noise = np.random.default_rng(0).bytes(math.prod(shape) * width)
    array = np.frombuffer(noise, dtype).reshape(shape).copy()
    packed = transfer(array, case.plain, case.blocked)
    yield (
        f"{case.plain} -> {case.blocked}",
        lambda: transfer(array, case.plain, case.blocked),
        lambda: numpy_pack(array, tiles, case.order),
    )
    yield (
        f"{case.blocked} -> {case.plain}",
        lambda: transfer(packed, case.blocked, case.plain, shape=shape),
        lambda: numpy_unpack(packed, shape, tiles, case.order),
    )


def with_spare_bytes(function: Callable[[], Any]) -> tuple[Any, int]:
    """The result, and the most memory that was held besides it."""
    tracemalloc.start()
    result = function()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return result, peak - result.nbytes


def run(_):
    speedups, cpu_ratios, spares = [], [], []
    for case in CASES:
        for dtype in ("int8", "float16", "float32"):
            for label, *jobs in contests(case, dtype, 1):
                result, spare = with_spare_bytes(jobs[0])
                if result.tobytes() != jobs[1]().tobytes():
                    sys.exit(f"{label} differs from numpy for {dtype}")
                ours, theirs = (1e3 * seconds(job, clock=time.perf_counter) for job in jobs)
                speedups.append(row(f"{label}, {dtype}", "ms", ours, numpy=theirs))
                cpu_ratios.append(seconds(jobs[1]) / seconds(jobs[0]))
                spares.append(spare)
    summary(speedups, "elapsed time")
    summary(cpu_ratios, "CPU time")
    row("the largest temporary", "kB", max(spares) / 1000)
