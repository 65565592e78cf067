"""Softmax and attention."""

import loco
from loco import Builder, Declined, Dim, DType, ShapeError, Var, shapes
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.ops.products import require_one_dtype
from loco.dialects.torch.ops.reductions import along, reduced_axes
from loco.symbolic import product


@torch_op("softmax.int", "_softmax", "special_softmax")
def softmax(
    b: Builder, input: Var, dim: int, dtype: DType | None = None, half_to_float: bool = False
) -> Var:
    source = input.astype(loco.float32 if half_to_float else dtype or input.dtype)
    return along(b, source, lambda x: b.softmax(x, axis=dim))


@torch_op("log_softmax.int", "_log_softmax", "special_log_softmax")
def log_softmax(
    b: Builder, input: Var, dim: int, dtype: DType | None = None, half_to_float: bool = False
) -> Var:
    source = input.astype(loco.float32 if half_to_float else dtype or input.dtype)
    return along(b, source, lambda x: b.log_softmax(x, axis=dim))


@torch_op("_safe_softmax")
def safe_softmax(b: Builder, input: Var, dim: int, dtype: DType | None = None) -> Var:
    weights = softmax(b, input, dim, dtype)
    is_masked = input.astype(weights.dtype) == -b.inf
    return b.where(b.all(is_masked, axis=reduced_axes(input, dim), keepdims=True), 0, weights)


@torch_op("scaled_dot_product_attention")
def scaled_dot_product_attention(
    b: Builder,
    query: Var,
    key: Var,
    value: Var,
    attn_mask: Var | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Var:
    require_one_dtype(query, key, value)
    ranks = [x.ndim for x in (query, key, value)]
    if min(ranks) < 2 + enable_gqa:
        raise ShapeError(f"queries, keys and values must have rank {2 + enable_gqa} or more")
    if dropout_p:
        raise Declined("attention with dropout is random; export the model after `eval()`")
    rank = max(*ranks, 4)
    query, key, value = (b.expand_dims(x, range(rank - x.ndim)) for x in (query, key, value))
    batch = b.broadcast_shapes(*[x.shape[:-3] for x in (query, key, value)])
    heads = query.shape[-3]
    if not enable_gqa:
        [shared] = b.broadcast_shapes(key.shape[-3:-2], value.shape[-3:-2])
        [heads] = b.broadcast_shapes([heads], [shared])
    elif (shared := key.shape[-3]) != value.shape[-3]:
        shared = heads
        key, value = (
            b.repeat(x, shapes.divide_evenly(b.reasoner, heads, x.shape[-3]), axis=-3)
            for x in (key, value)
        )

    def with_one_batch_axis(x: Var, count: Dim) -> Var:
        dims = count, *x.shape[-2:]
        return b.reshape(b.broadcast_to(x, (*batch, *dims)), (product(batch), *dims))

    if attn_mask is not None and attn_mask.ndim > 3 and rank > 4:
        attn_mask = with_one_batch_axis(attn_mask, attn_mask.shape[-3])
    query, key, value = map(with_one_batch_axis, (query, key, value), (heads, shared, shared))
    result = b.attention(query, key, value, attn_mask, causal=is_causal, scale=scale)
    return b.reshape(result, (*batch, *result.shape[1:])[-max(ranks) :])
