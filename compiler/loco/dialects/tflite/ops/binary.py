"""Elementwise ops of several operands."""

import functools
from collections.abc import Callable, Sequence
from typing import ClassVar

import loco
from loco import Analysis, Builder, Context, DType, Results, Value, Var, op, shapes
from loco.dialects.tflite.ops.base import TFLITE, Activation, TFLiteOp, Unary, result
from loco.ir.interfaces import CommutativeOp, ElementwiseOp
from loco.symbolic import unequal


@op(TFLITE, family=True)
class Binary(TFLiteOp, ElementwiseOp):
    """An op whose two operands share a dtype and broadcast."""

    function: ClassVar[Callable[[Builder, Var, Var], Var]]
    x: Value
    y: Value

    def expand(self, b: Builder) -> Var:
        return self.finish(b, type(self).function(b, self.real(b, self.x), self.real(b, self.y)))


@op(TFLITE, family=True)
class Arithmetic(Binary):
    """A binary op that may apply an activation to its result."""

    fused_activation_function: Activation = Activation.NONE


@op(TFLITE, family=True)
class Predicate(Binary):
    """A binary op that gives truth values."""

    dtype: ClassVar[DType] = loco.bool_


@op(TFLITE, family=True)
class Extreme(Binary, CommutativeOp):
    """A binary op that picks one of two stored elements, whatever they stand for."""

    def expand(self, b: Builder) -> Var:
        return type(self).function(b, b[self.x], b[self.y])


@op(TFLITE)
class Add(Arithmetic, CommutativeOp):
    function = Builder.add
    neutral = 0
    pot_scale_int16: bool = True


@op(TFLITE)
class Sub(Arithmetic):
    function = Builder.subtract
    neutral = 0
    pot_scale_int16: bool = True


@op(TFLITE)
class Mul(Arithmetic, CommutativeOp):
    function = Builder.multiply
    neutral = 1
    dtype: DType | None = None


@op(TFLITE)
class Div(Arithmetic):
    function = Builder.truncating_divide
    neutral = 1


@op(TFLITE)
class FloorDiv(Binary):
    function = Builder.floor_divide


@op(TFLITE)
class FloorMod(Binary):
    function = Builder.remainder


@op(TFLITE)
class Maximum(Extreme):
    function = Builder.maximum


@op(TFLITE)
class Minimum(Extreme):
    function = Builder.minimum


@op(TFLITE)
class Pow(Binary):
    function = Builder.pow
    neutral = 1


@op(TFLITE)
class Atan2(Binary):
    """The one binary op that does not broadcast: its result has the shape of `x`."""

    def expand(self, b: Builder) -> Var:
        x, y = b[self.x], b[self.y]
        if x.shape != y.shape:  # the elements pair up by their flat positions
            y = b.reshape(b.reshape(y, (y.size,))[: x.size], x.shape)
        return b.atan2(x, y)

    def is_plain(self, analysis: Analysis) -> bool:
        return False


@op(TFLITE)
class BitwiseXor(Binary, CommutativeOp):
    function = Builder.bitwise_xor


@op(TFLITE)
class PRelu(Unary, ElementwiseOp):
    alpha: Value

    def expand(self, b: Builder) -> Var:
        x = self.real(b, self.x)
        return self.finish(b, b.where(x >= 0, x, x * self.real(b, self.alpha)))


@op(TFLITE)
class RightShift(Binary):
    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        return x >> b.clip(b[self.y], 0, (x.dtype.bits or 1) - 1)


@op(TFLITE)
class SquaredDifference(Binary, CommutativeOp):
    def expand(self, b: Builder) -> Var:
        return self.finish(b, b.square(self.real(b, self.x) - self.real(b, self.y)))


@op(TFLITE)
class Equal(Predicate, CommutativeOp):
    function = Builder.equal


@op(TFLITE)
class Greater(Predicate):
    function = Builder.greater


@op(TFLITE)
class GreaterEqual(Predicate):
    function = Builder.greater_equal


@op(TFLITE)
class Less(Predicate):
    function = Builder.less


@op(TFLITE)
class LessEqual(Predicate):
    function = Builder.less_equal


@op(TFLITE)
class LogicalAnd(Predicate, CommutativeOp):
    function = Builder.logical_and


@op(TFLITE)
class LogicalOr(Predicate, CommutativeOp):
    function = Builder.logical_or


@op(TFLITE)
class NotEqual(Predicate, CommutativeOp):
    function = Builder.not_equal


@op(TFLITE)
class AddN(TFLiteOp, CommutativeOp, ElementwiseOp):
    terms: Sequence[Value]

    @property
    def x(self) -> Value:
        return self.terms[0]

    def expand(self, b: Builder) -> Var:
        return self.finish(b, functools.reduce(b.add, [self.real(b, x) for x in self.terms]))


@op(TFLITE)
class SelectV2(TFLiteOp, ElementwiseOp):
    condition: Value
    x: Value
    y: Value

    def expand(self, b: Builder) -> Var:
        return b.where(b[self.condition], b[self.x], b[self.y])


@op(TFLITE)
class Select(SelectV2):
    """`x` and `y` have one shape. The condition has it too, or picks rows, or is a scalar."""

    def expand(self, b: Builder) -> Var:
        [type_], condition, x = b.results_of(self), b[self.condition], b[self.x]
        rows = b.expand_dims(condition, range(condition.ndim, x.ndim))
        return b.reshape(b.where(rows, x, b[self.y]), type_.dims)

    def is_plain(self, analysis: Analysis) -> bool:
        return False  # its condition does not broadcast from the right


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
