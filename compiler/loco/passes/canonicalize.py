"""Clean-ups that are written against interfaces, and so serve every dialect."""

import math
from collections.abc import Sequence
from typing import Any

from loco.errors import Declined
from loco.ir import Node, Value
from loco.ir.interfaces import (
    BranchOp,
    BroadcastOp,
    CastOp,
    CommutativeOp,
    ConcatOp,
    ElementwiseOp,
    IdentityOp,
    Interface,
    PadOp,
    SliceOp,
    TransposeOp,
    ViewOp,
)
from loco.passes.regions import branch_taken, inline
from loco.rewrite import Pattern, PatternPass, Replacement, Rewriter
from loco.shapes import normalize_axes, normalize_axis
from loco.symbolic import equal

_MAX_VIEWS_SKIPPED = 4  # keeps a long chain from being searched once per link
_MAX_PARTS_MOVED = 64  # and one of concats from being copied once per link
_MAX_CONSTANT_ITEMS = 4096  # a weight is not loaded just to see whether it is all ones


class Canonicalize(PatternPass):
    """Removes no-ops and dead branches, and shortens chains of views, transposes and concats."""

    def __init__(self) -> None:
        patterns: list[Pattern] = [
            *(_identity, _no_op_view, _view_of_view, _no_op_broadcast, _no_op_slice, _no_op_pad),
            *(_no_op_cast, _transpose, _neutral_operand, _concat, _dead_branch),
        ]
        super().__init__("Canonicalize", patterns)


class RemoveForwards(PatternPass):
    """The part of `Canonicalize` that bypasses `Forward` and its like."""

    def __init__(self) -> None:
        super().__init__("RemoveForwards", [_identity])


class SimplifyReshapes(PatternPass):
    """The part of `Canonicalize` that skips the first of two views, or one that keeps the shape."""

    def __init__(self) -> None:
        super().__init__("SimplifyReshapes", [_no_op_view, _view_of_view])


class RemoveDeadBranches(PatternPass):
    """The part of `Canonicalize` that replaces a branch whose condition is known."""

    def __init__(self) -> None:
        super().__init__("RemoveDeadBranches", [_dead_branch])


def view_sources(node: ViewOp, rewriter: Rewriter) -> list[Value]:
    """Earlier values that hold the same elements in the same order, the earliest first."""
    sources = [_data(node, rewriter)]
    while len(sources) <= _MAX_VIEWS_SKIPPED and _is(sources[0], ViewOp, rewriter):
        sources.insert(0, sources[0].node.operands[0])
    return sources


def _is(value: Value, kind: type[Interface], rewriter: Rewriter) -> bool:
    node = value.node
    is_free = node not in rewriter.frozen and not value.index
    return isinstance(node, kind) and is_free and node.is_plain(rewriter.analysis)


def _data(node: Interface, rewriter: Rewriter) -> Value:
    if not node.is_plain(rewriter.analysis):
        raise Declined("the node does more than its interface says")
    return node.operands[0]


def _instead(node: Node, value: Value, rewriter: Rewriter) -> Replacement:
    """`value` for the first result, if it has that type and no other result is read."""
    first, *others = node.results
    if any(map(rewriter.graph.users, others)) or not rewriter.can_replace(first, value):
        return None
    return [value, *[None] * len(others)]


def _if_same_dims(node: Node, value: Value, rewriter: Rewriter) -> Replacement:
    return _instead(node, value, rewriter) if rewriter.same_dims(value, node.results[0]) else None


def _edited(
    node: Node, rewriter: Rewriter, data: Value | Sequence[Value], **fields: Any
) -> Replacement:
    """A copy of the node with another first operand field, unless it would refuse more runs."""
    copy = rewriter.add_edited(node, **{node.schema.operand_fields[0].name: data}, **fields)
    return (
        None if rewriter.analysis.requires_more(copy) else _instead(node, copy.results[0], rewriter)
    )


def _identity(node: IdentityOp, rewriter: Rewriter) -> Replacement:
    return _instead(node, _data(node, rewriter), rewriter)


def _no_op_view(node: ViewOp, rewriter: Rewriter) -> Replacement:
    replacements = (_if_same_dims(node, x, rewriter) for x in view_sources(node, rewriter))
    return next(filter(None, replacements), None)


def _view_of_view(node: ViewOp, rewriter: Rewriter) -> Replacement:
    *earlier, _ = view_sources(node, rewriter)
    if not earlier or not node.ignores_source_shape(rewriter.analysis):
        return None
    return _edited(node, rewriter, earlier[0])


def _no_op_broadcast(node: BroadcastOp, rewriter: Rewriter) -> Replacement:
    return _if_same_dims(node, _data(node, rewriter), rewriter)


def _no_op_slice(node: SliceOp, rewriter: Rewriter) -> Replacement:
    is_forward = node.keeps_order(rewriter.analysis)
    return _if_same_dims(node, _data(node, rewriter), rewriter) if is_forward else None


def _no_op_pad(node: PadOp, rewriter: Rewriter) -> Replacement:
    has_border = any(node.amounts(rewriter.analysis))
    return None if has_border else _instead(node, _data(node, rewriter), rewriter)


def _no_op_cast(node: CastOp, rewriter: Rewriter) -> Replacement:
    data, dtype = _data(node, rewriter), rewriter.tensor(node.results[0]).dtype
    is_same = dtype is not None and rewriter.tensor(data).dtype is dtype
    return _instead(node, data, rewriter) if is_same else None


def keeps_order(node: TransposeOp, rewriter: Rewriter) -> bool:
    """Whether a transpose moves only axes of one element."""
    dims = rewriter.dims(node.operands[0])
    moved = [axis for axis in _permutation(node, rewriter) if dims[axis] != 1]
    return moved == sorted(moved)


def _transpose(node: TransposeOp, rewriter: Rewriter) -> Replacement:
    data, order = _data(node, rewriter), _permutation(node, rewriter)
    if keeps_order(node, rewriter) and (same := _if_same_dims(node, data, rewriter)):
        return same
    first = data.node
    if not isinstance(first, TransposeOp) or not _is(data, TransposeOp, rewriter):
        return None
    inner = _permutation(first, rewriter)
    fields = node.permuting(tuple(inner[axis] for axis in order), rewriter.add)
    return _edited(node, rewriter, first.operands[0], **fields)


def _permutation(node: TransposeOp, rewriter: Rewriter) -> tuple[int, ...]:
    order = node.permutation(rewriter.analysis)
    return normalize_axes(order, len(order))


def _neutral_operand(node: ElementwiseOp, rewriter: Rewriter) -> Replacement:
    """`x + 0`, `x * 1` and the like."""
    if node.neutral is None or len(node.operands) != 2:
        return None
    pair = _data(node, rewriter), node.operands[1]
    for x, other in (pair, pair[::-1])[: 1 + isinstance(node, CommutativeOp)]:
        if _is_all(other, node.neutral, rewriter) and (same := _if_same_dims(node, x, rewriter)):
            return same
    return None


def _is_all(value: Value, number: int, rewriter: Rewriter) -> bool:
    dims = rewriter.tensor(value).static_dims
    try:
        is_small = dims is not None and math.prod(dims) <= _MAX_CONSTANT_ITEMS
        return is_small and bool((rewriter.constant(value) == number).all())
    except Declined:
        return False


def _concat(node: ConcatOp, rewriter: Rewriter) -> Replacement:
    if len(node.operands) == 1:
        return _instead(node, _data(node, rewriter), rewriter)
    _data(node, rewriter)
    rank = len(rewriter.dims(node.results[0]))
    axis, parts = normalize_axis(node.axis, rank), list[Value]()
    for part in node.operands:
        dims, inner = rewriter.tensor(part).known_dims, part.node
        if dims is None or len(dims) != rank:
            parts.append(part)
        elif isinstance(inner, ConcatOp) and _joins_alike(inner, axis, rank, rewriter):
            parts += inner.operands
        elif not rewriter.proves(equal(dims[axis], 0)):
            parts.append(part)
    return _edited(node, rewriter, parts) if parts and tuple(parts) != node.operands else None


def _joins_alike(inner: ConcatOp, axis: int, rank: int, rewriter: Rewriter) -> bool:
    """Whether a concat lies along the same axis, and nothing else needs it."""
    if not _is(inner.results[0], ConcatOp, rewriter) or normalize_axis(inner.axis, rank) != axis:
        return False
    is_ranked = all(len(rewriter.tensor(x).known_dims or ()) == rank for x in inner.operands)
    is_short = len(inner.operands) <= _MAX_PARTS_MOVED
    return is_ranked and is_short and rewriter.is_private(inner)


SHORTENING: list[Pattern] = [_no_op_view, _view_of_view, _no_op_broadcast, _no_op_cast, _transpose]
"""The clean-ups that uncover other patterns."""


def _dead_branch(node: BranchOp, rewriter: Rewriter) -> Replacement:
    first, second = node.regions
    branch = branch_taken(_data(node, rewriter), (first, second), rewriter)
    outputs, copies = inline(node, branch, node.arguments_for(branch), rewriter)
    node.adopt(copies)
    return outputs
