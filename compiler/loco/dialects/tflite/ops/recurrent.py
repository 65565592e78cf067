"""Recurrent layers. They update their state operands in place.

An expansion gives the results of one run, from the states as it finds them, and leaves those alone.
"""

from collections.abc import Sequence
from typing import Any

import loco
from loco import (
    Builder,
    Context,
    Dim,
    DType,
    Expanded,
    Node,
    Op,
    Results,
    ShapeError,
    Value,
    Var,
    op,
    shapes,
)
from loco.dialects.tflite.ops.base import (
    TFLITE,
    Activation,
    TFLiteNode,
    check_count,
    dims_of_rank_from,
    leading_dims,
    result,
)

_PER_DIRECTION = 17
_INPUT_WEIGHTS, _RECURRENT_WEIGHTS, _PEEPHOLES, _BIASES, _PROJECTION = 0, 4, 8, 11, 15
_INPUT_TO_OUTPUT, _RECURRENT_TO_OUTPUT = 3, 7
_FUNCTIONS: dict[Activation, str | tuple[str, float, float]] = {
    Activation.NONE: "affine",
    Activation.RELU: "relu",
    Activation.RELU_N1_TO_1: ("clip", -1.0, 1.0),
    Activation.RELU6: ("clip", 0.0, 6.0),
    Activation.TANH: "tanh",
    Activation.SIGN_BIT: "signbit",
}


@op(TFLITE, family=True, kw_only=True)
class Recurrent(TFLiteNode):
    """A layer that keeps state from one run to the next."""

    has_effects = True
    fused_activation_function: Activation = Activation.NONE
    asymmetric_quantize_inputs: bool = False
    stored_dtype: DType | None = None

    def _weights(self, b: Builder, operand: Value) -> Var:
        """The real numbers in weights, or in a bias that has a scale of its own."""
        stored, scaling = b[operand], self.scaling(operand)
        if scaling is None or not stored.dtype.is_integer:
            return stored
        if stored.dtype is loco.uint8:  # as old converters labelled the int8 of a hybrid layer
            stored = b.bitcast(stored, loco.int8)
        return stored.astype(loco.float32) * scaling.scales

    def _sequence(self, b: Builder, operand: Value) -> Var:
        """An input as `(steps, batch, depth)`."""
        x, time_major = self.real(b, operand), getattr(self, "time_major", None)
        if time_major is None:
            return x.reshape(1, *x.shape[:2])
        return x if time_major else b.moveaxis(x, 1, 0)

    def _with_auxiliary(
        self, b: Builder, x: Value, auxiliary: Value | None, weights: Sequence[Var], backward: bool
    ) -> tuple[Var, Var]:
        """A direction's input and input weights, from those for `x` and any for `auxiliary`.

        An auxiliary input without weights takes the place of `x` in the backward direction.
        """
        if auxiliary is None or len(weights) == 1:
            return self._sequence(b, auxiliary if auxiliary and backward else x), weights[0]
        inputs = [self._sequence(b, x), self._sequence(b, auxiliary)]
        return b.concat(inputs, axis=2), b.concat(weights, axis=1)

    def _finished(self, b: Builder, directions: Sequence[Var]) -> Expanded:
        """The results, from each direction's `(steps, batch, width)`."""
        if len(directions) > len(self.results):
            directions = [b.concat(directions, axis=2)]
        time_major = getattr(self, "time_major", None)
        return [
            self.encode(
                b, y[0] if time_major is None else y if time_major else b.moveaxis(y, 0, 1), index
            )
            for index, y in enumerate(directions)
        ]


@op(TFLITE)
class SVDF(Recurrent, Op):
    x: Value
    weights_feature: Value
    weights_time: Value
    bias: Value | None
    state: Value
    rank: int = 1

    def expand(self, b: Builder) -> Var:
        [x], over_time = self._sequence(b, self.x), self._weights(b, self.weights_time)
        batch, (filters, memory) = x.shape[0], over_time.shape[:2]
        features = x @ self._weights(b, self.weights_feature).T
        if (scaling := self.scaling(self.state)) and b[self.state].dtype.is_integer:
            features = scaling.dequantize(b, scaling.quantize(b, features, b[self.state].dtype))
        earlier = self.real(b, self.state).reshape(batch, filters, memory)[..., 1:]
        terms = b.concat([earlier, features[..., None]], axis=2) * over_time
        y = b.sum(terms.reshape(batch, filters // self.rank, self.rank * memory), axis=2)
        if self.bias is not None:
            y = y + self.real_bias(b, self.bias, self.state, self.weights_time)
        return self.encode(b, self.fused_activation_function.apply(b, y))


@op(TFLITE, family=True)
class SimpleCell(Recurrent):
    """A layer of plain recurrent units."""

    x: Value
    weights: Value
    recurrent_weights: Value
    bias: Value
    state: Value

    def expand(self, b: Builder) -> Expanded:
        cell = self.weights, self.recurrent_weights, self.bias, self.state
        return self._finished(b, [self._direction(b, cell)])

    def _direction(
        self,
        b: Builder,
        cell: Sequence[Value],
        auxiliary: Value | None = None,
        auxiliary_weights: Value | None = None,
        *,
        backward: bool = False,
    ) -> Var:
        weights, recurrent_weights, bias, state = cell
        given = [self._weights(b, w) for w in (weights, auxiliary_weights) if w is not None]
        x, matrix = self._with_auxiliary(b, self.x, auxiliary, given, backward)
        return b.rnn(
            x,
            matrix,
            self._weights(b, recurrent_weights),
            b[bias].reshape(matrix.shape[0]),
            initial_hidden=b[state].reshape(x.shape[1], matrix.shape[0]),
            reverse=backward,
            activations=(_FUNCTIONS[self.fused_activation_function],),
        )[0]


@op(TFLITE)
class RNN(SimpleCell, Op):
    pass


@op(TFLITE)
class UnidirectionalSequenceRNN(SimpleCell, Op):
    time_major: bool = False


@op(TFLITE)
class BidirectionalSequenceRNN(SimpleCell):
    """`auxiliary` holds a second input and its weights for each direction, if there is one."""

    backward_weights: Value
    backward_recurrent_weights: Value
    backward_bias: Value
    backward_state: Value
    auxiliary: Sequence[Value | None] = ()
    time_major: bool = False
    merge_outputs: bool = False

    @property
    def result_count(self) -> int:
        return 1 if self.merge_outputs else 2

    def expand(self, b: Builder) -> Expanded:
        auxiliary, for_forward, for_backward, *_ = *self.auxiliary, None, None, None
        if for_forward is None and not self.time_major:
            auxiliary = None  # LiteRT reads it in the place of `x` only if time is major
        first = self.weights, self.recurrent_weights, self.bias, self.state
        second = (
            self.backward_weights,
            self.backward_recurrent_weights,
            self.backward_bias,
            self.backward_state,
        )
        forward = self._direction(b, first, auxiliary, for_forward)
        backward = self._direction(b, second, auxiliary, for_backward, backward=True)
        return self._finished(b, [forward, backward])


@op(TFLITE, family=True)
class GatedCell(Recurrent):
    """A layer of LSTM units.

    Attributes:
        parameters: The operands after `x`, in the schema's order. A direction has 17: four input
            weights, four recurrent weights, three peepholes, four biases, and the projection's
            weights and bias. Then each direction has an output state and a cell state.
            Last come four scales for layer norms or, with two directions, an auxiliary input and
            each direction's four weights for it.
    """

    x: Value
    parameters: Sequence[Value | None]
    cell_clip: float = 0.0
    proj_clip: float = 0.0

    def expand(self, b: Builder) -> Expanded:
        scales = self._gates(b, _PER_DIRECTION + 2, is_signed=False)
        return self._finished(b, [self._direction(b, 0, _PER_DIRECTION, norm_scales=scales)])

    def _direction(
        self,
        b: Builder,
        first: int,
        states: int,
        auxiliary: Value | None = None,
        auxiliary_weights: Var | None = None,
        **fields: Any,
    ) -> Var:
        """Runs the cell whose parameters start at `first`, and whose states at `states`."""
        own, recurrent_weights = (
            self._gates(b, first + at) for at in (_INPUT_WEIGHTS, _RECURRENT_WEIGHTS)
        )
        if own is None or recurrent_weights is None:
            raise ShapeError("the weights of the forget gate are missing")
        given = [own] if auxiliary_weights is None else [own, auxiliary_weights]
        x, weights = self._with_auxiliary(b, self.x, auxiliary, given, first > 0)
        batch, units = x.shape[1], weights.shape[0] // 4
        if recurrent_weights.ndim == 1:  # the diagonals
            identities = b.tile(b.eye(units, dtype=x.dtype), (4, 1))
            recurrent_weights = recurrent_weights[:, None] * identities
        hidden, cell = _parameter(self, states), _parameter(self, states + 1)
        projection, projection_bias = (self._optional(b, first + _PROJECTION + at) for at in (0, 1))
        function = _FUNCTIONS[self.fused_activation_function]
        bounds = [self.cell_clip] if self.cell_clip > 0 else []
        if (scaling := self.scaling(cell)) and b[cell].dtype.is_integer:
            function = "tanh"  # the integer kernel has no other, and its state saturates
            bounds.append(float(scaling.scales) * b[cell].dtype.limits[1])
        return b.lstm(
            x,
            weights,
            recurrent_weights,
            self._gates(b, first + _BIASES),
            initial_hidden=self.real(b, hidden).reshape(batch, recurrent_weights.shape[1]),
            initial_cell=self.real(b, cell).reshape(batch, units),
            peepholes=self._gates(b, first + _PEEPHOLES, count=3),
            projection=projection,
            projection_bias=None if projection is None else projection_bias,
            activations=("sigmoid", function, function),
            cell_clip=min(bounds, default=0.0),
            projection_clip=max(self.proj_clip, 0.0),
            **fields,
        )[0]

    def _gates(
        self, b: Builder, first: int, count: int = 4, *, is_signed: bool = True
    ) -> Var | None:
        """The parameters for input, forget, any candidate and output, in the canonical order.

        A missing input gate is one minus the forget gate, which is the sigmoid of its negated sum.
        """
        admit, forget = self._optional(b, first), self._optional(b, first + 1)
        if forget is None:
            return None
        if admit is None:
            admit = -forget if is_signed else forget
        *candidate, output = (
            self._weights(b, _parameter(self, first + at)) for at in range(2, count)
        )
        return b.concat([admit, output, forget, *candidate])

    def _optional(self, b: Builder, position: int) -> Var | None:
        operand = self.parameter(position)
        return None if operand is None else self._weights(b, operand)

    def parameter(self, position: int) -> Value | None:
        """One of the parameters, if it is given."""
        return self.parameters[position] if position < len(self.parameters) else None


@op(TFLITE)
class LSTM(GatedCell, Op):
    pass


@op(TFLITE)
class UnidirectionalSequenceLSTM(GatedCell, Op):
    time_major: bool = False
    diagonal_recurrent_tensors: bool = False


@op(TFLITE)
class BidirectionalSequenceLSTM(GatedCell):
    time_major: bool = True
    merge_outputs: bool = False

    @property
    def result_count(self) -> int:
        return 1 if self.merge_outputs else 2

    def expand(self, b: Builder) -> Expanded:
        states = 2 * _PER_DIRECTION
        auxiliary = states + 4
        directions = [
            self._direction(
                b,
                index * _PER_DIRECTION,
                states + 2 * index,
                self.parameter(auxiliary),
                self._gates(b, auxiliary + 1 + 4 * index),
                reverse=bool(index),
            )
            for index in range(2)
        ]
        return self._finished(b, directions)


@op(TFLITE, results=4)
class BasicLSTM(Recurrent):
    """`LSTM` with the basic kernel. It gives the output, the state and two scratch tensors."""

    x: Value
    previous_output: Value
    weights: Value
    bias: Value
    previous_state: Value

    def expand(self, b: Builder) -> Expanded:
        joined = b.concat([self.real(b, self.x), self.real(b, self.previous_output)], axis=1)
        sums = joined @ self.real(b, self.weights).T
        sums = sums + self.real_bias(b, self.bias, self.x, self.weights)
        admit, candidate, forget, output = b.split(sums, 4, axis=1)
        kept = b.sigmoid(forget) * self.real(b, self.previous_state)
        state, dtype = kept + b.sigmoid(admit) * b.tanh(candidate), b[self.previous_state].dtype
        return [
            self.encode(b, b.sigmoid(output) * b.tanh(state)),
            self.encode(b, state, 1, dtype),
            b.concat([b[self.x], b[self.previous_output]], axis=1),
            self.encode(b, sums, 3, dtype) if dtype.is_float or self.result_scaling(3) else None,
        ]


class RecurrentRules(loco.ShapeInferenceRule, dialect=TFLITE):
    def visit_SVDF(self, node: SVDF, context: Context) -> Results:
        batch, depth = leading_dims(context, node.x, 2)
        filters, taken = leading_dims(context, node.weights_feature, 2)
        rows, memory = leading_dims(context, node.weights_time, 2)
        context.unify(depth, taken, "the depths of input and weights")
        context.unify(filters, rows, "the filter counts of the two weights")
        units = shapes.divide_evenly(context, filters, node.rank, "the filter count")
        check_count(context, node.bias, units, "the number of units")
        wanted = batch, memory * filters
        shapes.same(context, context.dims(node.state, 2), wanted, "the state and what it must hold")
        return result(node, context, [batch, units])

    def visit_SimpleCell(self, node: SimpleCell, context: Context) -> Results:
        steps, batch, depth = _steps(node, context)
        units, taken = leading_dims(context, node.weights, 2)
        context.unify(depth, taken, "the depths of input and weights")
        states = [(node.state, units)]
        if isinstance(node, BidirectionalSequenceRNN):
            states.append((node.backward_state, leading_dims(context, node.backward_weights, 2)[0]))
        for state, width in states:
            check_count(context, state, batch * width, "batch times units")
        return _outputs(node, context, steps, [width for _, width in states])

    def visit_GatedCell(self, node: GatedCell, context: Context) -> Results:
        steps, batch, depth = _steps(node, context)
        directions = 2 if isinstance(node, BidirectionalSequenceLSTM) else 1
        widths = []
        for direction in range(directions):
            first, states = direction * _PER_DIRECTION, directions * _PER_DIRECTION + 2 * direction
            cells, taken = context.dims(_parameter(node, first + _INPUT_TO_OUTPUT), 2)
            if direction == 0:  # the backward direction may read the auxiliary input instead
                context.unify(depth, taken, "the depths of input and weights")
            # A diagonal matrix is stored as a vector, so the width is its last dim either way.
            recurrent = _parameter(node, first + _RECURRENT_TO_OUTPUT)
            width = dims_of_rank_from(context, recurrent, 1)[-1]
            check_count(context, _parameter(node, states), batch * width, "batch times outputs")
            check_count(context, _parameter(node, states + 1), batch * cells, "batch times cells")
            widths.append(width)
        return _outputs(node, context, steps, widths)

    def visit_BasicLSTM(self, node: BasicLSTM, context: Context) -> Results:
        output = context.dims(node.previous_output, 2)
        joined = shapes.concat(context, [context.dims(node.x, 2), output], 1)
        weights = shapes.swap_last_axes(context.dims(node.weights, 2))
        state = context.tensor(node.previous_state).with_dims(output)
        return [
            result(node, context, output),
            state,
            result(node, context, joined),
            state.with_dims(shapes.matmul(context, joined, weights)),
        ]


def _steps(node: SimpleCell | GatedCell, context: Context) -> tuple[shapes.Dims, Dim, Dim]:
    """The input's leading dims, which of those is the batch, and its depth."""
    time_major = getattr(node, "time_major", None)
    *steps, depth = (
        leading_dims(context, node.x, 2) if time_major is None else context.dims(node.x, 3)
    )
    return tuple(steps), steps[1 if time_major else 0], depth


def _parameter(node: GatedCell, position: int) -> Value:
    operand = node.parameter(position)
    if operand is None:
        raise ShapeError(f"operand {position + 1} is missing")
    return operand


def _outputs(node: Node, context: Context, steps: shapes.Dims, widths: list[Dim]) -> Results:
    """One result for each direction, or one for both side by side."""
    merged = [sum(widths)] if len(node.results) == 1 else widths
    return [result(node, context, [*steps, width]) for width in merged]
