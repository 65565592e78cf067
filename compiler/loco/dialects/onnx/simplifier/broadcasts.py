"""Leaves it to an elementwise op to broadcast its operands."""

import math

from loco import Literal, Node, Tensor, Value, bool_, float16, float32, float64, int32, int64
from loco.dialects.onnx.ops.base import Initializer
from loco.dialects.onnx.ops.broadcasting import Binary, Where
from loco.dialects.onnx.ops.generators import ConstantOfShape
from loco.dialects.onnx.ops.reshaping import Expand, Unsqueeze
from loco.dialects.onnx.ops.unary import Cast, Neg, Not
from loco.ir import copy_node
from loco.rewrite import Pattern, Replacement, Rewriter

_EXPANDABLE = (bool_, int32, int64, float16, float32, float64)  # in onnxruntime


def _source(value: Value, rewriter: Rewriter) -> Value | None:
    """The smaller value that this one only repeats, or gives leading axes."""
    if value.node in rewriter.frozen:
        return None
    if isinstance(value, Expand):
        return value.x
    if isinstance(value, ConstantOfShape):
        element = Tensor(0, float32) if value.value is None else value.value
        return rewriter.add(Initializer(Tensor(element.array.reshape(()), element.dtype)))
    if isinstance(value, Unsqueeze) and rewriter.is_private(value):
        given, viewed = rewriter.dims(value.x), rewriter.dims(value)
        return value.x if viewed == (1,) * (len(viewed) - len(given)) + given else None
    return None


def _reading(node: Node, old: Value, new: Value, rewriter: Rewriter) -> Value:
    copy = rewriter.add(copy_node(node, lambda value: new if value is old else value))
    return copy.results[0]


def needless_broadcast(node: Binary | Where, rewriter: Rewriter) -> Replacement:
    """The other operands give the result its shape."""
    for operand in node.operands:
        if (source := _source(operand, rewriter)) is not None:
            new = _reading(node, operand, source, rewriter)
            if not rewriter.analysis.requires_more(new.node) and rewriter.same_dims(node, new):
                return rewriter.if_it_fits(node, new)
    return None


def map_before_filling(node: Cast | Neg | Not, rewriter: Rewriter) -> Replacement:
    """One element is changed, and folded, instead of all."""
    filled = node.x
    if not isinstance(filled, Expand | ConstantOfShape):
        return None
    element = _source(filled, rewriter)
    if not isinstance(element, Literal) or math.prod(element.tensor.shape) != 1:
        return None
    if rewriter.tensor(node).dtype not in _EXPANDABLE:
        return None
    changed = _reading(node, filled, element, rewriter)
    changed.name = None
    return rewriter.if_it_fits(node, rewriter.add(Expand(changed, filled.shape)))


PATTERNS: list[Pattern] = [needless_broadcast, map_before_filling]
