"""Patterns that find attention in products and a softmax."""

import math
from collections.abc import Sequence

from loco.dialects import canonical as c
from loco.dialects.canonical.builder import Builder, Var
from loco.ir.interfaces import BroadcastOp, ViewOp
from loco.passes.matching import PatternBuilder, matches
from loco.rewrite import Pattern
from loco.symbolic import Dim, equal, product

_HIDING = -1e30  # a score below this one counts for nothing, whatever is added to it


def _folded_product(b: PatternBuilder, left: Var, right: Var) -> Var:
    matrices = [b.like(ViewOp, x).named(name) for x, name in ((left, "rows"), (right, "columns"))]
    return b.like(ViewOp, b.matmul(*matrices)).named("result")


@matches(_folded_product)
def unfold_batches(
    b: Builder, left: Var, right: Var, rows: Var, columns: Var, result: Var
) -> Var | None:
    """torch's `bmm` has one batch axis, so its decompositions fold the heads into that."""
    if not rows.ndim == columns.ndim == 3 < result.ndim:
        return None
    *batch, height, width = result.shape
    count, depth = product(batch), rows.shape[2]
    if not _same(b, (*rows.shape, *columns.shape), (count, height, depth, count, depth, width)):
        return None
    return b.reshape(left, (*batch, height, depth)) @ b.reshape(right, (*batch, depth, width))


def _same(b: Builder, first: Sequence[Dim], second: Sequence[Dim]) -> bool:
    pairs = zip(first, second, strict=False)
    return len(first) == len(second) and all(b.proves(equal(x, y)) for x, y in pairs)


def _attention(
    b: PatternBuilder,
    query: Var,
    keys: Var,
    value: Var,
    query_scale: Var,
    key_scale: Var,
    scale: Var,
    divisor: Var,
    added: Var,
    shown: Var,
    hidden: Var,
    filler: Var,
    shape: Var,
) -> Var:
    scores = (((query * query_scale) @ (keys * key_scale)) * scale / divisor).named("scores")
    masked = b.either(
        b.like(c.EltwiseAdd, scores, added),
        b.where(shown, scores, filler),
        b.where(hidden, filler, scores),
        scores,
    ).named("masked")
    weights = b.softmax(masked, axis=-1)
    # Exporters have several ways to give zeros to a query that sees no key.
    seen = b.logical_not(masked == -b.inf)
    is_blind = b.either(
        weights != weights,
        b.logical_not(b.any(seen, axis=-1, keepdims=True)),
        b.max(masked, axis=-1, keepdims=True) == -b.inf,
    )
    zeros = b.either(0.0, b.shared(b.like(c.Fill, shape, 0.0)))
    return b.either(b.where(is_blind, zeros, weights), weights) @ value


@matches(_attention)
def attention(
    b: Builder,
    query: Var,
    keys: Var,
    value: Var,
    scores: Var,
    masked: Var,
    query_scale: float | None,
    key_scale: float | None,
    scale: float | None,
    divisor: float | None,
    added: Var | None,
    shown: Var | None,
    hidden: Var | None,
    filler: float | None,
) -> Var | None:
    rank, batches = query.ndim, [x.shape[:-2] for x in (query, keys, value)]
    if rank not in (3, 4) or divisor == 0 or not _same(b, scores.shape, masked.shape):
        return None
    if not (_same(b, batches[0], batches[1]) and _same(b, batches[0], batches[2])):
        return None
    mask = added
    if filler is not None:
        if filler > max(_HIDING, float(b.finfo(query.dtype).min)):
            return None
        zero = b.asarray(0, query.dtype)
        mask = b.where(hidden, filler, zero) if hidden is not None else None
        mask = b.where(shown, zero, filler) if shown is not None else mask
    factors = [x for x in (query_scale, key_scale, scale, divisor and 1 / divisor) if x is not None]
    operands = [query, keys.mT, value]
    if rank == 3:  # the one batch axis serves as the heads
        operands = [b.expand_dims(x) for x in operands]
    result = b.attention(operands[0], operands[1], operands[2], mask, scale=math.prod(factors))
    return b.squeeze(result, 0) if rank == 3 else result


def _shared_heads(
    b: PatternBuilder, query: Var, key: Var, value: Var, mask: Var, offset: Var
) -> Var:
    def repeated(x: Var, name: str) -> Var:
        view = b.like(ViewOp, x).named(f"{name}_view")
        return b.like(ViewOp, b.like(BroadcastOp, view).named(f"{name}_copies"))

    operands = query, repeated(key, "key"), repeated(value, "value"), mask, offset
    return b.like(c.Attention, *operands).named("node")


@matches(_shared_heads)
def group_queries(
    b: Builder,
    query: Var,
    key: Var,
    value: Var,
    key_view: Var,
    value_view: Var,
    key_copies: Var,
    value_copies: Var,
    mask: Var | None,
    offset: Var | None,
    node: c.Attention,
) -> Var | None:
    """Attention lets several query heads share a key's, so that need not be repeated."""
    for x, view, copies in ((key, key_view, key_copies), (value, value_view, value_copies)):
        if x.ndim != 4 or copies.ndim != 5 or view.shape != (*x.shape[:2], 1, *x.shape[2:]):
            return None
        batch, heads, count, *rest = copies.shape
        if not _same(b, (batch, heads, *rest), x.shape) or heads * count != query.shape[1]:
            return None
    seen = [b.reasoner.dims(operand)[2:] for operand in (node.key, node.value)]
    if seen != [key.shape[2:], value.shape[2:]] or key.shape[:2] != value.shape[:2]:
        return None
    if key.shape[0] != query.shape[0] or not isinstance(key.shape[1], int):
        return None
    options = {"causal": node.causal, "scale": node.scale, "softcap": node.softcap}
    return b.call(c.Attention, query, key, value, mask, offset, **options)


PATTERNS: list[Pattern] = [unfold_batches, attention, group_queries]
