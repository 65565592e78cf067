"""onnxruntime's attention ops."""

import attrs

from loco import (
    Context,
    Dim,
    Results,
    ShapeError,
    ShapeInferenceRule,
    TensorType,
    Value,
    op,
    shapes,
)
from loco.dialects.onnx.microsoft.base import MICROSOFT
from loco.dialects.onnx.ops.attention import split_heads, with_past
from loco.dialects.onnx.ops.base import Ints, OnnxNode, OnnxOp
from loco.shapes import Dims
from loco.symbolic import maximum


@op(MICROSOFT, family=True, kw_only=True)
class PackedAttention(OnnxNode):
    """Attention with its own projection, whose cache holds keys and values together."""

    passes_through = "do_rotary mask_filter_value rotary_embedding_dim scale unidirectional"
    num_heads: int
    past_present_share_buffer: int = 0
    qkv_hidden_sizes: Ints | None = None


@op(MICROSOFT)
class Attention(PackedAttention):
    x: Value
    weights: Value
    bias: Value | None = None
    mask_index: Value | None = None
    past: Value | None = None
    attention_bias: Value | None = None
    past_sequence_length: Value | None = None


@op(MICROSOFT)
class QAttention(PackedAttention):
    x: Value
    weights: Value
    bias: Value
    input_scale: Value
    weight_scale: Value
    mask_index: Value | None = None
    input_zero_point: Value | None = None
    weight_zero_point: Value | None = None
    past: Value | None = None


@op(MICROSOFT)
class MultiHeadAttention(OnnxNode):
    passes_through = "mask_filter_value scale unidirectional"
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
    num_heads: int = attrs.field(kw_only=True)


@op(MICROSOFT)
class GroupQueryAttention(OnnxNode):
    passes_through = (
        "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width local_window_size "
        "q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved scale smooth_softmax softcap "
        "v_quant_type"
    )
    query: Value
    key: Value | None
    value: Value | None
    past_key: Value | None
    past_value: Value | None
    seqlens_k: Value
    total_sequence_length: Value
    cos_cache: Value | None = None
    sin_cache: Value | None = None
    position_ids: Value | None = None
    attention_bias: Value | None = None
    head_sink: Value | None = None
    k_scale: Value | None = None
    v_scale: Value | None = None
    q_norm_weight: Value | None = None
    k_norm_weight: Value | None = None
    query_seqlens: Value | None = None
    kv_num_heads: int = attrs.field(kw_only=True)
    num_heads: int = attrs.field(kw_only=True)
    sliding_window_cache: int = 0


@op(MICROSOFT)
class RotaryEmbedding(OnnxOp):
    passes_through = "interleaved is_packed_batching num_heads rotary_embedding_dim scale"
    x: Value
    position_ids: Value
    cos_cache: Value
    sin_cache: Value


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
    def visit_PackedAttention(self, node: Attention | QAttention, context: Context) -> Results:
        batch, steps, features = context.dims(node.x, rank=3)
        rows, columns = context.dims(node.weights, rank=2)
        context.unify(features, rows, "the features of data and weights")
        if node.qkv_hidden_sizes:
            width: Dim = shapes.per_axis(node.qkv_hidden_sizes, 3, "qkv_hidden_sizes")[2]
        else:
            width = shapes.divide_evenly(context, columns, 3, "the width of the weights")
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

    def visit_GroupQueryAttention(self, node: GroupQueryAttention, context: Context) -> Results:
        query = context.tensor(node.query)
        if query.rank != 3 and node.query_seqlens is None:
            raise ShapeError(f"the query must have rank 3, not {query.rank}")
        heads = node.num_heads + (0 if node.key else 2 * node.kv_num_heads)
        size = shapes.divide_evenly(context, query.dims[-1], heads, "the hidden size")
        total = context.value(node.total_sequence_length)
        batch = context.fresh() if node.query_seqlens else query.dims[0]
        caches = []
        for past in (node.past_key, node.past_value):
            dims = (
                (batch, node.kv_num_heads, 0, size) if past is None else context.dims(past, rank=4)
            )
            # The past may be a buffer with room to spare, which the present then keeps.
            length = context.fresh() if node.sliding_window_cache else maximum(dims[2], total)
            caches.append(
                context.tensor(past or node.query).with_dims(shapes.with_dim(dims, 2, length))
            )
        output = query.with_dims((*query.dims[:-1], node.num_heads * size))
        scores = (
            None
            if node.query_seqlens
            else (batch, node.num_heads, query.dims[1], maximum(total, 0))
        )
        return output, *caches, query.with_dims(scores)

    def visit_RotaryEmbedding(self, node: RotaryEmbedding, context: Context) -> Results:
        return context.tensor(node.x)
