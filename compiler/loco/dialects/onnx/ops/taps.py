"""Reading images at computed positions, for the expansions of ops that do not slide evenly."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeAlias

from loco import Dim
from loco.shapes import Window
from loco.symbolic import product

if TYPE_CHECKING:
    from loco.dialects.canonical.builder import Builder, Var

Taps: TypeAlias = "list[tuple[Var, Var]]"
"""The cells along one axis that make up a point's value: an index and a weight for each."""


def summed(terms: Iterable[Var]) -> Var:
    """The sum of one or more values."""
    result: Var = functools.reduce(operator.add, terms)
    return result


def window_taps(b: Builder, windows: Sequence[Window], counts: Sequence[Dim]) -> list[Var]:
    """For each axis, where each tap of each placement lies, as a matrix (taps, placements)."""
    rank, sizes = len(windows), [window.size for window in windows]
    matrices = []
    for axis, (window, count) in enumerate(zip(windows, counts, strict=True)):
        offsets = b.arange(window.size)[:, None] * window.dilation - window.before
        others = [other for other in range(2 * rank) if other % rank != axis]
        positions = b.expand_dims(offsets + b.arange(count) * window.stride, others)
        spread = b.broadcast_to(positions, (*sizes, *counts))
        matrices.append(spread.reshape(product(sizes), product(counts)))
    return matrices


def flat_taps(
    b: Builder, windows: Sequence[Window], lengths: Sequence[Dim], counts: Sequence[Dim]
) -> tuple[Var, Var]:
    """Like `window_taps`: the cells of the flattened image, and whether each is inside it."""
    positions = window_taps(b, windows, counts)
    inside = [(at >= 0) & (at < length) for at, length in zip(positions, lengths, strict=True)]
    return flattened(positions, lengths), functools.reduce(operator.and_, inside)


def flattened(coordinates: Sequence[Var], lengths: Sequence[Dim]) -> Var:
    """The row-major position of a cell."""
    position = coordinates[0]
    for coordinate, length in zip(coordinates[1:], lengths[1:], strict=True):
        position = position * length + coordinate
    return position


def taps_around(b: Builder, points: Var, length: Dim, mode: str, *, zeros: bool) -> Taps:
    """The taps that interpolate at points. Past the edge they repeat it, or with `zeros` vanish."""
    return [
        (
            b.clip(cell, 0, length - 1),
            b.where((cell >= 0) & (cell < length), weight, 0) if zeros else weight,
        )
        for cell, weight in b.interpolation_taps(points, mode)
    ]


def pixel_reader(b: Builder, image: Var) -> Callable[..., Var]:
    """A function from coordinates on the batch and spatial axes to the channels, as a last axis."""
    batch, channels, *lengths = image.shape
    table = b.moveaxis(image, 1, -1).reshape(batch * product(lengths), channels)
    return lambda *coordinates: b.take(table, flattened(coordinates, (batch, *lengths)), axis=0)


def weighted_pixels(b: Builder, image: Var, batch: Var, taps: Sequence[Taps]) -> Iterator[Var]:
    """The terms of an interpolation: pixels times their weight, for each choice of taps."""
    read = pixel_reader(b, image)
    for corner in itertools.product(*taps):
        weight = functools.reduce(operator.mul, [weight for _, weight in corner])
        yield read(batch, *[cell for cell, _ in corner]) * weight[..., None]
