"""Recurrent layers. They update their state operands in place."""

from collections.abc import Sequence

import loco
from loco import Context, Dim, DType, Node, Op, Results, ShapeError, Value, op, shapes
from loco.dialects.tflite.ops.base import (
    TFLITE,
    Activation,
    TFLiteNode,
    check_count,
    dims_of_rank_from,
    leading_dims,
    result,
)


@op(TFLITE, family=True, kw_only=True)
class Recurrent(TFLiteNode):
    """A layer that keeps state from one run to the next."""

    has_effects = True
    fused_activation_function: Activation = Activation.NONE
    asymmetric_quantize_inputs: bool = False
    stored_dtype: DType | None = None


@op(TFLITE)
class SVDF(Recurrent, Op):
    x: Value
    weights_feature: Value
    weights_time: Value
    bias: Value | None
    state: Value
    rank: int = 1


@op(TFLITE, family=True)
class SimpleCell(Recurrent):
    """A layer of plain recurrent units."""

    x: Value
    weights: Value
    recurrent_weights: Value
    bias: Value
    state: Value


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


@op(TFLITE, family=True)
class GatedCell(Recurrent):
    """A layer of LSTM units.

    Attributes:
        parameters: The operands after `x`, in the schema's order. A direction has 17: four input
            weights, four recurrent weights, three peepholes, four biases, and the projection's
            weights and bias. Then each direction has an output state and a cell state.
    """

    x: Value
    parameters: Sequence[Value | None]
    cell_clip: float = 0.0
    proj_clip: float = 0.0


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


@op(TFLITE, results=4)
class BasicLSTM(Recurrent):
    """`LSTM` with the basic kernel. It gives the output, the state and two scratch tensors."""

    x: Value
    previous_output: Value
    weights: Value
    bias: Value
    previous_state: Value


_PER_DIRECTION = 17
_INPUT_TO_OUTPUT, _RECURRENT_TO_OUTPUT = 3, 7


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
    operand = node.parameters[position] if position < len(node.parameters) else None
    if operand is None:
        raise ShapeError(f"operand {position + 1} is missing")
    return operand


def _outputs(node: Node, context: Context, steps: shapes.Dims, widths: list[Dim]) -> Results:
    """One result for each direction, or one for both side by side."""
    merged = [sum(widths)] if len(node.results) == 1 else widths
    return [result(node, context, [*steps, width]) for width in merged]
