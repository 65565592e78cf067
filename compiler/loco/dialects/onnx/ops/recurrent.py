"""Recurrent layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import attrs

from loco import Context, Dim, Results, ShapeError, Value, op, shapes
from loco.dialects.canonical.recurrent import GateFunction
from loco.dialects.onnx.ops.base import ONNX, Floats, OnnxNode, OnnxRule, choice

if TYPE_CHECKING:
    from loco.dialects.canonical.builder import Builder, Expanded, Var

    _Operands = tuple[Var, Var, Var]

ACTIVATIONS: dict[str, tuple[str, Floats]] = {
    "Relu": ("relu", ()),
    "Tanh": ("tanh", ()),
    "Sigmoid": ("sigmoid", ()),
    "Softsign": ("softsign", ()),
    "Softplus": ("softplus", ()),
    "Affine": ("affine", (0.0, 0.0)),
    "LeakyRelu": ("leaky_relu", (0.01,)),
    "ThresholdedRelu": ("thresholded_relu", (0.0,)),
    "ScaledTanh": ("scaled_tanh", (0.0, 0.0)),
    "HardSigmoid": ("hard_sigmoid", (0.2, 0.5)),
    "Elu": ("elu", (1.0,)),
}
"""The canonical name of each activation, and onnxruntime's default for each of its parameters."""
_IN_ANY_CASE = {name.lower(): entry for name, entry in ACTIVATIONS.items()}
_RUNS_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


@op(ONNX, family=True)
class Recurrent(OnnxNode):
    gates: ClassVar[int] = 1
    default_activations: ClassVar[tuple[str, ...]] = ("Tanh",)
    x: Value
    w: Value
    r: Value
    bias: Value | None = None
    sequence_lens: Value | None = None
    initial_h: Value | None = None
    direction: str = attrs.field(default="forward", kw_only=True)
    hidden_size: int | None = attrs.field(default=None, kw_only=True)
    layout: int = attrs.field(default=0, kw_only=True)
    activation_alpha: Floats = attrs.field(default=(), kw_only=True)
    activation_beta: Floats = attrs.field(default=(), kw_only=True)
    activations: tuple[str, ...] | None = attrs.field(default=None, kw_only=True)
    clip: float | None = attrs.field(default=None, kw_only=True)

    def expand(self, b: Builder) -> Expanded:
        x = b.moveaxis(b[self.x], 1, 0) if self.layout else b[self.x]
        directions = _RUNS_BACKWARDS[choice(self.direction, list(_RUNS_BACKWARDS), "direction")]
        functions, count = self._functions(len(directions)), len(self.default_activations)
        runs = [
            self._layer(
                b,
                index,
                (x, b[self.w][index], b[self.r][index]),
                initial_hidden=self._initial(b, self.initial_h, index),
                lengths=b[self.sequence_lens],
                reverse=reverse,
                clip=self.clip or 0.0,
                activations=tuple(functions[index * count :][:count]),
            )
            for index, reverse in enumerate(directions)
        ]
        results = [b.stack(each, axis=-3) for each in zip(*runs, strict=True)]
        return [b.moveaxis(y, -2, 0) for y in results] if self.layout else results

    def _layer(self, b: Builder, index: int, operands: _Operands, **fields: Any) -> Sequence[Var]:
        """The canonical layer for one direction, given what all kinds of layer take."""
        return b.rnn(*operands, self._total_bias(b, index), **fields)

    def _initial(self, b: Builder, state: Value | None, index: int) -> Var | None:
        return None if state is None else b.take(b[state], index, axis=int(bool(self.layout)))

    def _biases(self, b: Builder, index: int) -> Sequence[Var | None]:
        return [None, None] if self.bias is None else b.split(b[self.bias][index], 2)

    def _total_bias(self, b: Builder, index: int) -> Var | None:
        first, second = self._biases(b, index)
        return None if first is None or second is None else first + second

    def _functions(self, directions: int) -> list[GateFunction]:
        """The activations of all directions. Each takes the next parameters, if it has any."""
        needed = self.default_activations * directions
        names = self.activations or needed
        if len(names) < len(needed):
            raise ShapeError(f"it needs {len(needed)} activations, not {len(names)}")
        given = iter(self.activation_alpha), iter(self.activation_beta)
        functions: list[GateFunction] = []
        for spelling in names:
            name, defaults = _IN_ANY_CASE[
                choice(spelling.lower(), list(_IN_ANY_CASE), "an activation")
            ]
            alpha, beta, *_ = *map(next, given, defaults), 0.0, 0.0
            functions.append((name, alpha, beta) if defaults else name)
        return functions


@op(ONNX)
class RNN(Recurrent):
    pass


@op(ONNX)
class GRU(Recurrent):
    gates = 3
    default_activations = ("Sigmoid", "Tanh")
    linear_before_reset: int = attrs.field(default=0, kw_only=True)

    def _layer(self, b: Builder, index: int, operands: _Operands, **fields: Any) -> Sequence[Var]:
        bias, recurrent_bias = self._biases(b, index)
        fields.update(recurrent_bias=recurrent_bias, reset_after=bool(self.linear_before_reset))
        return b.gru(*operands, bias, **fields)


@op(ONNX)
class LSTM(Recurrent):
    gates = 4
    default_activations = ("Sigmoid", "Tanh", "Tanh")
    initial_c: Value | None = None
    peepholes: Value | None = None
    input_forget: int = attrs.field(default=0, kw_only=True)

    def _layer(self, b: Builder, index: int, operands: _Operands, **fields: Any) -> Sequence[Var]:
        fields.update(
            initial_cell=self._initial(b, self.initial_c, index),
            peepholes=None if self.peepholes is None else b[self.peepholes][index],
            coupled=bool(self.input_forget),
        )
        return b.lstm(*operands, self._total_bias(b, index), **fields)


def recurrent_results(context: Context, node: Recurrent, hidden: Dim) -> Results:
    """The outputs of a layer with `hidden` units: every step, then the last states."""
    directions = len(_RUNS_BACKWARDS[choice(node.direction, list(_RUNS_BACKWARDS), "direction")])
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
