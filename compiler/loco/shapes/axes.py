"""Axes and ranks, and the operations that only add, drop or reorder axes."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from loco.errors import Declined, ShapeError
from loco.symbolic import Dim, Reasoner, equal

Dims: TypeAlias = tuple[Dim, ...]


def normalize_axis(axis: int, rank: int) -> int:
    """The position of `axis`, which counts from the end if negative."""
    if not -rank <= axis < rank:
        raise ShapeError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def normalize_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    """The positions of several axes, which must all differ."""
    axes = tuple(axes)
    positions = tuple(normalize_axis(axis, rank) for axis in axes)
    if len(set(positions)) < len(positions):
        raise ShapeError(f"axes {list(axes)} name one axis twice")
    return positions


def with_dim(dims: Sequence[Dim], axis: int, size: Dim) -> Dims:
    """The dims with one of them replaced."""
    axis = normalize_axis(axis, len(dims))
    return (*dims[:axis], size, *dims[axis + 1 :])


def same(reasoner: Reasoner, first: Sequence[Dim], second: Sequence[Dim], what: str = "") -> Dims:
    """Require two shapes to be equal. `what` names them in an error."""
    suffix = what and f" of {what}"
    if len(first) != len(second):
        raise ShapeError(f"ranks{suffix} differ: {len(first)} and {len(second)}")
    if first == second:
        return tuple(first)
    return tuple(
        a if a == b else reasoner.unify(a, b, f"dims{suffix} on axis {axis}")
        for axis, (a, b) in enumerate(zip(first, second, strict=True))
    )


def transpose(dims: Sequence[Dim], perm: Sequence[int]) -> Dims:
    """Axis `i` of the result is axis `perm[i]` of the input."""
    if len(perm) != len(dims):
        raise ShapeError(f"permutation {list(perm)} does not fit rank {len(dims)}")
    return tuple(dims[axis] for axis in normalize_axes(perm, len(dims)))


def unsqueeze(dims: Sequence[Dim], axes: Sequence[int]) -> Dims:
    """Insert a 1 at each of `axes`, which are positions in the result."""
    result = list(dims)
    for axis in sorted(normalize_axes(axes, len(dims) + len(axes))):
        result.insert(axis, 1)
    return tuple(result)


def squeeze(reasoner: Reasoner, dims: Sequence[Dim], axes: Iterable[int] | None) -> Dims:
    """Drop `axes`, which must have size 1. With None drop every 1, or decline if unsure."""
    if axes is None:
        ones = [reasoner.decide(equal(dim, 1)) for dim in dims]
        if None in ones:
            raise Declined("the rank depends on which dims are 1")
        return tuple(dim for dim, is_one in zip(dims, ones, strict=True) if not is_one)
    dropped = {normalize_axis(axis, len(dims)) for axis in axes}
    for axis in sorted(dropped):
        reasoner.unify(dims[axis], 1, f"squeezed axis {axis} must have size 1, but the sizes")
    return tuple(dim for axis, dim in enumerate(dims) if axis not in dropped)


def reduce(dims: Sequence[Dim], axes: Iterable[int] | None, keep_dims: bool) -> Dims:
    """Reduce over `axes`, or over all of them if None."""
    gone = range(len(dims)) if axes is None else {normalize_axis(a, len(dims)) for a in axes}
    return tuple(
        1 if a in gone else dim for a, dim in enumerate(dims) if keep_dims or a not in gone
    )
