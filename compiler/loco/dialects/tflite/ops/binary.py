"""Elementwise ops of several operands."""

import functools
from collections.abc import Sequence
from typing import ClassVar

import loco
from loco import (
    Array,
    Context,
    Declined,
    DType,
    Evaluation,
    Results,
    Value,
    kernels,
    op,
    shapes,
)
from loco.dialects.tflite.ops.base import (
    TFLITE,
    Activation,
    TFLiteOp,
    Unary,
    result,
    unscaled,
)
from loco.symbolic import unequal


@op(TFLITE, family=True)
class Binary(TFLiteOp):
    """An op whose two operands share a dtype and broadcast."""

    kernel: ClassVar[kernels.Elementwise | None] = None
    x: Value
    y: Value

    def compute_plain(self, run: Evaluation) -> Array:
        if self.kernel is None:
            raise Declined(f"{type(self).__name__} has no kernel")
        return self.kernel(run.reasoner, unscaled(run, self.x), unscaled(run, self.y))


@op(TFLITE, family=True)
class Arithmetic(Binary):
    """A binary op that may apply an activation to its result."""

    fused_activation_function: Activation = Activation.NONE

    def compute_plain(self, run: Evaluation) -> Array:
        if self.fused_activation_function not in (Activation.NONE, Activation.RELU):
            raise Declined("the activation has no kernel")
        value = super().compute_plain(run)
        is_rectified = self.fused_activation_function is Activation.RELU
        return kernels.relu(run.reasoner, value) if is_rectified else value


@op(TFLITE, family=True)
class Predicate(Binary):
    """A binary op that gives truth values."""

    dtype: ClassVar[DType] = loco.bool_


@op(TFLITE)
class Add(Arithmetic):
    kernel = kernels.add
    pot_scale_int16: bool = True


@op(TFLITE)
class Sub(Arithmetic):
    kernel = kernels.subtract
    pot_scale_int16: bool = True


@op(TFLITE)
class Mul(Arithmetic):
    kernel = kernels.multiply
    dtype: DType | None = None

    def compute_plain(self, run: Evaluation) -> Array:
        if run.dtype() is not run.tensor(self.x).dtype:
            raise Declined("only a quantised product changes its dtype")
        return super().compute_plain(run)


@op(TFLITE)
class Div(Arithmetic):
    kernel = kernels.divide


@op(TFLITE)
class FloorDiv(Binary):
    kernel = kernels.floor_divide


@op(TFLITE)
class FloorMod(Binary):
    kernel = kernels.floor_mod


@op(TFLITE)
class Maximum(Binary):
    kernel = kernels.maximum


@op(TFLITE)
class Minimum(Binary):
    kernel = kernels.minimum


@op(TFLITE)
class Pow(Binary):
    kernel = kernels.power


@op(TFLITE)
class Atan2(Binary):
    """The one binary op that does not broadcast: its result has the shape of `x`."""


@op(TFLITE)
class BitwiseXor(Binary):
    pass


@op(TFLITE)
class PRelu(Unary):
    alpha: Value


@op(TFLITE)
class RightShift(Binary):
    pass


@op(TFLITE)
class SquaredDifference(Binary):
    pass


@op(TFLITE)
class Equal(Predicate):
    kernel = kernels.equal


@op(TFLITE)
class Greater(Predicate):
    kernel = kernels.greater


@op(TFLITE)
class GreaterEqual(Predicate):
    kernel = kernels.greater_equal


@op(TFLITE)
class Less(Predicate):
    kernel = kernels.less


@op(TFLITE)
class LessEqual(Predicate):
    kernel = kernels.less_equal


@op(TFLITE)
class LogicalAnd(Predicate):
    kernel = kernels.logical_and


@op(TFLITE)
class LogicalOr(Predicate):
    kernel = kernels.logical_or


@op(TFLITE)
class NotEqual(Predicate):
    kernel = kernels.not_equal


@op(TFLITE)
class AddN(TFLiteOp):
    terms: Sequence[Value]

    @property
    def x(self) -> Value:
        return self.terms[0]

    def compute_plain(self, run: Evaluation) -> Array:
        add = functools.partial(kernels.add, run.reasoner)
        return functools.reduce(add, [unscaled(run, term) for term in self.terms])


@op(TFLITE)
class SelectV2(TFLiteOp):
    condition: Value
    x: Value
    y: Value

    def compute_plain(self, run: Evaluation) -> Array:
        return kernels.select(run[self.condition], run[self.x], run[self.y])


@op(TFLITE)
class Select(SelectV2):
    """`x` and `y` have one shape. The condition has it too, or picks rows, or is a scalar."""

    def compute_plain(self, run: Evaluation) -> Array:
        condition, x = run[self.condition], run[self.x]
        aligned = condition.reshape(condition.shape + (1,) * (x.ndim - condition.ndim))
        return kernels.select(aligned, x, run[self.y]).reshape(run.shape())


class BinaryRules(loco.ShapeInferenceRule, dialect=TFLITE):
    def visit_Binary(self, node: Binary, context: Context) -> Results:
        context.dtype(node.x, node.y)
        dims = shapes.broadcast(context, context.dims(node.x), context.dims(node.y))
        return result(node, context, dims)

    def visit_Atan2(self, node: Atan2, context: Context) -> Results:
        return loco.TensorType(context.dtype(node.x, node.y), context.dims(node.x))

    def visit_PRelu(self, node: PRelu, context: Context) -> Results:
        # The built-in kernel only stretches `alpha`, but the default delegate stretches `x` too.
        dims = shapes.broadcast(context, context.dims(node.x), context.dims(node.alpha))
        return result(node, context, dims)

    def visit_AddN(self, node: AddN, context: Context) -> Results:
        _, *dims = shapes.stack(context, [context.dims(term) for term in node.terms], 0)
        return loco.TensorType(context.dtype(*node.terms), dims)

    def visit_SelectV2(self, node: SelectV2, context: Context) -> Results:
        dims = shapes.broadcast(context, *map(context.dims, node.operands))
        return loco.TensorType(context.dtype(node.x, node.y), dims)

    def visit_Select(self, node: Select, context: Context) -> Results:
        condition, x, y = map(context.dims, node.operands)
        every = (*condition, *x, *y)
        is_aligned = len(x) == len(y) and len(condition) in (0, min(len(x), 1), len(x))
        may_be_single = not any(context.proves(unequal(dim, 1)) for dim in every)
        if {*every} <= {1} or (may_be_single and not is_aligned):
            # Converters mix the ways to spell a single element, which then keeps its stored shape.
            shapes.same(context, every, [1] * len(every), "operands of different ranks")
            return result(node, context, x if condition == x == y else None)
        dims = shapes.same(context, x, y)
        covered = dims if len(condition) > 1 else dims[: len(condition)]
        shapes.same(context, condition, covered, "the condition and the choices")
        return loco.TensorType(context.dtype(node.x, node.y), dims)
