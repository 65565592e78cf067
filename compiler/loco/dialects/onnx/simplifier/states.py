"""Leaves out the zeros that exporters compute as the first state of a recurrent layer."""

from loco import Literal, Value
from loco.dialects.onnx.ops.generators import ConstantOfShape
from loco.dialects.onnx.ops.recurrent import Recurrent
from loco.ir.interfaces import BroadcastOp, SliceOp, ViewOp
from loco.rewrite import Replacement, Rewriter


def zero_state(node: Recurrent, rewriter: Rewriter) -> Replacement:
    states = {name: getattr(node, name, None) for name in ("initial_h", "initial_c")}
    zeros = [name for name, state in states.items() if state and _is_zero(state, rewriter)]
    if not zeros:
        return None
    new = rewriter.add_edited(node, **dict.fromkeys(zeros))
    return new.results if all(map(rewriter.can_replace, node.results, new.results)) else None


def _is_zero(value: Value, rewriter: Rewriter) -> bool:
    while isinstance(value.node, BroadcastOp | SliceOp | ViewOp):
        value = value.node.operands[0]
    if isinstance(value, ConstantOfShape):
        return value.value is None or not value.value.array.any()
    return isinstance(value, Literal) and not rewriter.constant(value).any()
