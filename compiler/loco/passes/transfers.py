"""Cancelling and merging layout transfers."""

from collections.abc import Sequence
from typing import Any

from loco.dialects.canonical import ConstGen, Gather, LayoutTransfer
from loco.errors import Declined, ShapeError
from loco.ir import Value
from loco.layout import Plan, plan_transfer
from loco.rewrite import PatternPass, Replacement, Rewriter
from loco.symbolic import Dim, Reasoner, equal, product
from loco.types import Tensor
from loco.types.dtypes import int64


class MergeTransfers(PatternPass):
    """Merges two transfers in a row into one, and removes a transfer that changes nothing.

    A pair stays if its halves disagree about where the padding starts. Unpacking and packing
    again zeroes the padding, so that pair goes altogether only where there is none.
    """

    def __init__(self) -> None:
        super().__init__("MergeTransfers", [_drop_identity, _merge_pair])


def _drop_identity(node: LayoutTransfer, rewriter: Rewriter) -> Replacement:
    source, target = node.layouts
    if source.is_blocked or target.is_blocked:
        plan = _plan(node, rewriter)
        is_full = rewriter.proves(equal(product(plan.plain), product(plan.result)))
        if not (is_full and plan.source.is_like(plan.target)):
            return None
    elif not source.is_like(target):
        return None
    return rewriter.if_it_fits(node, node.input)


def _merge_pair(node: LayoutTransfer, rewriter: Rewriter) -> Replacement:
    before = node.input
    if not isinstance(before, LayoutTransfer):
        return None
    first, second = _plan(before, rewriter), _plan(node, rewriter)
    handed_over = _picked(first.plain, first.order)
    if len(handed_over) != len(second.plain):
        return None
    if not all(map(rewriter.proves, map(equal, handed_over, second.plain))):
        return None

    order = _picked(first.order, second.order)
    unchanged = tuple(range(len(order)))
    # A plain shape is given in the order of a plain target, and otherwise in the source's.
    given = unchanged if first.target.is_blocked else first.order
    needed = unchanged if second.target.is_blocked else order
    shape = _picked(first.plain, needed) if first.source.is_blocked else None
    if _planned(before.input, before, node, shape, rewriter).order != order:
        return None  # a layout that goes by position has renamed the axes on the way

    operand = before.shape if first.source.is_blocked else None
    if operand is not None and given != needed:
        positions = rewriter.add(ConstGen(Tensor([given.index(a) for a in needed], int64)))
        operand = rewriter.add(Gather(operand, positions))
    merged = rewriter.add(LayoutTransfer(before.input, before.source, node.target, operand))
    return rewriter.if_it_fits(node, merged)


def _picked(values: Sequence[Any], order: Sequence[int]) -> tuple[Any, ...]:
    return tuple(values[axis] for axis in order)


def _plan(node: LayoutTransfer, rewriter: Rewriter) -> Plan:
    shape: Any = None
    if node.shape is not None and node.layouts[0].is_blocked:
        shape = rewriter.tensor(node.shape).items
        if shape is None or None in shape:
            raise Declined("the plain shape is not known")
    return _planned(node.input, node, node, shape, rewriter)


def _planned(
    operand: Value,
    first: LayoutTransfer,
    last: LayoutTransfer,
    shape: Sequence[Dim] | None,
    rewriter: Rewriter,
) -> Plan:
    """The transfer from the source of `first` to the target of `last`. Declines if none exists."""
    type_ = rewriter.tensor(operand)
    source, target = first.layouts[0], last.layouts[1]
    try:
        return plan_transfer(Reasoner(), type_.dims, source, target, type_.dtype, shape)
    except ShapeError as error:
        raise Declined(error.reason) from None
