"""Recurrent layers. Each runs in one direction, over `(steps, batch, features)`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar, TypeAlias

import attrs

from loco import shapes
from loco.dialects.canonical.base import CANONICAL, FLOAT, INTEGER, FamilyRule, dtype_of, in_domain
from loco.dialects.canonical.unary import Expm1, ReLU, Sigmoid, Tanh
from loco.errors import ShapeError
from loco.inference import Context, Results
from loco.ir import Node, Value, op
from loco.shapes import Dims
from loco.symbolic import Dim
from loco.types import TensorType

if TYPE_CHECKING:
    from loco.dialects.canonical.builder import Builder, Expanded, Var

GateFunction: TypeAlias = str | tuple[str, float, float]
"""The name of an activation, or the name with its `alpha` and `beta`."""
State: TypeAlias = "tuple[Var, ...]"
Step: TypeAlias = "Callable[[Var, State], State]"

_FUNCTIONS: dict[str, Callable[[Builder, Var, float, float], Var]] = {
    "relu": lambda b, x, alpha, beta: b.call(ReLU, x),
    "tanh": lambda b, x, alpha, beta: b.call(Tanh, x),
    "sigmoid": lambda b, x, alpha, beta: b.call(Sigmoid, x),
    "softsign": lambda b, x, alpha, beta: x / (1 + abs(x)),
    "softplus": lambda b, x, alpha, beta: b.logaddexp(x, 0),
    "affine": lambda b, x, alpha, beta: alpha * x + beta,
    "leaky_relu": lambda b, x, alpha, beta: b.where(x < 0, alpha * x, x),
    "thresholded_relu": lambda b, x, alpha, beta: b.where(x > alpha, x, 0),
    "scaled_tanh": lambda b, x, alpha, beta: alpha * b.call(Tanh, beta * x),
    "hard_sigmoid": lambda b, x, alpha, beta: b.clip(alpha * x + beta, 0, 1),
    "elu": lambda b, x, alpha, beta: b.where(x < 0, alpha * b.call(Expm1, x), x),
    "signbit": lambda b, x, alpha, beta: b.signbit(x).astype(x.dtype),
    "clip": lambda b, x, alpha, beta: b.clip(x, alpha, beta),
}
_NORM_EPSILON = 1e-8


def spelt_out(function: GateFunction) -> tuple[str, float, float]:
    """The name, `alpha` and `beta` of an activation. A bare name has 1 and 0."""
    return (function, 1.0, 0.0) if isinstance(function, str) else function


@op(CANONICAL, family=True, results=2)
class Recurrent(Node):
    """A layer that gives its hidden state after each step, and then its last states.

    Weights and biases hold one block of rows for each gate. What is left out is zeros.

    Attributes:
        weights: `(gates * units, features)`.
        recurrent_weights: `(gates * units, width of the hidden state)`.
        lengths: The steps of each batch entry. Later ones give zeros and leave the state alone,
            and an entry with none ends in zeros.
        reverse: Whether to run from the last step to the first. Results keep the input's order.
        clip: Unless it is 0, the bound on the magnitude of what a gate's activation is given.
    """

    gates: ClassVar[int]
    activation_count: ClassVar[int]
    input: Value
    weights: Value
    recurrent_weights: Value
    bias: Value | None = None
    initial_hidden: Value | None = None
    lengths: Value | None = None
    reverse: bool = attrs.field(default=False, kw_only=True)
    clip: float = attrs.field(default=0.0, kw_only=True)
    activations: tuple[GateFunction, ...] = attrs.field(default=("tanh",), kw_only=True)

    def expand(self, b: Builder) -> Expanded:
        x, lengths, step = b[self.input], b[self.lengths], self._step(b)
        steps, batch, _ = x.shape
        rows = [self._from_input(b)]
        if lengths is not None:
            rows.append((b.arange(steps)[:, None] < lengths)[..., None])

        def trip(state: State, row: Sequence[Var]) -> tuple[State, Var]:
            new = step(row[0], state)
            if lengths is None:
                return new, new[0]
            kept = tuple(b.where(row[1], *pair) for pair in zip(new, state, strict=True))
            return kept, b.where(row[1], new[0], 0)

        def ordered(sequence: Var) -> Var:
            return b.flip(sequence, axis=0) if self.reverse else sequence

        initial = tuple(
            b.zeros((batch, width), dtype=rows[0].dtype) if given is None else b.widened(b[given])
            for given, width in self.states(*b[self.recurrent_weights].shape)
        )
        last, every = b.scan(trip, initial, list(map(ordered, rows)))
        if lengths is not None:
            last = [b.where(lengths[:, None] > 0, state, 0) for state in last]
        return [result.astype(x.dtype) for result in (ordered(every), *last)]

    def states(self, rows: Dim, width: Dim) -> list[tuple[Value | None, Dim]]:
        """The initial value and the width of each state, given the recurrent weights' dims."""
        return [(self.initial_hidden, width)]

    def _from_input(self, b: Builder) -> Var:
        """The input's share of the gates, for all steps at once."""
        return _affine(b, self.weights, self.bias)(b.widened(b[self.input]))

    def _step(self, b: Builder) -> Step:
        """The function from the input's share of the gates, and the states, to the next states."""
        raise NotImplementedError

    def _activated(self, b: Builder, position: int, x: Var, *, is_gate: bool = True) -> Var:
        name, alpha, beta = spelt_out(self.activations[position])
        return _FUNCTIONS[name](b, _bounded(b, x, self.clip) if is_gate else x, alpha, beta)


@op(CANONICAL, results=2)
class RNN(Recurrent):
    """A layer of plain units: `h = f(x @ weights.T + h @ recurrent_weights.T + bias)`."""

    gates = activation_count = 1

    def _step(self, b: Builder) -> Step:
        recur = _affine(b, self.recurrent_weights)
        return lambda x, state: (self._activated(b, 0, x + recur(state[0])),)


@op(CANONICAL, results=2)
class GRU(Recurrent):
    """Gated recurrent units. The blocks of rows are the update gate, reset gate and candidate.

    Attributes:
        recurrent_bias: Added to the product with the recurrent weights.
        activations: That of the gates, and that of the candidate.
        reset_after: Whether the reset gate scales that product, rather than the state before it.
    """

    gates, activation_count = 3, 2
    recurrent_bias: Value | None = None
    activations: tuple[GateFunction, ...] = attrs.field(default=("sigmoid", "tanh"), kw_only=True)
    reset_after: bool = attrs.field(default=False, kw_only=True)

    def _step(self, b: Builder) -> Step:
        cut = 2 * b[self.recurrent_weights].shape[1]
        to_gates, to_candidate = (
            _affine(b, self.recurrent_weights, self.recurrent_bias, rows)
            for rows in (slice(cut), slice(cut, None))
        )

        def step(x: Var, state: State) -> State:
            [hidden] = state
            update, reset = b.split(self._activated(b, 0, x[:, :cut] + to_gates(hidden)), 2, axis=1)
            past = (
                to_candidate(hidden) * reset if self.reset_after else to_candidate(hidden * reset)
            )
            candidate = self._activated(b, 1, x[:, cut:] + past)
            return ((1 - update) * candidate + update * hidden,)

        return step


@op(CANONICAL, results=3)
class LSTM(Recurrent):
    """Long short-term memory. The blocks of rows are the input, output and forget gates and the
    candidate. The last result is the cell state.

    Attributes:
        peepholes: `(3 * units,)`, the weights of the cell state in the three gates.
        projection: `(width, units)`, which maps the units' output to the hidden state.
        norm_scales: `(4 * units,)`. With these, each block is normalised over its units and scaled
            before it gets its bias.
        activations: That of the gates, that of the candidate, and that of the cell's output.
        coupled: Whether the forget gate is one minus the input gate.
        cell_clip: Unless it is 0, the bound on the magnitude of the cell state.
        projection_clip: The same for the projection's result.
    """

    gates, activation_count = 4, 3
    initial_cell: Value | None = None
    peepholes: Value | None = None
    projection: Value | None = None
    projection_bias: Value | None = None
    norm_scales: Value | None = None
    activations: tuple[GateFunction, ...] = attrs.field(
        default=("sigmoid", "tanh", "tanh"), kw_only=True
    )
    coupled: bool = attrs.field(default=False, kw_only=True)
    cell_clip: float = attrs.field(default=0.0, kw_only=True)
    projection_clip: float = attrs.field(default=0.0, kw_only=True)

    def states(self, rows: Dim, width: Dim) -> list[tuple[Value | None, Dim]]:
        units = width if self.projection is None else rows // self.gates
        return [(self.initial_hidden, width), (self.initial_cell, units)]

    def _from_input(self, b: Builder) -> Var:
        bias = self.bias if self.norm_scales is None else None
        return _affine(b, self.weights, bias)(b.widened(b[self.input]))

    def _step(self, b: Builder) -> Step:
        recur = _affine(b, self.recurrent_weights)
        project = self.projection and _affine(b, self.projection, self.projection_bias)
        peepholes, scales = _blocks(b, self.peepholes, 3), _blocks(b, self.norm_scales, 4)
        biases = _blocks(b, self.bias, 4) if scales else []

        def step(x: Var, state: State) -> State:
            hidden, cell = state
            sums = b.split(x + recur(hidden), 4, axis=1)

            def block(index: int, cell: Var | None) -> Var:
                total = sums[index]
                if peepholes and cell is not None:
                    total = total + peepholes[index] * cell
                if scales:
                    total = _normalized(b, total) * scales[index]
                    total = total + biases[index] if biases else total
                return self._activated(b, int(cell is None), total)

            admit = block(0, cell)
            keep = 1 - admit if self.coupled else block(2, cell)
            cell = _bounded(b, keep * cell + admit * block(3, None), self.cell_clip)
            hidden = block(1, cell) * self._activated(b, 2, cell, is_gate=False)
            return _bounded(b, project(hidden), self.projection_clip) if project else hidden, cell

        return step


def _affine(
    b: Builder, weights: Value, bias: Value | None = None, rows: slice = slice(None)
) -> Callable[[Var], Var]:
    """`x @ weights[rows].T + bias[rows]`, with the work on the weights done once."""
    matrix = b.widened(b[weights])[rows].T
    if bias is None:
        return lambda x: x @ matrix
    shift = b.widened(b[bias])[rows]
    return lambda x: x @ matrix + shift


def _blocks(b: Builder, vector: Value | None, count: int) -> list[Var]:
    return [] if vector is None else b.split(b.widened(b[vector]), count)


def _bounded(b: Builder, x: Var, bound: float) -> Var:
    return b.clip(x, -bound, bound) if bound else x


def _normalized(b: Builder, x: Var) -> Var:
    centred = x - b.mean(x, axis=1, keepdims=True)
    return centred * b.rsqrt(b.mean(b.square(centred), axis=1, keepdims=True) + _NORM_EPSILON)


class RecurrentRules(FamilyRule):
    def visit_Recurrent(self, node: Recurrent, context: Context) -> Results:
        _check_activations(node)
        dtype = dtype_of(context, FLOAT, *[x for x in node.operands if x is not node.lengths])
        for operand in node.operands:
            in_domain(context, operand)
        steps, batch, features = context.dims(node.input, 3)
        rows, width = context.dims(node.recurrent_weights, 2)
        states = node.states(rows, width)
        units = states[-1][1]
        rows = context.unify(rows, node.gates * units, "the rows of the weights and of the gates")

        def expect(field: str, *dims: Dim) -> Dims:
            operand = getattr(node, field, None)
            if operand is None:
                return dims
            found = context.dims(operand, len(dims))
            return shapes.same(context, found, dims, f"{field} and what the layer needs")

        expect("weights", rows, features)
        for field in ("bias", "recurrent_bias", "norm_scales"):
            expect(field, rows)
        expect("peepholes", 3 * units)
        expect("projection", width, units)
        expect("projection_bias", width)
        batch, _ = expect("initial_hidden", batch, width)
        batch, _ = expect("initial_cell", batch, units)
        [batch] = expect("lengths", batch)
        if node.lengths is not None:
            dtype_of(context, INTEGER, node.lengths)
        lasts = [TensorType(dtype, (batch, size)) for _, size in states]
        return [TensorType(dtype, (steps, batch, width)), *lasts]


def _check_activations(node: Recurrent) -> None:
    if len(node.activations) != node.activation_count:
        raise ShapeError(
            f"it needs {node.activation_count} activations, not {len(node.activations)}"
        )
    for name, _, _ in map(spelt_out, node.activations):
        if name not in _FUNCTIONS:
            raise ShapeError(f"an activation must be one of {', '.join(_FUNCTIONS)}, not {name!r}")
