"""Functions that move elements without looking at them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from loco import shapes
from loco.dialects.canonical.builder.elementwise import ElementwiseFunctions
from loco.dialects.canonical.builder.var import Operand, Size, Var
from loco.dialects.canonical.indexing import Gather, Slice
from loco.dialects.canonical.joining import Pad, PadMode, Split, Stack, TensorConcat, Tile
from loco.dialects.canonical.views import (
    BroadcastTo,
    FixedReshape,
    Reshape,
    Squeeze,
    TensorTranspose,
    Unsqueeze,
)
from loco.errors import Declined, ShapeError
from loco.symbolic import Dim, maximum

Axes = int | Sequence[int]


def axes_of(axis: Axes | None, rank: int) -> tuple[int, ...]:
    """The positions of one axis, of several, or for None of all."""
    given = range(rank) if axis is None else axis if isinstance(axis, Sequence) else [axis]
    return shapes.normalize_axes(given, rank)


class ManipulationFunctions(ElementwiseFunctions):
    """Where one of these would provably change nothing, it returns its operand."""

    def reshape(self, x: Var, shape: Size | Sequence[Size]) -> Var:
        """The same elements under other dims. One -1 takes whatever is left."""
        if isinstance(shape, Var) and shape.tensor.known_dims != ():
            return self.call(Reshape, x, shape)
        dims = self._shape(shape)
        if dims == x.tensor.known_dims:
            return x
        if all(isinstance(dim, int) for dim in dims):
            return self.call(FixedReshape, x, dims)
        return self.call(Reshape, x, self._vector(dims))

    def expand_dims(self, x: Var, axis: Axes = 0) -> Var:
        """Insert an axis of size 1 at each position, which counts in the result."""
        axes = tuple(axis) if isinstance(axis, Sequence) else (axis,)
        return self.call(Unsqueeze, x, axes) if axes else x

    def squeeze(self, x: Var, axis: Axes | None = None) -> Var:
        """Drop axes of size 1: those that are named, or else all."""
        axes = tuple(axis) if isinstance(axis, Sequence) else axis
        return x if axes == () else self.call(Squeeze, x, axes)

    def permute_dims(self, x: Var, axes: Iterable[int]) -> Var:
        """Axis `i` of the result is axis `axes[i]` of `x`."""
        order = tuple(axes)
        order = shapes.normalize_axes(order, len(order))
        is_no_op = order == tuple(range(len(order))) and x.tensor.known_dims is not None
        return x if is_no_op and x.ndim == len(order) else self.call(TensorTranspose, x, order)

    def moveaxis(self, x: Var, source: Axes, destination: Axes) -> Var:
        """Move some axes, and keep the order of the others."""
        moved = axes_of(source, x.ndim)
        order = [axis for axis in range(x.ndim) if axis not in moved]
        for target, axis in sorted(zip(axes_of(destination, x.ndim), moved, strict=True)):
            order.insert(target, axis)
        return self.permute_dims(x, order)

    def matrix_transpose(self, x: Var) -> Var:
        """Swap the last two axes."""
        return self.moveaxis(x, -1, -2)

    def broadcast_to(self, x: Operand, shape: Size | Sequence[Size]) -> Var:
        """Repeat along new leading axes, and along those of size 1."""
        x = self.asarray(x)
        if not isinstance(shape, Var) and self._shape(shape) == x.tensor.known_dims:
            return x
        return self.call(BroadcastTo, x, self._vector(shape))

    def broadcast_arrays(self, *arrays: Operand) -> list[Var]:
        """Each operand, broadcast to the shape that they share."""
        values = [self.asarray(x) for x in arrays]
        shape = self.broadcast_shapes(*[x.shape for x in values])
        return [self.broadcast_to(x, shape) for x in values]

    def meshgrid(self, *arrays: Var, indexing: str = "xy") -> list[Var]:
        """A grid for each vector. With "xy" the first two axes are swapped."""
        places = list(range(len(arrays)))
        if indexing == "xy":
            places[:2] = places[:2][::-1]
        others = [[axis for axis in range(len(arrays)) if axis != place] for place in places]
        return self.broadcast_arrays(*map(self.expand_dims, arrays, others))

    def concat(self, arrays: Sequence[Operand], *, axis: int | None = 0) -> Var:
        """Join along an axis, or with None flat."""
        parts = self.promote(*arrays)
        if axis is None:
            parts = [self.reshape(part, (part.size,)) for part in parts]
        if any(part.tensor.known_dims == () for part in parts):
            raise ShapeError("scalars have no axis to be joined along; use `stack`")
        return self.call(TensorConcat, parts, axis or 0)

    def stack(self, arrays: Sequence[Operand], *, axis: int = 0) -> Var:
        """Join tensors of one shape along a new axis."""
        return self.call(Stack, self.promote(*arrays), axis)

    def split(self, x: Var, sizes: int | Var | Sequence[Size], *, axis: int = 0) -> list[Var]:
        """Cut an axis into a number of equal pieces, or into pieces of the given sizes."""
        if isinstance(sizes, int):
            return self.call_all(Split, x, sizes, axis)
        dims = self._shape(sizes)
        return self.call_all(Split, x, len(dims), axis, self._vector(dims))

    def unstack(self, x: Var, *, axis: int = 0) -> tuple[Var, ...]:
        """Each slice along an axis, whose size must be a number."""
        count = x.shape[shapes.normalize_axis(axis, x.ndim)]
        if not isinstance(count, int):
            raise Declined(f"an axis of size {count} cannot be taken apart; use `scan`")
        return tuple(self.call(Gather, x, self._scalar(index), axis) for index in range(count))

    def tile(self, x: Var, repetitions: Var | Sequence[Size]) -> Var:
        """Repeat the whole of each axis."""
        if isinstance(repetitions, Var):
            return self.call(Tile, x, repetitions)
        counts = self._shape(repetitions)
        x = self.expand_dims(x, range(max(len(counts) - x.ndim, 0)))
        return self.call(Tile, x, self._vector((1,) * (x.ndim - len(counts)) + counts))

    def repeat(self, x: Var, repeats: Size, *, axis: int | None = None) -> Var:
        """Repeat each element along an axis, or with None in the flattened tensor."""
        x = self.reshape(x, (x.size,)) if axis is None else x
        dims, count, at = x.shape, self._size(repeats), shapes.normalize_axis(axis or 0, x.ndim)
        spread = self.broadcast_to(
            self.expand_dims(x, at + 1), (*dims[: at + 1], count, *dims[at + 1 :])
        )
        return self.reshape(spread, shapes.with_dim(dims, at, dims[at] * count))

    def flip(self, x: Var, *, axis: Axes | None = None) -> Var:
        """Reverse the order along some axes, or along all."""
        axes = axes_of(axis, x.ndim)
        return self.call(Slice, x, axes, step=-1) if axes else x

    def roll(self, x: Var, shift: Size | Sequence[Size], *, axis: Axes | None = None) -> Var:
        """Shift along axes, or with None in the flattened tensor. What falls off comes back."""
        if axis is None:
            return self.reshape(self.roll(self.reshape(x, (x.size,)), shift, axis=0), x.shape)
        axes, shifts = axes_of(axis, x.ndim), self._shape(shift)
        for at, amount in zip(axes, shifts * (len(axes) if len(shifts) == 1 else 1), strict=True):
            size = x.shape[at]
            x = self.call(Gather, x, (self.arange(size) - amount) % maximum(size, 1), at)
        return x

    def pad(
        self,
        x: Var,
        pad_width: Sequence[tuple[Size, Size]],
        mode: PadMode = "constant",
        *,
        constant_values: Operand | None = None,
    ) -> Var:
        """Add a border of (before, after) to each axis, as numpy does. A negative amount crops."""
        before, after = (self._shape([pair[end] for pair in pad_width]) for end in (0, 1))
        if len(before) == len(x.tensor.known_dims or ()) and {*before, *after} <= {0}:
            return x
        filler = None if constant_values is None else self.asarray(constant_values, x.dtype)
        return self.call(Pad, x, self._vector(before), self._vector(after), filler, mode)

    def tril(self, x: Var, *, k: Size = 0) -> Var:
        """Zero what lies above diagonal `k` of each matrix."""
        return self.where(self._diagonals(x) <= k, x, self.asarray(0, x.dtype))

    def triu(self, x: Var, *, k: Size = 0) -> Var:
        """Zero what lies below diagonal `k` of each matrix."""
        return self.where(self._diagonals(x) >= k, x, self.asarray(0, x.dtype))

    def _diagonals(self, x: Var) -> Var:
        if x.ndim < 2:
            raise ShapeError(f"the input must have rank 2 or more, not {x.ndim}")
        rows: Dim = x.shape[-2]
        return self.arange(x.shape[-1]) - self.expand_dims(self.arange(rows), 1)
