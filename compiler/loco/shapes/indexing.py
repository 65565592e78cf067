"""Slices, ranges and gathers."""

from collections.abc import Sequence

from loco.errors import Declined, ShapeError
from loco.shapes.axes import Dims, normalize_axis, same
from loco.symbolic import Dim, Expr, Reasoner, ceil_div, indicator, maximum, minimum, select


def range_length(reasoner: Reasoner, start: Dim, stop: Dim, step: Dim = 1) -> Dim:
    """`len(range(start, stop, step))`."""
    if step == 0:
        raise ShapeError("the step cannot be zero")
    if reasoner.proves(step <= 0):
        start, stop, step = stop, start, -step
    elif not reasoner.proves(step >= 0):
        return reasoner.fresh()
    reasoner.require(step >= 1, "the step cannot be zero")
    length = stop - start if step == 1 else ceil_div(stop - start, step)
    return reasoner.simplify(maximum(length, 0))


def from_end_if_negative(reasoner: Reasoner, index: Dim, size: Dim) -> Dim:
    """The position that `index` means on an axis of `size`, before any clamping."""
    if reasoner.proves(index >= 0):
        return index
    if reasoner.proves(index < 0):
        return index + size
    if reasoner.assume(index >= 0):
        return index
    if reasoner.assume(index < 0):
        return index + size
    return select(indicator(index < 0), index + size, index)


def slice_length(
    reasoner: Reasoner, size: Dim, start: Dim | None, stop: Dim | None, step: Dim = 1
) -> Dim:
    """`len(x[start:stop:step])` for an `x` of `size` items, as Python counts it."""
    if not isinstance(step, Expr) and step == 0:
        raise ShapeError("the step cannot be zero")
    forward = reasoner.decide(step >= 0)
    if forward is None:
        return reasoner.fresh(0, size)
    # Clamping the far side of each end only ever empties the slice, which the length does itself.
    low, high = (start, stop) if forward else (stop, start)
    first, last = (0, size) if forward else (-1, size - 1)
    lows: list[Dim] = [first]
    highs: list[Dim] = [last]
    if low is not None:
        lows.append(from_end_if_negative(reasoner, low, size))
    if high is not None:
        highs.append(from_end_if_negative(reasoner, high, size))
    begin, end = reasoner.simplify(maximum(*lows)), reasoner.simplify(minimum(*highs))
    distance = end - begin
    if isinstance(begin, Expr) and begin.depth:  # x[-3:] is min(n, 3), not n - max(n - 3, 0)
        distance = minimum(*[end - low for low in lows])
    return range_length(reasoner, 0, distance, step if forward else -step)


def check_index(reasoner: Reasoner, index: Dim, size: Dim, *, negative: bool = True) -> None:
    """Require an index to lie on an axis of `size`; `negative` lets it count from the end."""
    for inside in (index < size, index >= (-size if negative else 0)):
        if not reasoner.proves(inside):
            reasoner.require(inside, f"index {index} is out of range for size {size}")


def gather(
    reasoner: Reasoner, dims: Sequence[Dim], indices: Sequence[Dim], axis: int, batch_dims: int = 0
) -> Dims:
    """Take slices along `axis`. The first `batch_dims` axes of data and indices pair up."""
    axis = normalize_axis(axis, len(dims))
    if not 0 <= batch_dims <= min(axis, len(indices)):
        raise ShapeError(f"{batch_dims} batch dims do not fit axis {axis} and the indices")
    batch = same(reasoner, dims[:batch_dims], indices[:batch_dims], "data and indices")
    return (*batch, *dims[batch_dims:axis], *indices[batch_dims:], *dims[axis + 1 :])


def gather_nd(
    reasoner: Reasoner, dims: Sequence[Dim], indices: Sequence[Dim], batch_dims: int = 0
) -> Dims:
    """Take slices by tuples of indices, which lie along the last axis of `indices`."""
    if not 0 <= batch_dims < min(len(dims), len(indices)):
        raise ShapeError(
            f"ranks {len(dims)} and {len(indices)} must exceed {batch_dims} batch dims"
        )
    depth = indices[-1]
    if isinstance(depth, Expr):
        raise Declined("the rank depends on the last dim of the indices")
    if batch_dims + depth > len(dims):
        raise ShapeError(f"tuples of {depth} indices do not fit rank {len(dims)}")
    batch = same(reasoner, dims[:batch_dims], indices[:batch_dims], "data and indices")
    return (*batch, *indices[batch_dims:-1], *dims[batch_dims + depth :])
