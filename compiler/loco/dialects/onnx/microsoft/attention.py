"""onnxruntime's attention ops."""

from loco import (
    Builder,
    Context,
    Declined,
    Dim,
    Expanded,
    Results,
    ShapeInferenceRule,
    TensorType,
    Value,
    Var,
    op,
    shapes,
)
from loco.dialects.canonical.attention import joint_mask, lookahead, masked, scores_of
from loco.dialects.onnx.microsoft.base import MICROSOFT
from loco.dialects.onnx.ops.attention import (
    appended,
    heads_apart,
    heads_together,
    rotated,
    split_heads,
    with_past,
)
from loco.dialects.onnx.ops.base import Ints, OnnxNode, OnnxOp
from loco.shapes import Dims
from loco.symbolic import equal


@op(MICROSOFT, family=True, kw_only=True)
class PaddedAttention(OnnxNode):
    """Attention in which padding gets a low score, `mask_filter_value`, and is not quite hidden."""

    num_heads: int
    mask_filter_value: float = -10000.0
    scale: float | None = None
    unidirectional: int = 0

    def _attended(
        self, b: Builder, query: Var, key: Var, value: Var, mask: Var | None, offset: Dim
    ) -> Var:
        causal = bool(self.unidirectional)
        if causal and not b.proves(equal(offset + query.shape[2], key.shape[2])):
            mask, causal = joint_mask(b, mask, _in_order(b, query, key, offset)), False
        output = b.attention(
            query, key, value, mask, causal=causal, offset=offset, scale=self.scale or None
        )
        return heads_together(b, output)

    def _mask(
        self, b: Builder, padding: Value | None, bias: Value | None, query: Var, key: Var
    ) -> Var | None:
        """What is added to the scores."""
        if padding is None:
            return b[bias]
        is_real = _unpadded(b, b[padding], query, key.shape[2])
        penalty = b.where(is_real, b.asarray(0, query.dtype), self.mask_filter_value)
        return joint_mask(b, penalty, b[bias])


@op(MICROSOFT, family=True, kw_only=True)
class ProjectedAttention(PaddedAttention):
    """Attention with its own projection, whose cache holds keys and values together."""

    past_present_share_buffer: int = 0
    qkv_hidden_sizes: Ints | None = None
    do_rotary: int = 0
    rotary_embedding_dim: int = 0

    def _from_projection(
        self,
        b: Builder,
        projection: Var,
        padding: Value | None,
        past: Value | None,
        bias: Value | None = None,
        filled: Value | None = None,
    ) -> Expanded:
        if self.do_rotary:
            raise Declined("the angles of do_rotary are not specified")
        parts = b.split(projection, self.qkv_hidden_sizes or 3, axis=2)
        query, *new = (heads_apart(b, part, self.num_heads) for part in parts)
        pasts = [None, None] if past is None else [b[past][0], b[past][1]]
        count = b.sizes(b[filled])[0] if filled and self.past_present_share_buffer else None
        (key, key_cache), (value, value_cache) = (
            _cached(b, *pair, count) for pair in zip(pasts, new, strict=True)
        )
        mask = self._mask(b, padding, bias, query, key)
        output = self._attended(b, query, key, value, mask, key.shape[2] - query.shape[2])
        return output, b.stack([key_cache, value_cache]) if self.outputs > 1 else None


@op(MICROSOFT)
class Attention(ProjectedAttention):
    x: Value
    weights: Value
    bias: Value | None = None
    mask_index: Value | None = None
    past: Value | None = None
    attention_bias: Value | None = None
    past_sequence_length: Value | None = None

    def expand(self, b: Builder) -> Expanded:
        projection = b[self.x] @ b[self.weights]
        if self.bias is not None:
            projection = projection + b[self.bias]
        return self._from_projection(
            b,
            projection,
            self.mask_index,
            self.past,
            self.attention_bias,
            self.past_sequence_length,
        )


@op(MICROSOFT)
class QAttention(ProjectedAttention):
    x: Value
    weights: Value
    bias: Value
    input_scale: Value
    weight_scale: Value
    mask_index: Value | None = None
    input_zero_point: Value | None = None
    weight_zero_point: Value | None = None
    past: Value | None = None

    def expand(self, b: Builder) -> Expanded:
        x = b.dequantize(b[self.x], b[self.input_scale], b[self.input_zero_point])
        weights = b.dequantize(b[self.weights], b[self.weight_scale], b[self.weight_zero_point])
        return self._from_projection(b, x @ weights + b[self.bias], self.mask_index, self.past)


@op(MICROSOFT)
class MultiHeadAttention(PaddedAttention):
    query: Value
    key: Value | None = None
    value: Value | None = None
    bias: Value | None = None
    key_padding_mask: Value | None = None
    attention_bias: Value | None = None
    past_key: Value | None = None
    past_value: Value | None = None
    past_sequence_length: Value | None = None
    cache_indirection: Value | None = None

    def expand(self, b: Builder) -> Expanded:
        if self.cache_indirection is not None:
            raise Declined("a cache that beams share has no expansion")
        query, *new = self._heads(b)
        filled = b.sizes(b[self.past_sequence_length])[0] if self.past_sequence_length else None
        (key, key_cache), (value, value_cache) = (
            _cached(b, b[past], x, filled)
            for past, x in zip((self.past_key, self.past_value), new, strict=True)
        )
        mask = self._mask(b, self.key_padding_mask, self.attention_bias, query, key)
        offset, scores = key.shape[2] - new[0].shape[2], None
        if self.outputs > 3:
            scores = masked(b, scores_of(b, query, key, self.scale or None), mask)
            if self.unidirectional:
                is_seen = _in_order(b, query, key, offset)
                scores = b.where(is_seen, scores, float(b.finfo(query.dtype).min))
            scores = scores.astype(query.dtype)
        return self._attended(b, query, key, value, mask, offset), key_cache, value_cache, scores

    def _heads(self, b: Builder) -> list[Var]:
        """Queries, keys and values, with heads apart and the bias added."""
        given = [b[x] for x in (self.query, self.key, self.value) if x is not None]
        parts: list[Var] = []
        for x in given:
            packed = b.unstack(b.moveaxis(x, 2, 1), axis=3) if x.ndim == 5 else None
            parts += packed or [heads_apart(b, x, self.num_heads)]
        if self.bias is not None:
            biases = b.split(b[self.bias], [x.shape[1] * x.shape[3] for x in parts])
            # Keys and values that come with heads apart have their bias already.
            for index in range(1 if given[-1].ndim == 4 else 3):
                _, heads, _, size = parts[index].shape
                parts[index] += biases[index].reshape(heads, 1, size)
        return parts


@op(MICROSOFT)
class RotaryEmbedding(OnnxOp):
    x: Value
    position_ids: Value
    cos_cache: Value
    sin_cache: Value
    interleaved: int = 0
    is_packed_batching: int = 0
    num_heads: int = 0
    rotary_embedding_dim: int = 0
    scale: float = 1.0

    def expand(self, b: Builder) -> Var:
        x, positions = b[self.x], b[self.position_ids]
        tables = [b[self.cos_cache], b[self.sin_cache]]
        heads: Dim = self.num_heads
        if count := self.rotary_embedding_dim // 2:
            # onnxruntime takes the tables' rows to be this long, whatever their shape says.
            rows = tables[0].shape[0]
            tables = [t.reshape(t.size)[: rows * count].reshape(rows, count) for t in tables]
        elif x.ndim == 3:
            heads = shapes.divide_evenly(b.reasoner, x.shape[2], 2 * tables[0].shape[1])
        apart = heads_apart(b, x, heads)
        if positions.ndim < 2:  # only the first position is given
            positions = positions.reshape(1, 1) + b.arange(apart.shape[2])
        y = rotated(b, apart, tables, positions, self.interleaved)
        return heads_together(b, y) if x.ndim == 3 else y


def _cached(b: Builder, past: Var | None, new: Var, filled: Dim | None) -> tuple[Var, Var]:
    """All steps so far, and the next cache. With `filled`, the past is a buffer with room left."""
    if past is None or filled is None:
        return (appended(b, past, new),) * 2
    cache = b.put(past, filled + b.arange(new.shape[2]), new, axis=2)
    return cache[:, :, : filled + new.shape[2]], cache


def _in_order(b: Builder, query: Var, key: Var, offset: Dim) -> Var:
    """The causal mask. onnxruntime lets the last query see every key, however many there are."""
    steps = query.shape[2]
    return (lookahead(b, query, key, offset) <= 0) | (b.arange(steps)[:, None] == steps - 1)


def _unpadded(b: Builder, mask: Var, query: Var, keys: Dim) -> Var:
    """Which keys are real, from any of onnxruntime's forms of mask."""
    batch, _, steps, _ = query.shape
    if mask.ndim == 4:  # made for the longest sequence
        return mask[:, :, keys - steps : keys, :keys] > 0
    if mask.ndim > 1:
        return b.expand_dims(mask > 0, range(1, 5 - mask.ndim))
    # Where each sequence ends and, if the mask has two entries for each, where it starts.
    [count], positions = mask.shape, b.arange(keys)
    is_real = positions < mask[:batch, None, None, None]
    if b.proves(equal(count, batch)):
        return is_real
    starts = b.where(equal(count, 2 * batch), mask[count - batch :], 0)
    return is_real & (positions >= starts[:, None, None, None])


def projected_widths(context: Context, weights: Value, features: Dim, given: Ints | None) -> Dims:
    """The hidden sizes of the queries, keys and values that one matrix projects to."""
    rows, columns = context.dims(weights, rank=2)
    context.unify(features, rows, "the features of data and weights")
    if given:
        return shapes.per_axis(given, 3, "qkv_hidden_sizes")
    return (shapes.divide_evenly(context, columns, 3, "the width of the weights"),) * 3


def _heads_of(context: Context, node: MultiHeadAttention) -> tuple[Dims, Dims, Dims]:
    """Queries, keys and values with heads apart, from any of the ways they may be packed."""
    if node.key is None:
        batch, steps, heads, _, size = context.dims(node.query, rank=5)
        return ((batch, heads, steps, size),) * 3
    query = split_heads(context, node.query, node.num_heads)
    if node.value is None:
        batch, steps, heads, _, size = context.dims(node.key, rank=5)
        return query, (batch, heads, steps, size), (batch, heads, steps, size)
    key, value = (split_heads(context, x, node.num_heads) for x in (node.key, node.value))
    return query, key, value


class AttentionRules(ShapeInferenceRule, dialect=MICROSOFT):
    def visit_ProjectedAttention(self, node: Attention | QAttention, context: Context) -> Results:
        batch, steps, features = context.dims(node.x, rank=3)
        width = projected_widths(context, node.weights, features, node.qkv_hidden_sizes)[2]
        size = shapes.divide_evenly(context, width, node.num_heads, "the hidden size")
        present: Dims = (2, batch, node.num_heads, steps, size)
        if node.past is not None:
            past = context.dims(node.past, rank=5)
            present = (
                past
                if node.past_present_share_buffer
                else shapes.concat(context, [past, present], 3)
            )
        dtype = context.dtype(node.bias if isinstance(node, QAttention) else node.x)
        return TensorType(dtype, (batch, steps, width)), TensorType(dtype, present)

    def visit_MultiHeadAttention(self, node: MultiHeadAttention, context: Context) -> Results:
        (batch, heads, steps, _), key, value = _heads_of(context, node)
        if node.past_sequence_length is not None and node.past_key and node.past_value:
            total = context.fresh()  # the cache is a buffer of fixed size, partly filled
            key, value = (context.dims(x, rank=4) for x in (node.past_key, node.past_value))
        else:
            key, value = (
                with_past(context, node.past_key, key),
                with_past(context, node.past_value, value),
            )
            total = key[2]
        results = (batch, steps, heads * value[3]), key, value, (batch, heads, steps, total)
        return list(map(context.tensor(node.query).with_dims, results))

    def visit_RotaryEmbedding(self, node: RotaryEmbedding, context: Context) -> Results:
        return context.tensor(node.x)
