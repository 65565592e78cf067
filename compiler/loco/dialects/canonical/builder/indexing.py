"""Reading and writing elements by position, and subscripts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from loco import shapes
from loco.dialects.canonical.builder.manipulation import ManipulationFunctions
from loco.dialects.canonical.builder.var import Operand, Size, Var
from loco.dialects.canonical.indexing import (
    Combine,
    Gather,
    GatherND,
    PutAlongAxis,
    Scatter,
    ScatterND,
    Slice,
    TakeAlongAxis,
)
from loco.dialects.canonical.searching import NonZero
from loco.errors import ShapeError
from loco.symbolic import Dim, Expr, maximum, minimum
from loco.types.dtypes import bool_, int64

_LEAST, _GREATEST = int64.limits


class _NewAxis(NamedTuple):
    entry: Var | slice


class _Masked(NamedTuple):
    coordinates: Var
    size: Dim


class IndexingFunctions(ManipulationFunctions):
    """A negative index counts from the end. The functions that write return a changed copy."""

    def take(self, x: Var, indices: Any, *, axis: int | None = None) -> Var:
        """The slices at `indices` along an axis, or with None the elements of the flat tensor."""
        x = self.reshape(x, (x.size,)) if axis is None else x
        return self.call(Gather, x, self.asarray(indices), axis or 0)

    def put(self, x: Var, indices: Any, values: Var, *, axis: int = 0) -> Var:
        """`values` where `take` would read. Of equal indices the last wins."""
        return self.call(Scatter, x, self.asarray(indices), values, axis)

    def take_along_axis(self, x: Var, indices: Var, *, axis: int = -1) -> Var:
        """One element for each index, whose other coordinates are its own. Those broadcast."""
        outer = self.broadcast_shapes(*[shapes.with_dim(y.shape, axis, 1) for y in (x, indices)])
        x, indices = (
            self.broadcast_to(y, shapes.with_dim(outer, axis, y.shape[axis])) for y in (x, indices)
        )
        return self.call(TakeAlongAxis, x, indices, axis)

    def put_along_axis(
        self, x: Var, indices: Var, values: Operand, *, axis: int = -1, combine: Combine = "replace"
    ) -> Var:
        """`values` where `take_along_axis` would read, combined with what is there."""
        updates = self.broadcast_to(self.asarray(values, x.dtype), indices.shape)
        return self.call(PutAlongAxis, x, indices, updates, axis, combine)

    def gather_nd(self, x: Var, indices: Var, *, batch_dims: int = 0) -> Var:
        """The slices at tuples of indices, which lie along the last axis of `indices`."""
        return self.call(GatherND, x, indices, batch_dims)

    def scatter_nd(self, x: Var, indices: Var, values: Var, *, combine: Combine = "replace") -> Var:
        """`values` where `gather_nd` would read, combined with what is there."""
        return self.call(ScatterND, x, indices, values, combine)

    def argwhere(self, x: Var) -> Var:
        """The coordinates of each element that is not zero, as the rows of a matrix."""
        return self.call(NonZero, x)

    def nonzero(self, x: Var) -> tuple[Var, ...]:
        """For each axis, the coordinates of the elements that are not zero."""
        return self.unstack(self.argwhere(x), axis=1)

    def slice_along(
        self, x: Var, axis: int, start: Size | None = None, stop: Size | None = None, step: Size = 1
    ) -> Var:
        """`x[start:stop:step]` along one axis."""
        return self._sliced(x, {axis: slice(start, stop, step)})

    def subscript(self, x: Var, key: Any) -> Var:
        """`x[key]`, as numpy reads it."""
        x, entries = self._spelt_out(x, key if isinstance(key, tuple) else (key,))
        x = self._sliced(
            x, {a: entry for a, entry in enumerate(entries) if isinstance(entry, slice)}
        )
        picks = {axis: entry for axis, entry in enumerate(entries) if isinstance(entry, Var)}
        axes = list(picks)
        are_adjacent = not axes or axes[-1] - axes[0] == len(axes) - 1
        arrays = [axis for axis in axes if picks[axis].ndim]
        if not arrays or (len(arrays) == 1 and are_adjacent):
            for axis in reversed(axes):
                x = self.take(x, picks[axis], axis=axis)
            return x
        coordinates = self.broadcast_arrays(*[pick.astype(int64) for pick in picks.values()])
        result = self.gather_nd(
            self.moveaxis(x, axes, range(len(axes))), self.stack(coordinates, axis=-1)
        )
        front = range(coordinates[0].ndim)
        return (
            self.moveaxis(result, front, [a + axes[0] for a in front]) if are_adjacent else result
        )

    def _spelt_out(self, x: Var, key: Sequence[Any]) -> tuple[Var, list[Var | slice]]:
        """`x` with its new axes, and one entry for each axis, with masks as coordinates."""
        entries: list[Any] = []
        for entry in key:
            if entry is None:
                entries.append(_NewAxis(slice(None)))
            elif entry is ... or isinstance(entry, slice):
                entries.append(entry)
            elif (pick := self.asarray(entry)).dtype is not bool_:
                entries.append(pick)
            elif pick.ndim:
                entries += map(_Masked, self.nonzero(pick), pick.shape)
            else:
                entries.append(_NewAxis(*self.nonzero(self.expand_dims(pick))))
        dots = [index for index, entry in enumerate(entries) if entry is ...]
        spare = x.ndim - sum(
            not isinstance(entry, _NewAxis) and entry is not ... for entry in entries
        )
        if spare < 0 or len(dots) > 1:
            raise ShapeError(f"the subscript has too many entries for rank {x.ndim}")
        at = dots[0] if dots else len(entries)
        entries[at : at + 1] = [slice(None)] * spare
        x = self.expand_dims(
            x, [a for a, entry in enumerate(entries) if isinstance(entry, _NewAxis)]
        )
        for entry, size in zip(entries, x.shape, strict=True):
            if isinstance(entry, _Masked):
                self.reasoner.unify(entry.size, size, "the sizes of a mask and its axis")
        return x, [entry[0] if isinstance(entry, tuple) else entry for entry in entries]

    def _sliced(self, x: Var, slices: dict[int, slice]) -> Var:
        fixed: dict[int, tuple[Dim, Dim, int]] = {}
        for axis, entry in slices.items():
            start, stop, step = (
                None if e is None else self._size(e) for e in (entry.start, entry.stop, entry.step)
            )
            if isinstance(step, Expr):
                x = self.take(x, self._positions(x.shape[axis], start, stop, step), axis=axis)
            elif start not in (None, 0) or stop is not None or step not in (None, 1):
                step = 1 if step is None else step
                first, last = (0, _GREATEST) if step > 0 else (_GREATEST, _LEAST)
                fixed[axis] = (
                    first if start is None else start,
                    last if stop is None else stop,
                    step,
                )
        if not fixed:
            return x
        starts, stops, steps = zip(*fixed.values(), strict=True)
        return self.call(Slice, x, tuple(fixed), self._vector(starts), self._vector(stops), steps)

    def _positions(self, size: Dim, start: Dim | None, stop: Dim | None, step: Dim) -> Var:
        """Those of a slice whose step is not a number."""
        lowest = maximum(minimum(step, 0), -1)

        def clamped(end: Dim) -> Dim:
            position = shapes.from_end_if_negative(self.reasoner, end, size)
            return minimum(maximum(position, lowest), size + lowest)

        first = -lowest * (size - 1) if start is None else clamped(start)
        last = size + lowest * (size + 1) if stop is None else clamped(stop)
        return self.arange(first, last, step)
