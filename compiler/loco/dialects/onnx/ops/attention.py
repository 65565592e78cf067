"""Attention and position embeddings."""

from collections.abc import Sequence

import attrs

from loco import Context, Dialect, Dim, Graph, Results, ShapeError, Value, op, shapes
from loco.dialects.onnx.ops.base import ONNX, OnnxNode, OnnxOp, OnnxRule
from loco.shapes import Dims

PREVIEW = Dialect("ai.onnx.preview")


@op(ONNX)
class Attention(OnnxNode):
    passes_through = (
        "is_causal left_window_size qk_matmul_output_mode right_window_size scale softcap "
        "softmax_precision"
    )
    query: Value
    key: Value
    value: Value
    mask: Value | None = None
    past_key: Value | None = None
    past_value: Value | None = None
    nonpad_kv_seqlen: Value | None = None
    kv_num_heads: int | None = None
    q_num_heads: int | None = None


@op(ONNX)
class LinearAttention(OnnxNode):
    passes_through = "chunk_size scale update_rule"
    query: Value
    key: Value
    value: Value
    past_state: Value | None = None
    decay: Value | None = None
    beta: Value | None = None
    kv_num_heads: int = attrs.field(kw_only=True)
    q_num_heads: int = attrs.field(kw_only=True)
    v_num_heads: int = 0


@op(PREVIEW)
class FlexAttention(OnnxOp):
    passes_through = "scale softmax_precision"
    query: Value
    key: Value
    value: Value
    captured: Sequence[Value] = ()
    prob_mod: Graph | None = None
    score_mod: Graph | None = None


@op(ONNX)
class RotaryEmbedding(OnnxOp):
    passes_through = "interleaved num_heads rotary_embedding_dim"
    x: Value
    cos_cache: Value
    sin_cache: Value
    position_ids: Value | None = None


def split_heads(context: Context, operand: Value, heads: int | None) -> Dims:
    """`(batch, heads, steps, size)`, from that or from `(batch, steps, heads*size)`."""
    if len(context.dims(operand)) == 4:
        return context.dims(operand)
    batch, steps, width = context.dims(operand, rank=3)
    if not heads:
        raise ShapeError("inputs of rank 3 need the number of heads")
    return batch, heads, steps, shapes.divide_evenly(context, width, heads, "the hidden size")


def with_past(context: Context, past: Value | None, new: Dims) -> Dims:
    """The dims of a cache with `new` appended."""
    return new if past is None else shapes.concat(context, [context.dims(past, rank=4), new], 2)


def _attended(context: Context, query: Dims, key: Dims, value: Dims) -> Dims:
    """The dims of the output, heads apart."""
    shapes.same(context, key[:3], value[:3], "keys and values")
    context.unify(query[3], key[3], "the head sizes of queries and keys")
    shapes.divide_evenly(context, query[1], key[1], "the number of query heads")
    return context.unify(query[0], key[0], "batch sizes"), query[1], query[2], value[3]


class AttentionRules(OnnxRule, dialect=PREVIEW):
    def visit_Attention(self, node: Attention, context: Context) -> Results:
        query = split_heads(context, node.query, node.q_num_heads)
        key = with_past(context, node.past_key, split_heads(context, node.key, node.kv_num_heads))
        value = with_past(
            context, node.past_value, split_heads(context, node.value, node.kv_num_heads)
        )
        output: Dims = _attended(context, query, key, value)
        batch, heads, steps, size = output
        if node.mask is not None and (mask := context.tensor(node.mask).known_dims):
            # Along the keys a mask may also be shorter, and is then padded.
            shapes.broadcast_to(context, mask[:-1], (batch, heads, steps))
        if len(context.dims(node.query)) == 3:
            output = batch, steps, heads * size
        like_query, like_value = (
            context.tensor(node.query).with_dims,
            context.tensor(node.value).with_dims,
        )
        return (
            like_query(output),
            like_query(key),
            like_value(value),
            like_query((batch, heads, steps, key[2])),
        )

    def visit_LinearAttention(self, node: LinearAttention, context: Context) -> Results:
        batch, _, steps, key_size = split_heads(context, node.query, node.q_num_heads)
        _, heads, _, size = split_heads(context, node.value, node.v_num_heads or node.kv_num_heads)
        width: Dim = (node.v_num_heads or node.q_num_heads) * size
        state = context.tensor(node.past_state or node.query)
        return (
            context.tensor(node.query).with_dims((batch, steps, width)),
            state.with_dims((batch, heads, key_size, size)),
            state.with_dims((batch, steps, heads, key_size, size)),
        )

    def visit_FlexAttention(self, node: FlexAttention, context: Context) -> Results:
        query, key, value = (context.dims(x, rank=4) for x in (node.query, node.key, node.value))
        return context.tensor(node.query).with_dims(_attended(context, query, key, value))

    def visit_RotaryEmbedding(self, node: RotaryEmbedding, context: Context) -> Results:
        return context.tensor(node.x)
