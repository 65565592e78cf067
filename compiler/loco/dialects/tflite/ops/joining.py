"""Ops that join tensors or split one."""

from collections.abc import Sequence

import loco
from loco import (
    Analysis,
    Builder,
    Context,
    Declined,
    Expanded,
    Results,
    TensorType,
    Value,
    Var,
    op,
    shapes,
)
from loco.dialects.tflite.ops.base import (
    TFLITE,
    Activation,
    TFLiteNode,
    TFLiteOp,
    axis_in,
    result,
    size_or_rest,
)
from loco.ir.interfaces import ConcatOp
from loco.symbolic import minimum, total


@op(TFLITE, family=True)
class Joining(TFLiteOp):
    """An op that makes one tensor of several."""

    parts: Sequence[Value]
    axis: int = 0

    @property
    def x(self) -> Value:
        return self.parts[0]


@op(TFLITE)
class Concatenation(Joining, ConcatOp):
    """Scalars, joined along axis 0, make a vector."""

    fused_activation_function: Activation = Activation.NONE

    def expand(self, b: Builder) -> Var:
        if len({b[part].dtype for part in self.parts}) > 1:
            raise Declined("LiteRT copies the bytes of scalars, whatever their dtypes")
        join = b.concat if b[self.x].ndim else b.stack
        is_alike = all(self._is_like_result(part) for part in self.parts)
        if is_alike and self.fused_activation_function is Activation.NONE:
            return join([b[part] for part in self.parts], axis=self.axis)
        return self.finish(b, join([self.real(b, part) for part in self.parts], axis=self.axis))

    def is_plain(self, analysis: Analysis) -> bool:
        return super().is_plain(analysis) and analysis.tensor(self.x).rank > 0

    def _is_like_result(self, part: Value) -> bool:
        ours, theirs = self.result_scaling(), self.scaling(part)
        if ours is None or theirs is None:
            return True
        return (ours.scale, ours.zero_point) == (theirs.scale, theirs.zero_point)


@op(TFLITE)
class Pack(Joining):
    def expand(self, b: Builder) -> Var:
        return b.stack([b[part] for part in self.parts], axis=self.axis)


@op(TFLITE)
class Unpack(TFLiteNode):
    x: Value
    num: int
    axis: int = 0

    @property
    def result_count(self) -> int:
        return self.num

    def expand(self, b: Builder) -> Expanded:
        x = b[self.x]
        axis = shapes.normalize_axis(self.axis, x.ndim)
        b.reasoner.unify(x.shape[axis], self.num, "the axis and the number of results")
        return [b.take(x, position, axis=axis) for position in range(self.num)]


@op(TFLITE, family=True, kw_only=True)
class Splitting(TFLiteNode):
    """An op that cuts an axis into `num_splits` pieces."""

    num_splits: int

    @property
    def result_count(self) -> int:
        return self.num_splits


@op(TFLITE)
class Split(Splitting):
    axis: Value
    x: Value

    def expand(self, b: Builder) -> Expanded:
        x = b[self.x]
        return b.split(x, self.num_splits, axis=_split_axis(b.reasoner, self.axis, x.ndim))


@op(TFLITE)
class SplitV(Splitting):
    """One of `size_splits` may be -1, for whatever is left."""

    x: Value
    size_splits: Value
    axis: Value

    def expand(self, b: Builder) -> Expanded:
        x, given = b[self.x], b.sizes(b[self.size_splits])
        axis = _split_axis(b.reasoner, self.axis, x.ndim)
        b.reasoner.unify(len(given), self.num_splits, "the numbers of sizes and of results")
        lacking = x.shape[axis] - total(given)
        pieces = [size - b.reasoner.simplify(minimum(size, 0)) * lacking for size in given]
        return b.split(x, pieces, axis=axis)


class JoiningRules(loco.ShapeInferenceRule, dialect=TFLITE):
    def visit_Joining(self, node: Joining, context: Context) -> Results:
        parts = [context.dims(part) for part in node.parts]
        if isinstance(node, Concatenation) and node.axis == 0 and parts and not any(parts):
            return result(node, context, [len(parts)])
        join = shapes.stack if isinstance(node, Pack) else shapes.concat
        dims = join(context, parts, node.axis)
        return TensorType(context.dtype(*node.parts), dims)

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
