"""Looking up rows of a table."""

from loco import Builder, Dim, Expanded, ShapeError, Var
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.ops.indexing import index_reduce
from loco.dialects.torch.ops.movement import repeated_positions
from loco.dialects.torch.ops.slicing import size_along
from loco.dialects.torch.ops.views import flatten

_BAG_MODES = {0: "sum", 1: "mean", 2: "amax"}


@torch_op("embedding")
def embedding(
    b: Builder,
    weight: Var,
    indices: Var,
    padding_idx: Dim = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Var:
    if weight.ndim != 2:
        raise ShapeError(f"the weight must have rank 2, not {weight.ndim}")
    return b.take(weight, indices, axis=0)


@torch_op("embedding_dense_backward")
def embedding_dense_backward(
    b: Builder,
    grad_output: Var,
    indices: Var,
    num_weights: Dim,
    padding_idx: Dim,
    scale_grad_by_freq: bool,
) -> Var:
    places, width = flatten(b, indices), grad_output.shape[-1]
    rows = b.reshape(b.widened(grad_output), (places.size, width))
    rows = b.where((places == padding_idx)[:, None], 0, rows)
    table = b.zeros((num_weights, width), dtype=rows.dtype)
    reduce = "mean" if scale_grad_by_freq else "sum"
    summed = index_reduce(b, table, 0, places, rows, reduce, include_self=not scale_grad_by_freq)
    return summed.astype(grad_output.dtype)


@torch_op("_embedding_bag", "_embedding_bag_forward_only")
def pool_bags(
    b: Builder,
    weight: Var,
    indices: Var,
    offsets: Var,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Var | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> Expanded:
    padding = padding_idx if padding_idx >= 0 else None
    return _pooled(
        b, weight, indices, offsets, mode, per_sample_weights, include_last_offset, padding
    )


def _pooled(
    b: Builder,
    weight: Var,
    indices: Var,
    offsets: Var,
    mode: int,
    per_sample_weights: Var | None,
    include_last_offset: bool,
    padding_idx: Dim | None,
) -> Expanded:
    """The other three results are scratch for the backward pass, and differ between devices."""
    if mode not in _BAG_MODES or offsets.ndim != 1:
        raise ShapeError(f"there are no bags of mode {mode} with offsets of rank {offsets.ndim}")
    indices, starts = flatten(b, indices), offsets.astype(b.int64)
    rows = b.widened(embedding(b, weight, indices))
    if per_sample_weights is not None:
        rows = rows * flatten(b, per_sample_weights)[:, None]
    # What is left out goes to a spare bag at the end.
    count = offsets.size - int(include_last_offset)
    lengths = b.diff(b.concat([starts, b.asarray([indices.size])]))
    bags = repeated_positions(b, lengths, indices.size)
    if padding_idx is not None:
        bags = b.where(indices == padding_idx, count, bags)
    empty = b.zeros((count + 1, weight.shape[1]), dtype=rows.dtype)
    pooled = index_reduce(b, empty, 0, bags, rows, _BAG_MODES[mode], include_self=False)
    return [pooled[:-1].astype(weight.dtype), None, None, None]


@torch_op("embedding_bag", "embedding_bag.padding_idx")
def embedding_bag(
    b: Builder,
    weight: Var,
    indices: Var,
    offsets: Var,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Var | None = None,
    include_last_offset: bool = False,
    padding_idx: Dim | None = None,
) -> Expanded:
    if padding_idx is not None and padding_idx < 0:
        padding_idx += size_along(weight, 0)
    return _pooled(
        b, weight, indices, offsets, mode, per_sample_weights, include_last_offset, padding_idx
    )


@torch_op("one_hot")
def one_hot(b: Builder, input: Var, num_classes: Dim = -1) -> Var:
    if input.dtype is not b.int64:
        raise ShapeError(f"classes must be int64, not {input.dtype}")
    count = b.sizes(b.max(input))[0] + 1 if num_classes == -1 else num_classes
    b.require(count >= 1, "there must be a class")
    return (b.expand_dims(input, -1) == b.arange(count)).astype(b.int64)
