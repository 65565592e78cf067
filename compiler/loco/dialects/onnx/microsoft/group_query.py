"""Attention with grouped heads, over a cache that each batch entry fills to its own length."""

import attrs

from loco import (
    Builder,
    Context,
    Declined,
    Dim,
    Expanded,
    Results,
    ShapeError,
    ShapeInferenceRule,
    Value,
    Var,
    op,
    shapes,
)
from loco.dialects.canonical.attention import (
    capped,
    joint_mask,
    lookahead,
    masked,
    scores_of,
    softmax_or_zeros,
    weighted_values,
)
from loco.dialects.onnx.microsoft.base import MICROSOFT
from loco.dialects.onnx.ops.attention import appended, fitted, heads_apart, heads_together, rotated
from loco.dialects.onnx.ops.base import OnnxNode
from loco.symbolic import equal, maximum


@op(MICROSOFT)
class GroupQueryAttention(OnnxNode):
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
    causal: int = 1
    do_rotary: int = 0
    k_norm_epsilon: float | None = None
    k_quant_type: str = "NONE"
    kv_cache_bit_width: int | None = None
    local_window_size: int = -1
    q_norm_epsilon: float | None = None
    qk_norm_epsilon: float = 1e-6
    qk_output: int = 0
    rotary_interleaved: int = 0
    scale: float | None = None
    smooth_softmax: int = -1
    softcap: float = 0.0
    v_quant_type: str = "NONE"

    def expand(self, b: Builder) -> Expanded:
        if self.sliding_window_cache or {self.k_quant_type, self.v_quant_type} != {"NONE"}:
            raise Declined("a windowed or quantised cache has no expansion")
        query, key, value = self._heads(b)
        [total] = b.sizes(b[self.total_sequence_length])
        lengths = b[self.seqlens_k].reshape(query.shape[0]).astype(b.int64) + 1
        offset, kept = (self._steps_before(b, lengths, new) for new in (query, key))
        if self.do_rotary:
            query, key = self._rotated(b, query, offset, total), self._rotated(b, key, kept, total)
        caches = [
            _updated(b, b[past], new, kept, total)
            for past, new in ((self.past_key, key), (self.past_value, value))
        ]
        key, value = (cache[:, :, :total] for cache in caches)
        mask: Var | None = b.arange(key.shape[2]) < lengths[:, None, None, None]
        if self.local_window_size > 0:
            mask = joint_mask(b, mask, lookahead(b, query, key, offset) > -self.local_window_size)
        if self.attention_bias is not None:
            mask = joint_mask(b, mask, fitted(b, b[self.attention_bias], key.shape[2], 0))
        output, scores = self._attended(b, query, key, value, mask, offset)
        return heads_together(b, output), *caches, scores

    def _heads(self, b: Builder) -> tuple[Var, Var, Var]:
        """Queries, keys and values, with heads apart and normalised if need be."""
        counts = self.num_heads, self.kv_num_heads, self.kv_num_heads
        if self.key is None or self.value is None:
            query, key, value = b.split(heads_apart(b, b[self.query], sum(counts)), counts, axis=1)
        else:
            operands = zip((self.query, self.key, self.value), counts, strict=True)
            query, key, value = (heads_apart(b, b[x], count) for x, count in operands)

        def normalized(x: Var, weight: Value | None, epsilon: float | None) -> Var:
            epsilon = epsilon or self.qk_norm_epsilon
            return x if weight is None else b.rms_norm(x, b[weight], epsilon=epsilon)

        return (
            normalized(query, self.q_norm_weight, self.q_norm_epsilon),
            normalized(key, self.k_norm_weight, self.k_norm_epsilon),
            value,
        )

    def _steps_before(self, b: Builder, lengths: Var, new: Var) -> Var:
        """For each batch entry, the position of the first new step. Padding comes last."""
        if self.query_seqlens is not None:
            return lengths - b[self.query_seqlens]
        return b.maximum(lengths - new.shape[2], 0)

    def _rotated(self, b: Builder, x: Var, start: Var, total: Dim) -> Var:
        if self.cos_cache is None or self.sin_cache is None:
            raise ShapeError("do_rotary needs cos_cache and sin_cache")
        tables, steps = [b[self.cos_cache], b[self.sin_cache]], x.shape[2]
        if self.position_ids is None:
            # Padding may run past the tables' last row.
            positions = b.minimum(start[:, None] + b.arange(steps), tables[0].shape[0] - 1)
        else:
            positions = b[self.position_ids][:, :steps]
            if self.query_seqlens is None:  # a first prompt counts on from the first id
                counted = positions[:1, :1] + b.arange(steps)
                positions = b.where(equal(total, steps), counted, positions)
        return rotated(b, x, tables, positions, self.rotary_interleaved)

    def _attended(
        self, b: Builder, query: Var, key: Var, value: Var, mask: Var | None, offset: Var
    ) -> tuple[Var, Var | None]:
        """The output with heads apart, and the scores that `qk_output` asks for."""
        causal, scale, softcap = bool(self.causal), self.scale or None, max(self.softcap, 0.0)
        has_sink = self.head_sink is not None or self.smooth_softmax == 1
        if not has_sink and not self.qk_output:
            output = b.attention(
                query, key, value, mask, causal=causal, offset=offset, scale=scale, softcap=softcap
            )
            return output, None
        if causal:
            mask = joint_mask(b, mask, lookahead(b, query, key, offset) <= 0)
        scores = masked(b, capped(b, scores_of(b, query, key, scale), softcap), mask)
        if has_sink:  # one more score, which takes its share and has no value
            sink = 0 if self.head_sink is None else b[self.head_sink][:, None, None]
            column = b.broadcast_to(b.asarray(sink, scores.dtype), (*scores.shape[:3], 1))
            weights = b.softmax(b.concat([column, scores], axis=3))[..., 1:]
        else:
            weights = softmax_or_zeros(b, scores)
        shown = b.where(scores == -b.inf, 0, scores) if self.qk_output == 1 else weights
        return weighted_values(b, weights, value).astype(query.dtype), shown.astype(query.dtype)


def _updated(b: Builder, past: Var | None, new: Var, kept: Var, total: Dim) -> Var:
    """A cache with each batch entry's first `kept` steps, then the new ones, then zeros."""
    stored, steps = 0 if past is None else past.shape[2], new.shape[2]
    slots, start = b.arange(maximum(stored, total)), kept[:, None]
    source = b.where(slots < start, slots, stored + b.minimum(slots - start, steps))
    pool = b.pad(appended(b, past, new), [(0, 0), (0, 0), (0, 1), (0, 0)])
    return b.take_along_axis(pool, source[:, None, :, None], axis=2)


class GroupQueryRules(ShapeInferenceRule, dialect=MICROSOFT):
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
