"""Joining, splitting, padding and repeating."""

from collections.abc import Sequence

from loco.errors import Declined, ShapeError
from loco.shapes.axes import Dims, normalize_axis, same, with_dim
from loco.symbolic import Dim, Reasoner, equal, total


def concat(reasoner: Reasoner, shapes: Sequence[Sequence[Dim] | None], axis: int) -> Dims:
    """Join along an existing axis. None is a shape of unknown rank, which must fit the others."""
    if not shapes:
        raise ShapeError("there is nothing to concatenate")
    known = [dims for dims in shapes if dims is not None]
    if not known:
        raise Declined("the rank is unknown")
    for dims in known:
        if len(dims) != len(known[0]):
            raise ShapeError(f"ranks differ: {len(known[0])} and {len(dims)}")
    axis = normalize_axis(axis, len(known[0]))
    size = total([dims[axis] for dims in known])
    if len(known) < len(shapes):
        size += reasoner.fresh()
    result = with_dim(known[0], axis, size)
    if len(result) > 1:
        for dims in known[1:]:
            result = same(reasoner, result, with_dim(dims, axis, size))
    return result


def stack(reasoner: Reasoner, shapes: Sequence[Sequence[Dim]], axis: int) -> Dims:
    """Join equal shapes along a new axis."""
    if not shapes:
        raise ShapeError("there is nothing to stack")
    result = tuple(shapes[0])
    for dims in shapes[1:]:
        result = same(reasoner, result, dims)
    axis = normalize_axis(axis, len(result) + 1)
    return (*result[:axis], len(shapes), *result[axis:])


def divide_evenly(reasoner: Reasoner, size: Dim, parts: Dim, what: str = "the size") -> Dim:
    """`size / parts`, which must leave no remainder."""
    reasoner.require(parts >= 1, f"{what} {size} cannot be divided by {parts}")
    reasoner.require(equal(size % parts, 0), f"{what} {size} must be a multiple of {parts}")
    return size // parts


def split(reasoner: Reasoner, dims: Sequence[Dim], axis: int, sizes: Sequence[Dim]) -> list[Dims]:
    """Cut one axis into pieces of the given sizes."""
    axis = normalize_axis(axis, len(dims))
    non_negative(reasoner, sizes, "a piece")
    reasoner.unify(dims[axis], total(sizes), "the axis and the sum of its pieces")
    return [with_dim(dims, axis, size) for size in sizes]


def non_negative(reasoner: Reasoner, sizes: Sequence[Dim], what: str = "a dim") -> Dims:
    """Require values to be usable as sizes."""
    for size in sizes:
        if not reasoner.proves(size >= 0):
            reasoner.require(size >= 0, f"{what} cannot have size {size}")
    return tuple(sizes)


def pad(
    reasoner: Reasoner, dims: Sequence[Dim], before: Sequence[Dim], after: Sequence[Dim]
) -> Dims:
    """Grow each axis at both ends. A negative amount crops."""
    if not len(dims) == len(before) == len(after):
        raise ShapeError(f"{len(before)} and {len(after)} pads do not fit rank {len(dims)}")
    padded = [total(sizes) for sizes in zip(dims, before, after, strict=True)]
    return non_negative(reasoner, padded, "a padded axis")


def tile(reasoner: Reasoner, dims: Sequence[Dim], repeats: Sequence[Dim]) -> Dims:
    """Repeat along each axis."""
    if len(dims) != len(repeats):
        raise ShapeError(f"{len(repeats)} repeats do not fit rank {len(dims)}")
    non_negative(reasoner, repeats, "a repeat")
    return tuple(dim * count for dim, count in zip(dims, repeats, strict=True))
