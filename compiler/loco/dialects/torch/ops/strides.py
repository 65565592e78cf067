"""Ops that see a tensor's memory, which loco does not track.

Each has a meaning only for a dense operand: one that is contiguous and fills its storage. So each
goes by `loco.dense.` and its name, for a reader that has made sure of that.
"""

from collections.abc import Sequence

from loco import Builder, Dim, ShapeError, Var, shapes
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.ops.mutation import positions, write_at
from loco.dialects.torch.ops.views import flatten
from loco.symbolic import maximum, product


@torch_op("loco.dense.as_strided", "loco.dense.as_strided_copy")
def as_strided(
    b: Builder,
    input: Var,
    size: Sequence[Dim],
    stride: Sequence[Dim],
    storage_offset: Dim | None = None,
) -> Var:
    if len(size) != len(stride):
        raise ShapeError(f"{len(stride)} strides do not fit rank {len(size)}")
    places = b.asarray(0 if storage_offset is None else storage_offset)
    for count, step in zip(shapes.non_negative(b.reasoner, size), stride, strict=True):
        b.require(step >= 0, "a stride cannot be negative")
        places = b.expand_dims(places, -1) + b.arange(count) * step
    return b.take(input, places)


@torch_op("loco.dense.as_strided_scatter")
def as_strided_scatter(
    b: Builder,
    input: Var,
    src: Var,
    size: Sequence[Dim],
    stride: Sequence[Dim],
    storage_offset: Dim | None = None,
) -> Var:
    return write_at(b, input, as_strided(b, positions(b, input), size, stride, storage_offset), src)


@torch_op("loco.dense.resize")
def resize_storage(b: Builder, input: Var, size: Sequence[Dim]) -> Var:
    """The elements that it adds, which torch leaves unset, are zeros."""
    return b.reshape(b.pad(flatten(b, input), [(0, product(size) - input.size)]), size)


@torch_op("loco.dense.sym_stride.int")
def sym_stride(b: Builder, input: Var, dim: int) -> Var:
    inner = input.shape[shapes.normalize_axis(dim, input.ndim) + 1 :]
    return b.asarray(product([maximum(size, 1) for size in inner]), b.int64)


@torch_op("loco.dense.sym_storage_offset")
def sym_storage_offset(b: Builder, input: Var) -> Var:
    return b.asarray(0, b.int64)


@torch_op("loco.dense.sym_is_contiguous")
def sym_is_contiguous(b: Builder, input: Var) -> Var:
    """For the default memory format only."""
    return b.asarray(True)
