"""Ops that join tensors or split one."""

from collections.abc import Sequence

import numpy as np

import loco
from loco import Array, Context, Declined, Evaluation, Results, TensorType, Value, op, shapes
from loco.dialects.tflite.ops.base import (
    TFLITE,
    Activation,
    TFLiteNode,
    TFLiteOp,
    axis_in,
    result,
    size_or_rest,
    unscaled,
)
from loco.symbolic import total


@op(TFLITE, family=True)
class Joining(TFLiteOp):
    """An op that makes one tensor of several."""

    parts: Sequence[Value]
    axis: int = 0

    @property
    def x(self) -> Value:
        return self.parts[0]


@op(TFLITE)
class Concatenation(Joining):
    """Scalars, joined along axis 0, make a vector."""

    fused_activation_function: Activation = Activation.NONE

    def compute_plain(self, run: Evaluation) -> Array:
        if any(run.tensor(part).dtype is not run.dtype() for part in self.parts):
            raise Declined("LiteRT copies the bytes of scalars, whatever their dtypes")
        parts = [np.atleast_1d(unscaled(run, part)) for part in self.parts]
        return np.concatenate(parts, self.axis)


@op(TFLITE)
class Pack(Joining):
    def compute_plain(self, run: Evaluation) -> Array:
        return np.stack([run[part] for part in self.parts], self.axis)


@op(TFLITE)
class Unpack(TFLiteNode):
    x: Value
    num: int
    axis: int = 0

    @property
    def result_count(self) -> int:
        return self.num

    def compute_plain(self, run: Evaluation) -> list[Array]:
        return [part.reshape(run.shape()) for part in np.split(run[self.x], self.num, self.axis)]


@op(TFLITE, family=True, kw_only=True)
class Splitting(TFLiteNode):
    """An op that cuts an axis into `num_splits` pieces."""

    num_splits: int

    @property
    def result_count(self) -> int:
        return self.num_splits

    def _pieces(self, run: Evaluation, x: Value, axis: Value) -> list[Array]:
        position = run.ints(axis)[0]
        ends = np.cumsum([run.shape(piece)[position] for piece in range(self.num_splits)])
        return np.split(run[x], ends[:-1], position)


@op(TFLITE)
class Split(Splitting):
    axis: Value
    x: Value

    def compute_plain(self, run: Evaluation) -> list[Array]:
        return self._pieces(run, self.x, self.axis)


@op(TFLITE)
class SplitV(Splitting):
    """One of `size_splits` may be -1, for whatever is left."""

    x: Value
    size_splits: Value
    axis: Value

    def compute_plain(self, run: Evaluation) -> list[Array]:
        return self._pieces(run, self.x, self.axis)


class JoiningRules(loco.ShapeInferenceRule, dialect=TFLITE):
    def visit_Joining(self, node: Joining, context: Context) -> Results:
        parts = [context.dims(part) for part in node.parts]
        if isinstance(node, Concatenation) and node.axis == 0 and parts and not any(parts):
            return result(node, context, [len(parts)])
        join = shapes.stack if isinstance(node, Pack) else shapes.concat
        dims = join(context, parts, node.axis)
        return TensorType(context.dtype(*node.parts), dims)

    def visit_Unpack(self, node: Unpack, context: Context) -> Results:
        dims = context.dims(node.x)
        axis = shapes.normalize_axis(node.axis, len(dims))
        context.unify(dims[axis], node.num, "the axis and the number of results")
        return [result(node, context, shapes.reduce(dims, [axis], keep_dims=False))] * node.num

    def visit_Split(self, node: Split, context: Context) -> Results:
        dims = context.dims(node.x)
        axis = _split_axis(context, node.axis, len(dims))
        size = shapes.divide_evenly(context, dims[axis], node.num_splits)
        return [result(node, context, shapes.with_dim(dims, axis, size))] * node.num_splits

    def visit_SplitV(self, node: SplitV, context: Context) -> Results:
        dims = context.dims(node.x)
        axis = _split_axis(context, node.axis, len(dims))
        given = context.values(node.size_splits)
        context.unify(len(given), node.num_splits, "the numbers of sizes and of results")
        # With the -1 in it, the sum falls one short of the other pieces.
        rest = dims[axis] - total(given) - 1
        pieces = [size_or_rest(context, size, rest) for size in given]
        return [result(node, context, piece) for piece in shapes.split(context, dims, axis, pieces)]


def _split_axis(context: Context, operand: Value, rank: int) -> int:
    """LiteRT reads the first element, however many there are."""
    if axes := context.ints(operand):
        return shapes.normalize_axis(axes[0], rank)
    return axis_in(context, operand, rank)
