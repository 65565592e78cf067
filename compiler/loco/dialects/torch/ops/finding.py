"""Finding elements: those that are not zero, distinct ones, and places in a sorted sequence."""

from loco import Builder, Dim, ShapeError, Var, shapes
from loco.dialects.torch.arguments import Operand
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.ops.views import atleast_1d, flatten
from loco.dialects.torch.promotion import promoted

_MAX_COMPARED = 64  # a longer sequence is merged, so that memory stays linear


@torch_op("nonzero", "argwhere")
def nonzero(b: Builder, input: Var) -> Var:
    return b.argwhere(input) if input.ndim else b.argwhere(atleast_1d(b, input))[:, :0]


@torch_op("nonzero_numpy")
def nonzero_numpy(b: Builder, input: Var) -> list[Var]:
    return list(b.nonzero(atleast_1d(b, input)))


@torch_op("where")
def where_true(b: Builder, condition: Var) -> list[Var]:
    return nonzero_numpy(b, condition)


@torch_op("nonzero_static")
def nonzero_static(b: Builder, input: Var, size: Dim, fill_value: int = -1) -> Var:
    filler = b.full((size, input.ndim), fill_value, dtype=b.int64)
    return b.concat([nonzero(b, input), filler])[:size]


@torch_op("_unique2", "_unique")
def unique(
    b: Builder,
    input: Var,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> list[Var]:
    found, nothing = b.unique_all(input), b.zeros(0, dtype=b.int64)
    inverse = found.inverse_indices if return_inverse else nothing
    return [found.values, inverse, found.counts if return_counts else nothing]


@torch_op("unique_dim")
def unique_dim(
    b: Builder,
    input: Var,
    dim: int,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> list[Var]:
    found = b.unique_all(input, axis=dim)
    return [found.values, found.inverse_indices, found.counts]


@torch_op("searchsorted.Tensor", "searchsorted.Scalar")
def searchsorted(
    b: Builder,
    sorted_sequence: Var,
    input: Operand,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Var | None = None,
) -> Var:
    if side not in (None, "left", "right") or (right and side == "left"):
        raise ShapeError(f"the side cannot be {side!r}")
    if not sorted_sequence.ndim:
        raise ShapeError("the sequence must have an axis")
    sequence, x = promoted(b, sorted_sequence, input)
    if sorter is not None:
        sequence = b.take_along_axis(sequence, sorter)
    values = flatten(b, x) if sequence.ndim == 1 else x
    shapes.same(b.reasoner, sequence.shape[:-1], values.shape[:-1], "the sequences and the values")
    places = _count_before(b, sequence, values, right or side == "right")
    return b.reshape(places, x.shape).astype(b.int32 if out_int32 else b.int64)


def _count_before(b: Builder, sequence: Var, values: Var, with_equal: bool) -> Var:
    """For each value, how many elements of its sequence are less, or also equal."""
    length = sequence.shape[-1]
    if isinstance(length, int) and length <= _MAX_COMPARED:
        bounds, x = b.expand_dims(sequence, -2), b.expand_dims(values, -1)
        return length - b.sum(bounds > x if with_equal else bounds >= x, axis=-1)
    order = b.argsort(b.concat([sequence, values] if with_equal else [values, sequence], axis=-1))
    count = values.shape[-1]
    passed = b.cumulative_sum(order < length if with_equal else order >= count, axis=-1)
    places = b.put_along_axis(passed, order, passed)
    return places[..., length:] if with_equal else places[..., :count]


@torch_op("bucketize.Tensor", "bucketize.Scalar")
def bucketize(
    b: Builder, input: Operand, boundaries: Var, out_int32: bool = False, right: bool = False
) -> Var:
    if boundaries.ndim != 1:
        raise ShapeError(f"the boundaries must have rank 1, not {boundaries.ndim}")
    return searchsorted(b, boundaries, input, out_int32, right)
