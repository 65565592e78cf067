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
    choice,
    integers_if_known,
)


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
        axes = given or (() if self.noop_with_empty_axes else range(x.ndim))
        folded = self.kernel.reduce(run.reasoner, x, tuple({axis % x.ndim for axis in axes}))
        return folded.reshape(run.shape())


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
        x, [axis] = run[self.x], run.ints(self.axis)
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
    x, dims = context.tensor(node.x), context.tensor(node.target).known_dims
    if x.known_dims is not None:
        per_sample = shapes.reduce(x.dims, [1], keep_dims=False)
        dims = (
            per_sample
            if dims is None
            else shapes.same(context, per_sample, dims, "scores and labels")
        )
    is_summed = choice(node.reduction, ("none", "sum", "mean"), "reduction") != "none"
    return x.with_dims(() if is_summed else dims)


class ReductionRules(OnnxRule):
    def visit_Reduction(self, node: Reduction, context: Context) -> Results:
        x, axes = context.tensor(node.x), node.axes_attribute
        if node.axes is not None and (axes := integers_if_known(context, node.axes)) is None:
            rank = x.rank if node.keepdims else x.rank - len(context.items(node.axes))
            return x.with_dims(context.fresh_dims(rank))
        if not axes and node.noop_with_empty_axes:
            return x
        if not axes and not node.keepdims:
            return x.with_dims(())
        return x.with_dims(shapes.reduce(x.dims, axes or None, bool(node.keepdims)))

    def visit_ArgExtreme(self, node: ArgExtreme, context: Context) -> Results:
        return TensorType(
            int64, shapes.reduce(context.dims(node.x), [node.axis], bool(node.keepdims))
        )

    def visit_Cumulative(self, node: Cumulative, context: Context) -> Results:
        x, axis = context.tensor(node.x), context.value(node.axis)
        if isinstance(axis, int):
            shapes.normalize_axis(axis, x.rank)
        return x

    def visit_AlongAxis(self, node: AlongAxis, context: Context) -> Results:
        x = context.tensor(node.x)
        if node.axis is not None:
            shapes.normalize_axis(node.axis, x.rank)
        return x

    def visit_NegativeLogLikelihoodLoss(
        self, node: NegativeLogLikelihoodLoss, context: Context
    ) -> Results:
        return _loss(node, context)

    def visit_SoftmaxCrossEntropyLoss(
        self, node: SoftmaxCrossEntropyLoss, context: Context
    ) -> Results:
        return _loss(node, context), context.tensor(node.x)
