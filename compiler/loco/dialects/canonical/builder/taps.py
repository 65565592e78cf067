"""Reading and writing images at computed positions, for what does not slide evenly."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias

from loco import shapes
from loco.dialects.canonical.builder.var import Var
from loco.dialects.canonical.builder.windows import WindowFunctions
from loco.errors import ShapeError
from loco.shapes import Window
from loco.symbolic import Dim, maximum, product

Taps: TypeAlias = list[tuple[Var, Var]]
"""The cells along one axis that make up a point's value: an index and a weight for each."""
Outside: TypeAlias = Literal["zeros", "border", "reflection"]


class TapFunctions(WindowFunctions):
    """A tap is one cell of a window, or one of those between which a point is interpolated."""

    def window_taps(self, windows: Sequence[Window], counts: Sequence[Dim]) -> list[Var]:
        """For each axis, where each tap of each placement lies, as a matrix (taps, placements)."""
        offsets = [self.arange(w.size)[:, None] * w.dilation - w.before for w in windows]
        triples = zip(offsets, counts, windows, strict=True)
        return self.crossed_taps([at + self.arange(count) * w.stride for at, count, w in triples])

    def crossed_taps(self, positions: Sequence[Var]) -> list[Var]:
        """Repeat each axis's matrix (taps, placements) for the taps and placements of the rest."""
        rank, matrices = len(positions), []
        sizes, counts = zip(*[matrix.shape for matrix in positions], strict=True)
        for axis, matrix in enumerate(positions):
            others = [other for other in range(2 * rank) if other % rank != axis]
            spread = self.broadcast_to(self.expand_dims(matrix, others), (*sizes, *counts))
            matrices.append(spread.reshape(product(sizes), product(counts)))
        return matrices

    def window_argmax(self, x: Var, peaks: Var, taps: Sequence[Var]) -> Var:
        """Where in its flattened plane each of a pool's `peaks` lies, given its `window_taps`.

        That is the first greatest cell of the window, or its last NaN.
        """
        values, cells, inside = self._read_taps(x, taps)
        marks = values == peaks.reshape(*x.shape[:2], 1, cells.shape[1])
        if x.dtype.is_float:
            marks = self.where(self.isnan(values), self.arange(cells.shape[0])[:, None] + 2, marks)
            marks = self.where(inside, marks, 0)
        else:
            marks &= inside
        winners = self.argmax(marks, axis=2).reshape(product(x.shape[:2]), cells.shape[1])
        return self.take_along_axis(cells, winners, axis=0).reshape(peaks.shape)

    def unfold(self, x: Var, windows: Sequence[Window], counts: Sequence[Dim] | None = None) -> Var:
        """The patches under a window, as (batch, channels * taps, placements). Padding is zero.

        Args:
            counts: The number of placements on each axis. By default, all that fit.
        """
        batch, channels, *lengths = x.shape
        taps = self.window_taps(windows, counts or self._placements(windows, lengths))
        values, cells, inside = self._read_taps(x, taps)
        if counts or any((window.before, window.after) != (0, 0) for window in windows):
            values = self.where(inside, values, self.asarray(0, x.dtype))
        return values.reshape(batch, channels * cells.shape[0], cells.shape[1])

    def fold(
        self,
        x: Var,
        windows: Sequence[Window],
        lengths: Sequence[Dim],
        counts: Sequence[Dim] | None = None,
    ) -> Var:
        """The image of `lengths` in which each cell sums what `unfold` would read from it."""
        batch, rows, columns = self.reasoner.dims(x.value, 3)
        counts = counts or self._placements(windows, lengths)
        self.reasoner.unify(columns, product(counts), "the numbers of columns and of blocks")
        size = product(window.size for window in windows)
        channels = shapes.divide_evenly(self.reasoner, rows, size, "the number of rows")
        cells, inside = _flat_taps(self.window_taps(windows, counts), lengths)
        planes, area = batch * channels, product(lengths)
        # What falls into the padding goes to a spare cell at the end.
        targets = self.where(inside, cells, area).reshape(1, cells.size)
        sums = self.put_along_axis(
            self.zeros((planes, area + 1), dtype=x.dtype),
            self.broadcast_to(targets, (planes, cells.size)),
            x.reshape(planes, cells.size),
            combine="add",
        )
        return sums[:, :area].reshape(batch, channels, *lengths)

    def taps_around(
        self, points: Var, length: Dim, mode: str, outside: Outside, *, aligned: bool = False
    ) -> Taps:
        """The taps that interpolate at points on an axis. If `aligned`, edge cells are mirrors."""
        taps = self.interpolation_taps(points, mode)
        if outside == "reflection":
            period = maximum(2 * (length - aligned), 1)
            taps = [(cell % period, weight) for cell, weight in taps]
            return [(self.minimum(at, period - 1 + aligned - at), weight) for at, weight in taps]
        if outside == "zeros":
            taps = [(at, self.where((at >= 0) & (at < length), weight, 0)) for at, weight in taps]
        return [(self.clip(cell, 0, length - 1), weight) for cell, weight in taps]

    def pixel_reader(self, image: Var) -> Callable[..., Var]:
        """A function from coordinates on the batch and spatial axes to the channels, put last."""
        batch, channels, *lengths = image.shape
        table = self.moveaxis(image, 1, -1).reshape(batch * product(lengths), channels)
        return lambda *at: self.take(table, _flattened(at, (batch, *lengths)), axis=0)

    def weighted_pixels(self, image: Var, batch: Var, taps: Sequence[Taps]) -> list[Var]:
        """The terms of an interpolation: pixels times their weight, for each choice of taps."""
        read, terms = self.pixel_reader(image), []
        for corner in itertools.product(*taps):
            weight = functools.reduce(operator.mul, [weight for _, weight in corner])
            terms.append(read(batch, *[cell for cell, _ in corner]) * weight[..., None])
        return terms

    def grid_sample(
        self,
        x: Var,
        grid: Var,
        *,
        mode: str = "linear",
        outside: Outside = "zeros",
        align_corners: bool = False,
    ) -> Var:
        """Interpolate at the points of a grid of shape (batch, *sizes, coordinates).

        A point lists the last axis first. -1 and 1 are the image's edges, or with `align_corners`
        the centres of the cells there.
        """
        grid, taps = self.widened(grid), []
        image = self.widened(x) if x.dtype.is_float else x.astype(grid.dtype)
        batch, *_, rank = self.reasoner.dims(grid.value, x.ndim)
        self.reasoner.unify(rank, x.ndim - 2, "the numbers of coordinates and of spatial axes")
        for axis, length in enumerate(x.shape[2:]):
            unit = grid[..., -1 - axis].astype(image.dtype) + 1
            points = unit / 2 * (length - 1) if align_corners else (unit * length - 1) / 2
            taps.append(self.taps_around(points, length, mode, outside, aligned=align_corners))
        batch = self.reasoner.unify(x.shape[0], batch, "batch sizes")
        index = self.expand_dims(self.arange(batch), range(1, x.ndim - 1))
        first, *others = self.weighted_pixels(image, index, taps)
        return self.moveaxis(sum(others, first), -1, 1).astype(x.dtype)

    def affine_grid(
        self, theta: Var, lengths: Sequence[Dim], *, align_corners: bool = False, lone: float = 0
    ) -> Var:
        """The grid for `grid_sample` to which each of a batch of matrices moves an image's cells.

        Args:
            lone: Where the cell lies that is alone on its axis, if corners are aligned.
        """
        matrix, axes = self.widened(theta).mT, []
        for length in lengths:
            back = (length - 1 - self.arange(length, dtype=matrix.dtype)) * 2
            if align_corners:
                axes.append(self.where(length > 1, 1 - back / maximum(length - 1, 1), lone))
            else:
                axes.append(1 - (back + 1) / length)
        points = self.stack(self.meshgrid(*axes, indexing="ij")[::-1], axis=-1)
        moved = points.reshape(product(lengths), len(lengths)) @ matrix[:, :-1] + matrix[:, -1:]
        return moved.reshape(theta.shape[0], *lengths, len(lengths)).astype(theta.dtype)

    def _placements(self, windows: Sequence[Window], lengths: Sequence[Dim]) -> list[Dim]:
        if len(lengths) != len(windows):
            raise ShapeError(f"a window of {len(windows)} axes cannot slide over {len(lengths)}")
        return [w.count(self.reasoner, n) for w, n in zip(windows, lengths, strict=True)]

    def _read_taps(self, x: Var, taps: Sequence[Var]) -> tuple[Var, Var, Var]:
        """The values as (batch, channels, taps, placements), their cells, and which are inside."""
        batch, channels, *lengths = x.shape
        cells, inside = _flat_taps(taps, lengths)
        planes = x.reshape(batch, channels, product(lengths))
        return self.take(planes, self.where(inside, cells, 0), axis=2), cells, inside


def _flat_taps(taps: Sequence[Var], lengths: Sequence[Dim]) -> tuple[Var, Var]:
    """The cells of the flattened image, and whether each is inside it."""
    inside = [(at >= 0) & (at < length) for at, length in zip(taps, lengths, strict=True)]
    return _flattened(taps, lengths), functools.reduce(operator.and_, inside)


def _flattened(coordinates: Sequence[Var], lengths: Sequence[Dim]) -> Var:
    """The row-major position of a cell."""
    position = coordinates[0]
    for coordinate, length in zip(coordinates[1:], lengths[1:], strict=True):
        position = position * length + coordinate
    return position
