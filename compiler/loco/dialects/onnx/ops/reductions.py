"""Ops that reduce or scan along axes."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from loco import (
    Array,
    Builder,
    Context,
    Declined,
    Evaluation,
    Results,
    ShapeError,
    TensorType,
    Value,
    Var,
    equal,
    float64,
    int64,
    kernels,
    op,
    shapes,
)
from loco.dialects.onnx.ops.base import ONNX, Ints, OnnxOp, OnnxRule, integers_if_known
from loco.dialects.onnx.ops.broadcasting import check_exact_in_doubles
from loco.symbolic import any_of, product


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
        axes = self._positions(given, x.ndim)
        if self.kernel in (kernels.add, kernels.multiply) and not kernels.is_symbolic(x):
            bound = self.kernel.reduce(run.reasoner, np.abs(x.astype(float)), axes)
            check_exact_in_doubles(bound, run.dtype())
        return self.kernel.reduce(run.reasoner, x, axes).reshape(run.shape())

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        given = self.axes_attribute if self.axes is None else b.ints(b[self.axes])
        axes = self._positions(given, x.ndim)
        return self.reduced(b, x, axes, self.keepdims == 1).astype(x.dtype)

    def reduced(self, b: Builder, x: Var, axes: Ints, keepdims: bool) -> Var:
        """The result, in any dtype."""
        raise NotImplementedError

    def _positions(self, given: Sequence[int] | None, rank: int) -> Ints:
        chosen = given or (() if self.noop_with_empty_axes == 1 else range(rank))
        return tuple(sorted({shapes.normalize_axis(axis, rank) for axis in chosen})) if rank else ()


@op(ONNX)
class ReduceMax(Reduction):
    kernel = kernels.maximum

    def reduced(self, b: Builder, x: Var, axes: Ints, keepdims: bool) -> Var:
        return b.max(x, axis=axes, keepdims=keepdims)


@op(ONNX)
class ReduceMin(Reduction):
    kernel = kernels.minimum

    def reduced(self, b: Builder, x: Var, axes: Ints, keepdims: bool) -> Var:
        return b.min(x, axis=axes, keepdims=keepdims)


@op(ONNX)
class ReduceProd(Reduction):
    kernel = kernels.multiply

    def reduced(self, b: Builder, x: Var, axes: Ints, keepdims: bool) -> Var:
        _check_exact(b, x, np.multiply, axes)
        return b.prod(x, dtype=x.dtype, axis=axes, keepdims=keepdims)


@op(ONNX)
class ReduceSum(Reduction):
    kernel = kernels.add

    def reduced(self, b: Builder, x: Var, axes: Ints, keepdims: bool) -> Var:
        return _total(b, x, axes, keepdims)


@op(ONNX)
class ReduceL1(Reduction):
    def reduced(self, b: Builder, x: Var, axes: Ints, keepdims: bool) -> Var:
        return _total(b, abs(x), axes, keepdims)


@op(ONNX)
class ReduceL2(Reduction):
    def reduced(self, b: Builder, x: Var, axes: Ints, keepdims: bool) -> Var:
        return b.sqrt(b.sum(b.square(_real(b, x)), axis=axes, keepdims=keepdims))


@op(ONNX)
class ReduceLogSum(Reduction):
    def reduced(self, b: Builder, x: Var, axes: Ints, keepdims: bool) -> Var:
        return b.log(b.sum(_real(b, x), axis=axes, keepdims=keepdims))


@op(ONNX)
class ReduceLogSumExp(Reduction):
    def reduced(self, b: Builder, x: Var, axes: Ints, keepdims: bool) -> Var:
        return b.logsumexp(_real(b, x), axis=axes, keepdims=keepdims)


@op(ONNX)
class ReduceMean(Reduction):
    def reduced(self, b: Builder, x: Var, axes: Ints, keepdims: bool) -> Var:
        _check_exact(b, x, np.add, axes)
        return b.mean(x, axis=axes, keepdims=keepdims)


@op(ONNX)
class ReduceSumSquare(Reduction):
    def reduced(self, b: Builder, x: Var, axes: Ints, keepdims: bool) -> Var:
        _check_exact(b, x, np.add, axes, power=2)
        wide = b.widened(x)
        return b.sum(wide * wide, dtype=wide.dtype, axis=axes, keepdims=keepdims)


def _real(b: Builder, x: Var) -> Var:
    return b.widened(x) if x.dtype.is_float else x.astype(float64)


def _total(b: Builder, x: Var, axes: Ints, keepdims: bool) -> Var:
    _check_exact(b, x, np.add, axes)
    return b.sum(x, axis=axes, dtype=x.dtype, keepdims=keepdims)


def _check_exact(b: Builder, x: Var, fold: np.ufunc, axes: Ints, power: int = 1) -> None:
    """Decline constant integers on which the runtimes would differ."""
    data = b.reasoner.constant(x.value) if x.dtype.is_integer else None
    if data is not None:
        check_exact_in_doubles(fold.reduce(np.abs(data.astype(float)) ** power, axes), x.dtype)


@op(ONNX, family=True)
class ArgExtreme(OnnxOp):
    function: ClassVar[str]
    x: Value
    axis: int = 0
    keepdims: int = 1
    select_last_index: int = 0

    def expand(self, b: Builder) -> Var:
        x, find = b[self.x], getattr(b, self.function)
        if (data := b.reasoner.constant(x.value)) is not None and np.isnan(data).any():
            raise Declined("runtimes differ on where a NaN is in the order")
        if not x.ndim:
            return b.asarray(0, int64)
        searched = b.flip(x, axis=self.axis) if self.select_last_index else x
        position: Var = find(searched, axis=self.axis, keepdims=self.keepdims == 1)
        return -position + (x.shape[self.axis] - 1) if self.select_last_index else position


@op(ONNX)
class ArgMax(ArgExtreme):
    function = "argmax"


@op(ONNX)
class ArgMin(ArgExtreme):
    function = "argmin"


@op(ONNX, family=True)
class Cumulative(OnnxOp):
    function: ClassVar[str]
    x: Value
    axis: Value
    exclusive: int = 0
    reverse: int = 0

    def expand(self, b: Builder) -> Var:
        x, axes = b[self.x], b.ints(b[self.axis])
        if 0 in x.shape:
            return x
        if len(axes) != 1:
            raise ShapeError(f"there must be one axis, not {len(axes)}")
        [axis], accumulate = axes, getattr(b, self.function)
        x = b.flip(x, axis=axis) if self.reverse else x
        totals: Var = accumulate(x, axis=axis, dtype=x.dtype, include_initial=bool(self.exclusive))
        totals = b.slice_along(totals, axis, None, -1) if self.exclusive else totals
        return b.flip(totals, axis=axis) if self.reverse else totals


@op(ONNX)
class CumSum(Cumulative):
    function = "cumulative_sum"


@op(ONNX)
class CumProd(Cumulative):
    function = "cumulative_prod"


@op(ONNX, family=True)
class AlongAxis(OnnxOp):
    """The result has the type of `x`. The default axis depends on the op and the opset."""

    x: Value
    axis: int | None = None
    opset: int = 13


@op(ONNX, family=True)
class RowWise(AlongAxis):
    """Before opset 13 a row takes in every axis from `axis` on."""

    def along(self, b: Builder, x: Var, axis: int) -> Var:
        """The result, for rows that lie along one axis."""
        raise NotImplementedError

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        if 0 in x.shape:
            return x
        default = -1 if self.opset >= 13 else 1
        axis = shapes.normalize_axis(default if self.axis is None else self.axis, x.ndim)
        if self.opset >= 13:
            return self.along(b, x, axis)
        return b.reshape(self.along(b, flattened_from(b, x, axis), axis), x.shape)


def flattened_from(b: Builder, x: Var, axis: int) -> Var:
    """`x` with an axis and all that follow it merged into one."""
    return b.reshape(x, (*x.shape[:axis], product(x.shape[axis:])))


@op(ONNX)
class Softmax(RowWise):
    def along(self, b: Builder, x: Var, axis: int) -> Var:
        return b.softmax(x, axis=axis)


@op(ONNX)
class LogSoftmax(RowWise):
    def along(self, b: Builder, x: Var, axis: int) -> Var:
        return b.log_softmax(x, axis=axis)


@op(ONNX)
class Hardmax(RowWise):
    def along(self, b: Builder, x: Var, axis: int) -> Var:
        # A last element that never wins gives even an empty axis a greatest.
        widths = [(0, int(other == axis)) for other in range(x.ndim)]
        is_filled = b.proves(x.shape[axis] >= 1)
        rows = x if is_filled else b.pad(x, widths, constant_values=-math.inf)
        positions = b.expand_dims(b.arange(x.shape[axis]), range(1, x.ndim - axis))
        return (positions == b.argmax(rows, axis=axis, keepdims=True)).astype(x.dtype)


@op(ONNX)
class LogCumSumExp(AlongAxis):
    def expand(self, b: Builder) -> Var:
        x, axis = b[self.x], self.axis or 0
        if 0 in x.shape:
            return x
        rows = b.moveaxis(b.widened(x), axis, 0)
        nothing = b.full(rows.shape[1:], -math.inf, dtype=rows.dtype)
        _, totals = b.scan(lambda total, row: (b.logaddexp(total, row),) * 2, nothing, rows)
        return b.moveaxis(totals, 0, axis).astype(x.dtype)


@op(ONNX)
class LpNormalization(AlongAxis):
    p: int = 2

    def expand(self, b: Builder) -> Var:
        if self.p not in (1, 2):
            raise ShapeError(f"p must be 1 or 2, not {self.p}")
        x, axis = b.widened(b[self.x]), -1 if self.axis is None else self.axis
        total = b.sum(abs(x) if self.p == 1 else x * x, axis=axis, keepdims=True)
        norm = total if self.p == 1 else b.sqrt(total)
        return b.where(norm == 0, 0, x / norm).astype(b[self.x].dtype)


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
