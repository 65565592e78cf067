"""Moving blocks of a batch of images between space and another axis."""

from collections.abc import Sequence

from loco.errors import ShapeError
from loco.shapes.axes import Dims, with_dim
from loco.shapes.joining import divide_evenly
from loco.symbolic import Dim, Reasoner, product


def fold_blocks(
    reasoner: Reasoner, dims: Sequence[Dim], axes: Sequence[int], blocks: Sequence[Dim], into: int
) -> Dims:
    """Cut each of `axes` into blocks, whose elements move to the axis `into`.

    This is space to depth if `into` is the channel axis, and space to batch if it is the first.
    """
    _check_blocks(reasoner, axes, blocks)
    result = with_dim(dims, into, dims[into] * product(blocks))
    for axis, block in zip(axes, blocks, strict=True):
        result = with_dim(result, axis, divide_evenly(reasoner, dims[axis], block))
    return result


def unfold_blocks(
    reasoner: Reasoner, dims: Sequence[Dim], axes: Sequence[int], blocks: Sequence[Dim], out_of: int
) -> Dims:
    """The inverse of `fold_blocks`: depth to space, or batch to space."""
    _check_blocks(reasoner, axes, blocks)
    result = with_dim(dims, out_of, divide_evenly(reasoner, dims[out_of], product(blocks)))
    for axis, block in zip(axes, blocks, strict=True):
        result = with_dim(result, axis, dims[axis] * block)
    return result


def _check_blocks(reasoner: Reasoner, axes: Sequence[int], blocks: Sequence[Dim]) -> None:
    if len(axes) != len(blocks):
        raise ShapeError(f"{len(blocks)} block sizes do not fit {len(axes)} axes")
    for block in blocks:
        reasoner.require(block >= 1, f"a block cannot have size {block}")
