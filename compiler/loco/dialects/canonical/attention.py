"""Attention, and rotary position embedding."""

from __future__ import annotations

from typing import TYPE_CHECKING

from loco import shapes
from loco.dialects.canonical.base import (
    BOOL,
    CANONICAL,
    FLOAT,
    INTEGER,
    FamilyRule,
    dtype_of,
    in_domain,
)
from loco.inference import Context, Results
from loco.ir import Op, Value, op
from loco.shapes import Dims
from loco.symbolic import Dim
from loco.types import TensorType
from loco.types.dtypes import bool_

if TYPE_CHECKING:
    from loco.dialects.canonical.builder import Builder, Operand, Var


@op(CANONICAL)
class Attention(Op):
    """`softmax(scale * query @ key.mT + mask) @ value`, on `(batch, heads, steps, size)` tensors.

    Keys and values may have fewer heads, each of which serves a run of adjacent query heads.
    A query that may see no key gives zeros.

    Attributes:
        mask: Broadcasts to `(batch, heads, queries, keys)`. Bools say which keys may be seen, and
            floats are added to the scores.
        offset: The position of the first query among the keys: one number, or one for each batch
            entry. The default is 0.
        causal: Whether the keys after a query's position are hidden from it.
        scale: By default `1 / sqrt(size)`.
        softcap: Unless it is 0, scores become `softcap * tanh(score / softcap)` before the mask.
    """

    query: Value
    key: Value
    value: Value
    mask: Value | None = None
    offset: Value | None = None
    causal: bool = False
    scale: float | None = None
    softcap: float = 0.0

    def expand(self, b: Builder) -> Var:
        query, key, value, mask = b[self.query], b[self.key], b[self.value], b[self.mask]
        if self.causal:
            offset = 0 if self.offset is None else b[self.offset]
            mask = joint_mask(b, mask, lookahead(b, query, key, offset) <= 0)
            # A back end may have attention with a mask, but not this way of making one.
            return b.attention(query, key, value, mask, scale=self.scale, softcap=self.softcap)
        scores = masked(b, capped(b, scores_of(b, query, key, self.scale), self.softcap), mask)
        weights = b.softmax(scores) if mask is None else softmax_or_zeros(b, scores)
        return weighted_values(b, weights, value).astype(query.dtype)


@op(CANONICAL)
class RotaryEmbedding(Op):
    """Rotates pairs of channels, which lie along the last axis, by the angles of `cos` and `sin`.

    With `n` angles on their last axis, the first `2*n` channels turn and the rest stay. Their other
    axes broadcast to the input's.

    Attributes:
        interleaved: Whether a pair is two neighbours, rather than channels `i` and `n + i`.
    """

    input: Value
    cos: Value
    sin: Value
    interleaved: bool = False

    def expand(self, b: Builder) -> Var:
        x, cos, sin = b[self.input], b[self.cos], b[self.sin]
        count = cos.shape[-1]
        if self.interleaved:
            real, imaginary = x[..., 0 : 2 * count : 2], x[..., 1 : 2 * count : 2]
        else:
            real, imaginary = x[..., :count], x[..., count : 2 * count]
        parts = [real * cos - imaginary * sin, real * sin + imaginary * cos]
        if self.interleaved:
            parts = [b.stack(parts, axis=-1).reshape(*x.shape[:-1], 2 * count)]
        if 2 * count != x.shape[-1]:
            parts.append(x[..., 2 * count :])
        return b.concat(parts, axis=-1) if len(parts) > 1 else parts[0]


def with_heads(b: Builder, x: Var, heads: Dim, *, axis: int = 1) -> Var:
    """`x` with each of its heads repeated, so that it has `heads` of them."""
    copies = shapes.divide_evenly(b.reasoner, heads, x.shape[axis], "the number of heads")
    return x if copies == 1 else b.repeat(x, copies, axis=axis)


def scores_of(b: Builder, query: Var, key: Var, scale: float | None) -> Var:
    """The scaled product of each query with each key, in float32 or wider."""
    query, key, size = b.widened(query), b.widened(key), query.shape[3]
    scaled = query * (default_scale(b, size, query) if scale is None else scale)
    return scaled @ with_heads(b, key, query.shape[1]).mT


def default_scale(b: Builder, size: Dim, like: Var) -> Operand:
    """`1 / sqrt(size)`, to multiply `like` by."""
    if isinstance(size, int):
        return float(max(size, 1) ** -0.5)
    return b.rsqrt(b.asarray(size, like.dtype))


def capped(b: Builder, scores: Var, softcap: float) -> Var:
    """The scores, squeezed smoothly to within `softcap` of zero unless that is 0."""
    return softcap * b.tanh(scores / softcap) if softcap else scores


def masked(b: Builder, scores: Var, mask: Var | None) -> Var:
    """The scores under a mask of either kind."""
    if mask is None:
        return scores
    if mask.dtype is bool_:
        return b.where(mask, scores, -b.inf)
    return scores + mask.astype(scores.dtype)


def joint_mask(b: Builder, first: Var | None, second: Var | None) -> Var | None:
    """The mask that does what both do."""
    if first is None or second is None:
        return second if first is None else first
    if first.dtype is bool_:
        return first & second if second.dtype is bool_ else masked(b, second, first)
    return masked(b, first, second)


def lookahead(b: Builder, query: Var, key: Var, offset: Dim | Var) -> Var:
    """How far each key lies after each query, of which the first is at `offset`, as for a mask."""
    start = b.asarray(offset, b.int64)
    if start.ndim:
        start = start[:, None, None, None]
    return b.arange(key.shape[2]) - (b.arange(query.shape[2])[:, None] + start)


def softmax_or_zeros(b: Builder, scores: Var) -> Var:
    """The softmax of each row, or zeros where every score is masked."""
    is_blind = b.max(scores, axis=-1, keepdims=True) == -b.inf
    return b.where(is_blind, 0, b.softmax(scores))


def weighted_values(b: Builder, weights: Var, value: Var) -> Var:
    """The sum of the values under each query's weights, in float32 or wider."""
    return b.widened(weights) @ with_heads(b, b.widened(value), weights.shape[1])


def attended_dims(context: Context, query: Dims, key: Dims, value: Dims) -> Dims:
    """The dims of the result of attention, heads apart."""
    shapes.same(context, key[:3], value[:3], "keys and values")
    context.unify(query[3], key[3], "the head sizes of queries and keys")
    shapes.divide_evenly(context, query[1], key[1], "the number of query heads")
    return context.unify(query[0], key[0], "batch sizes"), query[1], query[2], value[3]


class AttentionRules(FamilyRule):
    def visit_Attention(self, node: Attention, context: Context) -> Results:
        dtype = dtype_of(context, FLOAT, node.query, node.key)
        dtype_of(context, FLOAT, node.value)
        for operand in node.operands:
            in_domain(context, operand)
        query, key, value = (context.dims(x, 4) for x in (node.query, node.key, node.value))
        dims = attended_dims(context, query, key, value)
        if node.mask is not None:
            dtype_of(context, (*BOOL, *FLOAT), node.mask)
            mask = context.tensor(node.mask).known_dims or ()
            shapes.broadcast_to(context, mask, (*dims[:3], key[2]))
        if node.offset is not None:
            dtype_of(context, INTEGER, node.offset)
            shapes.broadcast_to(context, context.tensor(node.offset).known_dims or (), dims[:1])
        return TensorType(dtype, dims)

    def visit_RotaryEmbedding(self, node: RotaryEmbedding, context: Context) -> Results:
        dtype = dtype_of(context, FLOAT, node.input, node.cos, node.sin)
        dims, cos, sin = (in_domain(context, x).known_dims for x in node.operands)
        if dims is not None and cos is not None and sin is not None:
            angles = shapes.same(context, cos, sin, "the cosines and the sines")
            count = angles[shapes.normalize_axis(-1, len(angles))]
            size = dims[shapes.normalize_axis(-1, len(dims))]
            shapes.broadcast_to(context, angles[:-1], dims[:-1])
            context.require_of(2 * count <= size, count, size, "too many angles for the channels")
        return TensorType(dtype, dims)
