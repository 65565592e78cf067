"""The attention ops of inference servers: packed, paged, sparse, linear and decoder-masked."""

import attrs

from loco import Context, Dim, Results, ShapeInferenceRule, TensorType, Value, op, shapes
from loco.dialects.onnx.microsoft.attention import projected_widths
from loco.dialects.onnx.microsoft.base import MICROSOFT
from loco.dialects.onnx.ops.attention import split_heads, with_past
from loco.dialects.onnx.ops.base import Ints, OnnxNode, OnnxOp
from loco.shapes import Dims


@op(MICROSOFT)
class PackedAttention(OnnxOp):
    """Self-attention with its own projection, over the tokens of all sequences end to end."""

    x: Value
    weights: Value
    bias: Value
    token_offset: Value
    cumulative_sequence_length: Value
    attention_bias: Value | None = None
    num_heads: int = attrs.field(kw_only=True)
    qkv_hidden_sizes: Ints | None = None
    scale: float | None = None


@op(MICROSOFT)
class PackedMultiHeadAttention(OnnxOp):
    """Self-attention over the tokens of all sequences end to end."""

    query: Value
    key: Value | None
    value: Value | None
    bias: Value | None
    token_offset: Value
    cumulative_sequence_length: Value
    attention_bias: Value | None = None
    num_heads: int = attrs.field(kw_only=True)
    mask_filter_value: float = -10000.0
    scale: float | None = None


@op(MICROSOFT)
class RemovePadding(OnnxNode):
    """Packs the tokens of padded sequences."""

    x: Value
    sequence_token_count: Value


@op(MICROSOFT)
class RestorePadding(OnnxOp):
    """Undoes `RemovePadding`."""

    x: Value
    token_offset: Value


@op(MICROSOFT, family=True, kw_only=True)
class GroupedHeads(OnnxNode):
    """Attention whose `query` also holds the keys and values if there is no `key`."""

    kv_num_heads: int
    num_heads: int
    do_rotary: int = 0
    rotary_interleaved: int = 0
    scale: float | None = None


@op(MICROSOFT)
class PagedAttention(GroupedHeads):
    """Attention of packed tokens over a cache of blocks, which it updates in place."""

    query: Value
    key: Value | None
    value: Value | None
    key_cache: Value
    value_cache: Value | None
    cumulative_sequence_length: Value
    past_seqlens: Value
    block_table: Value
    cos_cache: Value | None = None
    sin_cache: Value | None = None
    slot_mapping: Value | None = None
    head_sink: Value | None = None
    q_norm_weight: Value | None = None
    k_norm_weight: Value | None = None
    k_scale: Value | None = None
    v_scale: Value | None = None
    attention_metadata: Value | None = None
    is_causal: int = 1
    k_cache_dtype: str = ""
    k_quant_type: str = "NONE"
    kv_cache_layout: str = "SEPARATE"
    local_window_size: int = -1
    qk_norm_epsilon: float = 1e-6
    rotary_offset: int = 0
    softcap: float = 0.0
    v_cache_dtype: str = ""
    v_head_size: int = 0
    v_quant_type: str = "NONE"


@op(MICROSOFT)
class SparseAttention(GroupedHeads):
    """Attention under a mask of blocks, over a cache of fixed size."""

    query: Value
    key: Value | None
    value: Value | None
    past_key: Value
    past_value: Value
    block_row_indices: Value
    block_col_indices: Value
    total_sequence_length: Value
    key_total_sequence_lengths: Value
    cos_cache: Value | None = None
    sin_cache: Value | None = None
    sparse_block_size: int = attrs.field(kw_only=True)


@op(MICROSOFT)
class LinearAttention(OnnxNode):
    """Attention as a recurrence. With a `state_window` it keeps that many of the last states."""

    query: Value
    key: Value
    value: Value
    past_state: Value | None = None
    decay: Value | None = None
    beta: Value | None = None
    kv_num_heads: int = attrs.field(kw_only=True)
    q_num_heads: int = attrs.field(kw_only=True)
    chunk_size: int = 64
    scale: float = 0.0
    state_window: int = 0
    update_rule: str = "gated_delta"


@op(MICROSOFT, family=True, kw_only=True)
class DecoderMasked(OnnxNode):
    """Attention for one step of decoding, whose cache may be shared between beams."""

    num_heads: int
    mask_filter_value: float = -10000.0
    past_present_share_buffer: int = 0
    scale: float | None = None


@op(MICROSOFT)
class DecoderMaskedSelfAttention(DecoderMasked):
    x: Value
    weights: Value
    bias: Value
    mask_index: Value | None
    past: Value
    attention_bias: Value | None
    past_sequence_length: Value
    beam_width: Value | None = None
    cache_indirection: Value | None = None
    do_rotary: int = 0


@op(MICROSOFT)
class DecoderMaskedMultiHeadAttention(DecoderMasked):
    query: Value
    key: Value | None = None
    value: Value | None = None
    mask_index: Value | None = None
    attention_bias: Value | None = None
    past_key: Value | None = None
    past_value: Value | None = None
    past_sequence_length: Value | None = None
    beam_width: Value | None = None
    cache_indirection: Value | None = None
    bias: Value | None = None
    output_qk: int = 0


def _head_size(context: Context, node: PagedAttention | SparseAttention, width: Dim) -> Dim:
    heads = node.num_heads + (0 if node.key else 2 * node.kv_num_heads)
    return shapes.divide_evenly(context, width, heads, "the hidden size")


def _like(context: Context, operand: Value | None) -> TensorType:
    """A tensor of an operand's dtype and dims, with other elements."""
    if operand is None:
        return TensorType(None, None)
    return TensorType(context.dtype(operand), context.tensor(operand).known_dims)


class ServingRules(ShapeInferenceRule, dialect=MICROSOFT):
    def visit_PackedAttention(self, node: PackedAttention, context: Context) -> Results:
        tokens, features = context.dims(node.x, rank=2)
        width = projected_widths(context, node.weights, features, node.qkv_hidden_sizes)[2]
        return context.tensor(node.x).with_dims((tokens, width))

    def visit_PackedMultiHeadAttention(
        self, node: PackedMultiHeadAttention, context: Context
    ) -> Results:
        if node.value is None:
            tokens, heads, _, size = context.dims(node.query, rank=4)
            return context.tensor(node.query).with_dims((tokens, heads * size))
        tokens, width = context.dims(node.value, rank=2)
        tokens = context.unify(context.dims(node.query, rank=2)[0], tokens, "token counts")
        return context.tensor(node.query).with_dims((tokens, width))

    def visit_RemovePadding(self, node: RemovePadding, context: Context) -> Results:
        batch, steps, width = context.dims(node.x, rank=3)
        counts = context.tensor(node.sequence_token_count)
        return [
            context.tensor(node.x).with_dims((context.fresh(0, batch * steps), width)),
            *map(counts.with_dims, [(batch, steps), (batch + 1,), (1,)]),
        ]

    def visit_RestorePadding(self, node: RestorePadding, context: Context) -> Results:
        dims = (*context.dims(node.token_offset, rank=2), context.dims(node.x, rank=2)[1])
        return context.tensor(node.x).with_dims(dims)

    def visit_PagedAttention(self, node: PagedAttention, context: Context) -> Results:
        tokens, width = context.dims(node.query, rank=2)
        size = node.v_head_size or _head_size(context, node, width)
        output = context.tensor(node.query).with_dims((tokens, node.num_heads * size))
        return output, _like(context, node.key_cache), _like(context, node.value_cache)

    def visit_SparseAttention(self, node: SparseAttention, context: Context) -> Results:
        batch, steps, width = context.dims(node.query, rank=3)
        width = node.num_heads * _head_size(context, node, width)
        output = context.tensor(node.query).with_dims((batch, steps, width))
        return output, _like(context, node.past_key), _like(context, node.past_value)

    def visit_LinearAttention(self, node: LinearAttention, context: Context) -> Results:
        batch, _, steps, key_size = split_heads(context, node.query, node.q_num_heads)
        _, heads, _, size = split_heads(context, node.value, node.kv_num_heads)
        window = [node.state_window] if node.state_window else []
        width = max(node.q_num_heads, node.kv_num_heads) * size
        state = context.tensor(node.past_state or node.query)
        return (
            context.tensor(node.query).with_dims((batch, steps, width)),
            state.with_dims((*window, batch, heads, key_size, size)),
        )

    def visit_DecoderMaskedSelfAttention(
        self, node: DecoderMaskedSelfAttention, context: Context
    ) -> Results:
        batch, steps, features = context.dims(node.x, rank=3)
        width = projected_widths(context, node.weights, features, None)[2]
        present = context.dims(node.past, rank=5)
        if not node.past_present_share_buffer:
            present = shapes.with_dim(present, 3, present[3] + steps)
        return list(map(context.tensor(node.x).with_dims, [(batch, steps, width), present]))

    def visit_DecoderMaskedMultiHeadAttention(
        self, node: DecoderMaskedMultiHeadAttention, context: Context
    ) -> Results:
        batch, heads, steps, size = split_heads(context, node.query, node.num_heads)
        key: Dims
        value: Dims
        if node.key is None or node.value is None:
            key = value = (
                batch,
                heads,
                steps,
                shapes.divide_evenly(context, size, 3, "a packed head"),
            )
        else:
            key, value = (split_heads(context, x, node.num_heads) for x in (node.key, node.value))
        output = batch, steps, heads * value[3]
        if node.past_present_share_buffer and node.past_key and node.past_value:
            key, value = (context.dims(x, rank=4) for x in (node.past_key, node.past_value))
            total = context.fresh()  # the buffer is partly filled
        else:
            key = with_past(context, node.past_key, key)
            value, total = with_past(context, node.past_value, value), key[2]
        results = output, key, value, (batch, heads, steps, total)
        return list(map(context.tensor(node.query).with_dims, results))
