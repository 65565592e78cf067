"""Kernels on the boxes that detectors find."""

import numpy as np

from loco.types import Array


def unsuppressed(
    boxes: Array, scores: Array, limit: int, overlap: Array, floor: Array | None = None
) -> list[int]:
    """The positions of the boxes that greedy suppression takes. Of equal scores the first leads.

    Args:
        boxes: Rows of two opposite corners.
        overlap: The greatest intersection over union at which a box survives another.
        floor: What a score must exceed.
    """
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    areas = (high - low).prod(axis=1)
    waiting = np.argsort(-scores, stable=True)
    waiting = waiting if floor is None else waiting[scores[waiting] > floor]
    taken: list[int] = []
    while waiting.size and len(taken) < limit:
        best, rest = waiting[0], waiting[1:]
        taken.append(int(best))
        sides = np.minimum(high[best], high[rest]) - np.maximum(low[best], low[rest])
        shared = np.maximum(sides, 0).prod(axis=1)
        ratios = shared / np.where(shared > 0, areas[best] + areas[rest] - shared, 1)
        waiting = rest[~(ratios > overlap)]
    return taken
