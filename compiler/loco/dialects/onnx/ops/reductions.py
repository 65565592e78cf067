"""Ops that reduce or scan along axes."""

from typing import ClassVar

import numpy as np

from loco import (
    Array,
    Context,
    Declined,
    Evaluation,
    Results,
    TensorType,
    Value,
    equal,
    int64,
    kernels,
    op,
    shapes,
)
from loco.dialects.onnx.ops.base import (
    ONNX,
    Ints,
    OnnxNode,
    OnnxOp,
    OnnxRule,
    integers_if_known,
)
from loco.dialects.onnx.ops.broadcasting import check_exact_in_doubles
from loco.symbolic import any_of


@op(ONNX, family=True)
class Reduction(OnnxOp):
    kernel: ClassVar[kernels.Elementwise | None] = None
    x: Value
    axes: Value | None = None
    keepdims: int = 1
    noop_with_empty_axes: int = 0
    axes_attribute: Ints | None = None

    def compute(self, run: Evaluation) -> Array:
        # The order in which floats are summed is the runtime's own.
        is_exact = run.dtype().is_integer or self.kernel in (kernels.maximum, kernels.minimum)
        if self.kernel is None or not is_exact:
            raise Declined(f"{type(self).__name__} has no exact kernel")
        x = run[self.x]
        given = self.axes_attribute if self.axes is None else run.ints(self.axes)
        chosen = given or (() if self.noop_with_empty_axes == 1 else range(x.ndim))
        axes = tuple({axis % x.ndim for axis in chosen}) if x.ndim else ()
        if self.kernel in (kernels.add, kernels.multiply) and not kernels.is_symbolic(x):
            bound = self.kernel.reduce(run.reasoner, np.abs(x.astype(float)), axes)
            check_exact_in_doubles(bound, run.dtype())
        return self.kernel.reduce(run.reasoner, x, axes).reshape(run.shape())


@op(ONNX)
class ReduceMax(Reduction):
    kernel = kernels.maximum


@op(ONNX)
class ReduceMin(Reduction):
    kernel = kernels.minimum


@op(ONNX)
class ReduceProd(Reduction):
    kernel = kernels.multiply


@op(ONNX)
class ReduceSum(Reduction):
    kernel = kernels.add


@op(ONNX)
class ReduceL1(Reduction):
    pass


@op(ONNX)
class ReduceL2(Reduction):
    pass


@op(ONNX)
class ReduceLogSum(Reduction):
    pass


@op(ONNX)
class ReduceLogSumExp(Reduction):
    pass


@op(ONNX)
class ReduceMean(Reduction):
    pass


@op(ONNX)
class ReduceSumSquare(Reduction):
    pass


@op(ONNX, family=True)
class ArgExtreme(OnnxOp):
    x: Value
    axis: int = 0
    keepdims: int = 1
    select_last_index: int = 0


@op(ONNX)
class ArgMax(ArgExtreme):
    pass


@op(ONNX)
class ArgMin(ArgExtreme):
    pass


@op(ONNX, family=True)
class Cumulative(OnnxOp):
    x: Value
    axis: Value
    exclusive: int = 0
    reverse: int = 0


@op(ONNX)
class CumSum(Cumulative):
    def compute(self, run: Evaluation) -> Array:
        if self.exclusive or self.reverse or not run.dtype().is_integer:
            raise Declined("only a plain sum of integers has a kernel")
        x = run[self.x]
        if not x.size:
            return x
        [axis] = run.ints(self.axis)
        if kernels.is_symbolic(x) and None in x.ravel().tolist():
            raise Declined("an element is not known")
        return np.cumsum(x, axis, dtype=x.dtype)


@op(ONNX)
class CumProd(Cumulative):
    pass


@op(ONNX, family=True)
class AlongAxis(OnnxOp):
    """The result has the type of `x`. The default axis depends on the op and the opset."""

    x: Value
    axis: int | None = None
    opset: int = 13


@op(ONNX)
class Softmax(AlongAxis):
    pass


@op(ONNX)
class LogSoftmax(AlongAxis):
    pass


@op(ONNX)
class Hardmax(AlongAxis):
    pass


@op(ONNX)
class LogCumSumExp(AlongAxis):
    pass


@op(ONNX)
class LpNormalization(AlongAxis):
    passes_through = "p"


@op(ONNX)
class NegativeLogLikelihoodLoss(OnnxOp):
    passes_through = "ignore_index"
    x: Value
    target: Value
    weight: Value | None = None
    reduction: str = "mean"


@op(ONNX)
class SoftmaxCrossEntropyLoss(OnnxNode):
    passes_through = "ignore_index"
    x: Value
    target: Value
    weight: Value | None = None
    reduction: str = "mean"


def _loss(
    node: NegativeLogLikelihoodLoss | SoftmaxCrossEntropyLoss, context: Context
) -> TensorType:
    x = context.tensor(node.x)
    rank = None if x.known_dims is None else len(shapes.reduce(x.dims, [1], keep_dims=False))
    if rank is None:
        dims = context.tensor(node.target).known_dims
    else:  # onnxruntime gathers by the labels, which may be fewer than the scores
        dims = context.dims(node.target, rank=rank)
    return x.with_dims(dims if node.reduction == "none" else ())


def _reduced(dims: shapes.Dims, axes: Ints | None, keepdims: int) -> shapes.Dims:
    """onnxruntime takes any axis for a scalar, and keeps dims only for a flag of exactly 1."""
    return dims and shapes.reduce(dims, axes, keepdims == 1)


def _check_axis(context: Context, x: TensorType, axis: int) -> None:
    """For ops that return an empty input before they look at the axis."""
    if not -x.rank <= axis < x.rank:
        is_empty = any_of([equal(dim, 0) for dim in x.dims])
        context.require(is_empty, f"axis {axis} is out of range for rank {x.rank}")


class ReductionRules(OnnxRule):
    def visit_Reduction(self, node: Reduction, context: Context) -> Results:
        x, axes = context.tensor(node.x), node.axes_attribute
        if node.axes is not None and (axes := integers_if_known(context, node.axes)) is None:
            if node.keepdims == 1 or not x.rank:
                return x.with_dims(context.fresh_dims(x.rank))
            count = len(context.items(node.axes))
            if count > 1:
                raise Declined("the rank depends on whether an axis is named twice")
            return x.with_dims(context.fresh_dims(x.rank - count))
        if not axes and node.noop_with_empty_axes == 1:
            return x
        if not axes and node.keepdims != 1:
            return x.with_dims(())
        return x.with_dims(_reduced(x.dims, axes or None, node.keepdims))

    def visit_ArgExtreme(self, node: ArgExtreme, context: Context) -> Results:
        return TensorType(int64, _reduced(context.dims(node.x), (node.axis,), node.keepdims))

    def visit_Cumulative(self, node: Cumulative, context: Context) -> Results:
        x = context.tensor(node.x)
        if 0 not in x.dims and isinstance(axis := context.value(node.axis), int):
            _check_axis(context, x, axis)
        return x

    def visit_AlongAxis(self, node: AlongAxis, context: Context) -> Results:
        x = context.tensor(node.x)
        if node.axis is not None:
            _check_axis(context, x, node.axis)
        return x

    def visit_NegativeLogLikelihoodLoss(
        self, node: NegativeLogLikelihoodLoss, context: Context
    ) -> Results:
        return _loss(node, context)

    def visit_SoftmaxCrossEntropyLoss(
        self, node: SoftmaxCrossEntropyLoss, context: Context
    ) -> Results:
        return _loss(node, context), context.tensor(node.x)
