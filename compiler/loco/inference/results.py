"""Turns what a rule returns into the types that are stored."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from loco.errors import Declined, ShapeError
from loco.inference.overflow import fits
from loco.inference.workspace import SymbolicEvaluation, Workspace
from loco.ir import Node
from loco.symbolic import Dim, Expr, ExpressionTooLargeError
from loco.types import (
    DType,
    FloatSize,
    Item,
    OpaqueType,
    OptionalType,
    SequenceType,
    TensorType,
    Type,
    expressions_in,
)
from loco.types.tensor import items_of

MAX_FORMULA_DEPTH = 8
MAX_FORMULA_SIZE = 120
MAX_FORMULA_BITS = 512
MAX_SUM_TERMS = 256
_MAX_UNKNOWN_ITEMS = 8
_TYPES = (TensorType, SequenceType, OptionalType, OpaqueType)


class ProtocolError(Exception):
    """A rule's answer has the wrong form. The engine adds which rule and node."""


def one_per_result(node: Node, answer: Any) -> Sequence[Type]:
    """Check a rule's answer against the protocol."""
    count = len(node.results)
    if count == 1 and isinstance(answer, _TYPES):
        return (answer,)
    results = (answer,) if isinstance(answer, _TYPES) else answer
    if not isinstance(results, (list, tuple)) or not all(isinstance(r, _TYPES) for r in results):
        raise ProtocolError(f"returned {answer!r}, where a type such as TensorType is needed")
    if len(results) < count and type(node).result_count is not Node.result_count:
        raise ShapeError(
            f"it can have {len(results)} results, not {count}"
        )  # a field asks for more
    if len(results) < count:
        raise ProtocolError(f"returned {len(results)} types for {count} results")
    return results[:count]


def lacks_elements(node: Node, results: Sequence[Type]) -> bool:
    """Whether all results are small tensors whose elements could be worked out, and are not."""
    if node.is_random or node.has_effects or not results:
        return False
    for type_ in results:
        if not isinstance(type_, TensorType) or not type_.is_small or type_.items is not None:
            return False
    return not node.is_approximate


def with_elements(node: Node, results: Sequence[Type], context: Workspace) -> Sequence[Type]:
    """Add the elements of small results, by running the node's kernel on symbolic arrays."""
    wanted = cast("Sequence[TensorType]", results)
    try:
        with np.errstate(all="ignore"):
            answer = node.compute(SymbolicEvaluation(context, results))
    except (Declined, ExpressionTooLargeError):
        return results
    arrays = answer if isinstance(answer, (list, tuple)) else [answer]
    filled = []
    for type_, array in zip(wanted, map(np.asarray, arrays), strict=False):
        if array.shape != type_.dims or type_.dtype is None:
            raise ProtocolError(f"gave {type_}, but the kernel gave shape {list(array.shape)}")
        if array.dtype.kind != "O":
            array = array.astype(type_.dtype.numpy, copy=False)
        items = items_of(array, type_.dtype)
        if items and array.dtype.kind == "O" and type_.dtype.is_integer:
            items = _without_overflow(node, items, type_.dtype, context)
        filled.append(type_.with_items(items))
    return one_per_result(node, filled)


def _without_overflow(
    node: Node, items: tuple[Item, ...], dtype: DType, context: Workspace
) -> tuple[Item, ...]:
    """The elements, less any new formula whose value may have wrapped around."""
    held: set[Item] = set()
    for type_ in map(context.type_with_items, node.operands):
        if isinstance(type_, TensorType):
            held.update(type_.known_dims or () if (dtype.bits or 0) >= 32 else ())
            held.update(type_.items or () if type_.dtype is dtype else ())
    return tuple(
        [
            None
            if isinstance(x, Expr) and x not in held and not fits(context, node, x, dtype)
            else x
            for x in items
        ]
    )


def settled(type_: Type, context: Workspace) -> Type:
    """Simplify a type, and give a symbol to whatever has no formula worth keeping."""
    type_ = context.refine(type_)
    if not isinstance(type_, TensorType) or type_.known_dims is None:
        return type_
    dims = type_.known_dims
    if type_.items is not None and not type_.expressions and None not in type_.items:
        return type_
    if type_.static_dims is None:
        for expr in type_.expressions:
            if (expr.depth and expr.is_signed) or _is_unwieldy(expr):
                dims = tuple([_settled_dim(dim, context) for dim in dims])
                break
        if dims == type_.known_dims:
            return type_
        return type_.resized(dims)
    dtype, items = type_.dtype, type_.items
    # Naming an unknown integer here, where it is made, lets all its users agree on it.
    is_index = dtype is not None and dtype.name in ("int32", "int64")
    if items is None:
        count = math.prod(type_.static_dims)
        if not is_index or len(dims) > 1 or not 0 < count <= _MAX_UNKNOWN_ITEMS:
            return type_
        items = (None,) * count

    def settled_item(item: Item) -> Item:
        formula = item.numerator if isinstance(item, FloatSize) else item
        if isinstance(formula, Expr) and _is_unwieldy(formula):
            item = None
        if isinstance(item, FloatSize) and len(item.peaks) > MAX_FORMULA_SIZE:
            item = None
        return context.fresh(None) if item is None and is_index else item

    kept = tuple(map(settled_item, items))
    return type_ if kept == type_.items else type_.with_items(kept)


def within_budget(node: Node, type_: Type, context: Workspace) -> Type:
    """Give a symbol to each new size that would make every later node slow.

    That is any but a plain sum if the prover has run out of effort on this node, and a sum that
    has grown past `MAX_SUM_TERMS` by more than the node's own width accounts for.
    """
    if not isinstance(type_, TensorType) or type_.static_dims is not None:
        return type_
    is_spent, most = context.facts.effort <= 0, max(MAX_SUM_TERMS, len(node.operands))
    suspects = set()
    for expr in type_.plain.expressions:
        if expr.size > most or (is_spent and expr.depth):
            suspects.add(expr)
    if not suspects:
        return type_
    given = [x for value in node.operands for x in expressions_in(context.type(value))]
    longest = max((expr.size for expr in given), default=0)
    doomed = {x for x in suspects.difference(given) if x.depth or x.size > longest}
    dims = [context.fresh() if dim in doomed else dim for dim in type_.dims]
    return type_.resized(dims)


def _is_unwieldy(expr: Expr) -> bool:
    """Nesting and products are what blow up; `within_budget` sees to plain sums."""
    if expr.size <= MAX_FORMULA_SIZE or expr.bits > MAX_FORMULA_BITS:
        return expr.depth > MAX_FORMULA_DEPTH or expr.bits > MAX_FORMULA_BITS
    return not expr.is_linear


def _settled_dim(dim: Dim, context: Workspace) -> Dim:
    if not isinstance(dim, Expr):
        return dim
    if _is_unwieldy(dim):
        return context.fresh()
    if dim.depth and dim.is_signed:
        # A size made from data, such as max(value, 0), reads best as one symbol.
        dim = context.simplify(dim)
        signed = [s for s in dim.symbols if s.low is None] if isinstance(dim, Expr) else []
        if isinstance(dim, Expr) and not all(context.proves(symbol >= 0) for symbol in signed):
            return context.abbreviate(dim)
    return dim
