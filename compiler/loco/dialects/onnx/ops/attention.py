"""Attention and position embeddings."""

from collections.abc import Sequence
from typing import Any

import attrs

from loco import (
    Builder,
    Context,
    Dialect,
    Dim,
    Expanded,
    Graph,
    Results,
    ShapeError,
    Value,
    Var,
    op,
    shapes,
)
from loco.dialects.canonical.attention import (
    attended_dims,
    capped,
    default_scale,
    joint_mask,
    lookahead,
    masked,
    scores_of,
    softmax_or_zeros,
    weighted_values,
    with_heads,
)
from loco.dialects.onnx.dtypes import from_onnx
from loco.dialects.onnx.ops.base import ONNX, OnnxNode, OnnxOp, OnnxRule, choice
from loco.shapes import Dims

PREVIEW = Dialect("ai.onnx.preview")
_PADS_MASKS_SINCE = 24


@op(ONNX)
class Attention(OnnxNode):
    query: Value
    key: Value
    value: Value
    mask: Value | None = None
    past_key: Value | None = None
    past_value: Value | None = None
    nonpad_kv_seqlen: Value | None = None
    kv_num_heads: int | None = None
    q_num_heads: int | None = None
    is_causal: int = 0
    left_window_size: int = -1
    qk_matmul_output_mode: int = 0
    right_window_size: int = -1
    scale: float | None = None
    softcap: float = 0.0
    softmax_precision: int | None = None
    opset: int = _PADS_MASKS_SINCE

    def expand(self, b: Builder) -> Expanded:
        query = heads_apart(b, b[self.query], self.q_num_heads)
        key, value = (
            appended(b, b[past], heads_apart(b, b[new], self.kv_num_heads))
            for past, new in ((self.past_key, self.key), (self.past_value, self.value))
        )
        offset: Dim | Var = 0
        if self.past_key is not None:
            offset = b[self.past_key].shape[2]
        elif self.nonpad_kv_seqlen is not None:
            offset = b[self.nonpad_kv_seqlen] - query.shape[2]
        mask, causal = self._mask(b, query, key, offset), bool(self.is_causal)
        softcap, stage = max(self.softcap, 0.0), None
        # Canonical attention hides its scores, and takes their softmax in float32 or wider.
        precision = from_onnx(self.softmax_precision) if self.softmax_precision else None
        if self.outputs < 4 and precision in (None, query.dtype, b.float32):
            output = b.attention(
                query,
                key,
                value,
                mask,
                causal=causal,
                offset=offset,
                scale=self.scale,
                softcap=softcap,
            )
        else:
            if causal:
                mask = joint_mask(b, mask, lookahead(b, query, key, offset) <= 0)
            stages = [scores_of(b, query, key, self.scale)]
            stages.append(capped(b, stages[-1], softcap))
            stages.append(masked(b, stages[-1], mask))
            stages.append(softmax_or_zeros(b, stages[-1].astype(precision or stages[-1].dtype)))
            output = weighted_values(b, stages[-1], value).astype(query.dtype)
            if self.qk_matmul_output_mode in range(len(stages)):
                stage = stages[self.qk_matmul_output_mode].astype(query.dtype)
        return heads_together(b, output) if b[self.query].ndim == 3 else output, key, value, stage

    def _mask(self, b: Builder, query: Var, key: Var, offset: Dim | Var) -> Var | None:
        """All that hides keys, other than causality."""
        mask, keys = b[self.mask], key.shape[2]
        if mask is not None and mask.dtype.is_integer:
            mask = mask.astype(query.dtype)
        if mask is not None and mask.ndim and self.opset >= _PADS_MASKS_SINCE:
            hidden = False if mask.dtype is b.bool else -b.inf
            mask = fitted(b, mask, keys, hidden)
        if self.nonpad_kv_seqlen is not None:
            lengths = b[self.nonpad_kv_seqlen][:, None, None, None]
            mask = joint_mask(b, mask, b.arange(keys) < lengths)
        if max(self.left_window_size, self.right_window_size) >= 0:
            ahead = lookahead(b, query, key, offset)
            if self.left_window_size >= 0:
                mask = joint_mask(b, mask, ahead >= -self.left_window_size)
            if self.right_window_size >= 0:
                mask = joint_mask(b, mask, ahead <= self.right_window_size)
        return mask


@op(ONNX)
class LinearAttention(OnnxNode):
    query: Value
    key: Value
    value: Value
    past_state: Value | None = None
    decay: Value | None = None
    beta: Value | None = None
    kv_num_heads: int = attrs.field(kw_only=True)
    q_num_heads: int = attrs.field(kw_only=True)
    v_num_heads: int = 0
    chunk_size: int = 64
    scale: float = 0.0
    update_rule: str = "gated_delta"

    def expand(self, b: Builder) -> Expanded:
        rule = choice(self.update_rule, ("linear", "gated", "delta", "gated_delta"), "update_rule")
        heads = self.v_num_heads or self.kv_num_heads
        readers = max(heads, self.q_num_heads)

        def by_step(operand: Value | None, count: Dim) -> Var:
            """`(steps, batch, heads, 1, size)`."""
            if operand is None:
                raise ShapeError(f"an input that the update rule {rule!r} needs is missing")
            x = b.moveaxis(heads_apart(b, b[operand], count), 2, 0)
            return b.widened(x)[..., None, :]

        query = with_heads(b, by_step(self.query, self.q_num_heads), readers, axis=2)
        key = with_heads(b, by_step(self.key, self.kv_num_heads), heads, axis=2)
        value = by_step(self.value, heads)
        decay = b.exp(by_step(self.decay, heads)).mT if "gated" in rule else None
        rate = None
        if "delta" in rule:
            rate = by_step(self.beta, b[self.beta].shape[-1] if self.beta else heads)
        steps, batch, _, _, size = query.shape
        dims, past = (batch, heads, size, value.shape[4]), b[self.past_state]
        if past is not None:
            shapes.same(b.reasoner, past.shape, dims, "the past state and the new one")

        def step(state: Var, row: Sequence[Any]) -> tuple[Var, tuple[Var, Var | None]]:
            query, key, value, decay, rate = row
            state = state if decay is None else state * decay
            state = state + key.mT * (value if rate is None else rate * (value - key @ state))
            return state, (
                query @ with_heads(b, state, readers),
                state if self.outputs > 2 else None,
            )

        first = b.zeros(dims, dtype=query.dtype) if past is None else past.astype(query.dtype)
        last, (read, states) = b.scan(step, first, (query, key, value, decay, rate))
        read = b.moveaxis(read * (self.scale or default_scale(b, size, read)), 0, 1)
        dtype = b[self.past_state or self.query].dtype
        return (
            read.reshape(batch, steps, readers * dims[3]).astype(b[self.query].dtype),
            last.astype(dtype),
            None if states is None else b.moveaxis(states, 0, 1).astype(dtype),
        )


@op(PREVIEW)
class FlexAttention(OnnxOp):
    query: Value
    key: Value
    value: Value
    captured: Sequence[Value] = ()
    prob_mod: Graph | None = None
    score_mod: Graph | None = None
    scale: float | None = None
    softmax_precision: int | None = None

    def expand(self, b: Builder) -> Var:
        query, key, value = b[self.query], b[self.key], b[self.value]
        if self.score_mod is None and self.prob_mod is None and not self.softmax_precision:
            return b.attention(query, key, value, scale=self.scale)

        def modified(x: Var, region: Graph | None) -> Var:
            if region is None:
                return x
            results = b.inline(region, [x, *[b[value] for value in self.captured]])
            if len(results) != 1:
                raise ShapeError(f"a modifier must have one output, not {len(results)}")
            return results[0]

        scores = scores_of(b, query, key, self.scale)
        if self.softmax_precision:
            scores = scores.astype(from_onnx(self.softmax_precision))
        weights = modified(b.softmax(modified(scores, self.score_mod)), self.prob_mod)
        return weighted_values(b, weights, value).astype(query.dtype)


@op(ONNX)
class RotaryEmbedding(OnnxOp):
    x: Value
    cos_cache: Value
    sin_cache: Value
    position_ids: Value | None = None
    interleaved: int = 0
    num_heads: int | None = None
    rotary_embedding_dim: int = 0

    def expand(self, b: Builder) -> Var:
        x = heads_apart(b, b[self.x], self.num_heads)
        count = (self.rotary_embedding_dim or x.shape[3]) // 2
        tables = [b[cache][..., :count] for cache in (self.cos_cache, self.sin_cache)]
        y = rotated(b, x, tables, b[self.position_ids], self.interleaved)
        return heads_together(b, y) if b[self.x].ndim == 3 else y


def rotated(
    b: Builder, x: Var, tables: Sequence[Var], positions: Var | None, interleaved: int
) -> Var:
    """Rotary embedding of all heads alike, by the tables' rows at `(batch, steps)` positions."""
    cos, sin = (
        b.expand_dims(table if positions is None else b.take(table, positions, axis=0), 1)
        for table in tables
    )
    return b.rotary_embedding(x, cos, sin, interleaved=bool(interleaved))


def heads_apart(b: Builder, x: Var, heads: Dim | None) -> Var:
    """`x` under the dims that `split_heads` gives."""
    batch, heads, steps, size = split_heads(b.reasoner, x.value, heads)
    return x if x.ndim == 4 else b.moveaxis(x.reshape(batch, steps, heads, size), 2, 1)


def heads_together(b: Builder, x: Var) -> Var:
    """`(batch, steps, heads*size)`, from `(batch, heads, steps, size)`."""
    batch, heads, steps, size = x.shape
    return b.moveaxis(x, 1, 2).reshape(batch, steps, heads * size)


def appended(b: Builder, past: Var | None, new: Var) -> Var:
    """A cache with `new` after its last step."""
    return new if past is None else b.concat([past, new], axis=2)


def fitted(b: Builder, mask: Var, keys: Dim, filler: float) -> Var:
    """A mask, padded or cut to a number of keys."""
    widths = [(0, 0)] * (mask.ndim - 1)
    return b.pad(mask, [*widths, (0, keys - mask.shape[-1])], constant_values=filler)


def split_heads(context: Context, operand: Value, heads: Dim | None) -> Dims:
    """`(batch, heads, steps, size)`, from that or from `(batch, steps, heads*size)`."""
    if len(context.dims(operand)) == 4:
        return context.dims(operand)
    batch, steps, width = context.dims(operand, rank=3)
    if heads is None or heads == 0:
        raise ShapeError("inputs of rank 3 need the number of heads")
    return batch, heads, steps, shapes.divide_evenly(context, width, heads, "the hidden size")


def with_past(context: Context, past: Value | None, new: Dims) -> Dims:
    """The dims of a cache with `new` appended."""
    return new if past is None else shapes.concat(context, [context.dims(past, rank=4), new], 2)


class AttentionRules(OnnxRule, dialect=PREVIEW):
    def visit_Attention(self, node: Attention, context: Context) -> Results:
        query = split_heads(context, node.query, node.q_num_heads)
        key = with_past(context, node.past_key, split_heads(context, node.key, node.kv_num_heads))
        value = with_past(
            context, node.past_value, split_heads(context, node.value, node.kv_num_heads)
        )
        output: Dims = attended_dims(context, query, key, value)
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

    def visit_FlexAttention(self, node: FlexAttention, context: Context) -> Results:
        query, key, value = (context.dims(x, rank=4) for x in (node.query, node.key, node.value))
        return context.tensor(node.query).with_dims(attended_dims(context, query, key, value))

    def visit_RotaryEmbedding(self, node: RotaryEmbedding, context: Context) -> Results:
        return context.tensor(node.x)
