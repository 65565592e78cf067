"""Recurrent layers."""

from typing import ClassVar

import attrs

from loco import Context, Dim, Results, Value, op, shapes
from loco.dialects.onnx.ops.base import ONNX, OnnxNode, OnnxRule, choice


@op(ONNX, family=True)
class Recurrent(OnnxNode):
    passes_through = (
        "activation_alpha activation_beta activations clip input_forget linear_before_reset"
    )
    gates: ClassVar[int] = 1
    x: Value
    w: Value
    r: Value
    bias: Value | None = None
    sequence_lens: Value | None = None
    initial_h: Value | None = None
    direction: str = attrs.field(default="forward", kw_only=True)
    hidden_size: int | None = attrs.field(default=None, kw_only=True)
    layout: int = attrs.field(default=0, kw_only=True)


@op(ONNX)
class RNN(Recurrent):
    pass


@op(ONNX)
class GRU(Recurrent):
    gates = 3


@op(ONNX)
class LSTM(Recurrent):
    gates = 4
    initial_c: Value | None = None
    peepholes: Value | None = None


def recurrent_results(context: Context, node: Recurrent, hidden: Dim) -> Results:
    """The outputs of a layer with `hidden` units: every step, then the last states."""
    direction = choice(node.direction, ("forward", "reverse", "bidirectional"), "direction")
    directions = 2 if direction == "bidirectional" else 1
    steps, batch, _ = context.dims(node.x, rank=3)
    if node.layout:
        batch, steps = steps, batch
    state: shapes.Dims = (batch, directions, hidden) if node.layout else (directions, batch, hidden)
    for initial in filter(None, (node.initial_h, getattr(node, "initial_c", None))):
        shapes.same(
            context, state, context.dims(initial, rank=3), "the state and its initial value"
        )
    if node.sequence_lens is not None:
        context.unify(batch, context.dims(node.sequence_lens, rank=1)[0], "batch sizes")
    every = (batch, steps, directions, hidden) if node.layout else (steps, *state)
    return [context.tensor(node.x).with_dims(dims) for dims in (every, state, state)]


class RecurrentRules(OnnxRule):
    def visit_Recurrent(self, node: Recurrent, context: Context) -> Results:
        hidden = context.dims(node.r, rank=3)[2]
        hidden = context.unify(hidden, node.hidden_size or hidden, "hidden sizes")
        _, rows, features = context.dims(node.w, rank=3)
        context.unify(rows, node.gates * hidden, "the rows of the weights and of the gates")
        context.unify(context.dims(node.x, rank=3)[2], features, "the features of data and weights")
        return recurrent_results(context, node, hidden)
