"""Ops that ask for a shape, or give the same elements another one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loco import (
    Array,
    Context,
    Dim,
    Evaluation,
    Results,
    ShapeError,
    TensorType,
    Value,
    equal,
    int64,
    kernels,
    op,
    shapes,
)
from loco.dialects.onnx.ops.base import ONNX, Ints, OnnxOp, OnnxRule, integers_if_known
from loco.inference import Analysis
from loco.ir.interfaces import BroadcastOp, TransposeOp, ViewOp
from loco.symbolic import Expr, indicator, product, select, unequal


@op(ONNX)
class Shape(OnnxOp):
    x: Value
    start: int = 0
    end: int | None = None

    def compute(self, run: Evaluation) -> Array:
        return kernels.array_of_dims(run.tensor(self.x).dims[self.start : self.end], int64)


@op(ONNX)
class Size(OnnxOp):
    x: Value

    def compute(self, run: Evaluation) -> Array:
        return kernels.array_of_dims([product(run.tensor(self.x).dims)], int64).reshape(())


@op(ONNX, family=True)
class View(OnnxOp, ViewOp):
    """The elements of `x`, in the same order."""

    x: Value

    def compute(self, run: Evaluation) -> Array:
        return run[self.x].reshape(run.shape())


@op(ONNX)
class Reshape(View):
    shape: Value
    allowzero: int = 0

    def ignores_source_shape(self, analysis: Analysis) -> bool:
        sizes = analysis.tensor(self.shape).items or (None,)
        return all(isinstance(x, int | Expr) and analysis.proves(unequal(x, 0)) for x in sizes)


@op(ONNX)
class Flatten(View):
    axis: int = 1


@op(ONNX)
class Squeeze(View):
    axes: Value | None = None
    axes_attribute: Ints | None = None


@op(ONNX)
class Unsqueeze(View):
    axes: Value | None = None
    axes_attribute: Ints | None = None


@op(ONNX)
class Transpose(OnnxOp, TransposeOp):
    x: Value
    perm: Ints | None = None

    def permutation(self, analysis: Analysis) -> Sequence[int]:
        return range(len(analysis.dims(self)))[::-1] if self.perm is None else self.perm

    def permuting(self, permutation: tuple[int, ...], add: Callable[[Any], Any]) -> dict[str, Any]:
        return {"perm": permutation}

    def compute(self, run: Evaluation) -> Array:
        return run[self.x].transpose(self.perm)


@op(ONNX)
class Expand(OnnxOp, BroadcastOp):
    x: Value
    shape: Value

    def compute(self, run: Evaluation) -> Array:
        return np.broadcast_to(run[self.x], run.shape())


def _without_zeros(context: Context, dims: shapes.Dims, target: shapes.Dims) -> list[Dim]:
    """Reshape's target, in which 0 means the input's dim on that axis, with those filled in."""
    result = []
    for axis, wanted in enumerate(target):
        if axis >= len(dims):
            context.require(unequal(wanted, 0), "0 has no dim to copy")
        elif wanted == 0:
            wanted = dims[axis]
        elif wanted != dims[axis] and not context.proves(unequal(wanted, 0)):
            wanted = _unless_zero(context, dims, target, axis)
        result.append(wanted)
    return result


def _unless_zero(context: Context, dims: shapes.Dims, target: shapes.Dims, axis: int) -> Dim:
    """An entry of the target that may be 0 in some runs."""
    wanted, copied = target[axis], dims[axis]
    if -1 in target:
        context.require(wanted >= 0, "the target would have more than one -1")
    with context.supposing(equal(wanted, 0)) as possible:
        if not possible or context.proves(equal(copied, 0)):
            return wanted
        is_fatal = _cannot_reshape(context, dims, target)
    if is_fatal:
        context.require(unequal(wanted, 0), "a 0 in the target would copy a dim")
    if is_fatal or context.assume(wanted >= 1):
        return wanted
    if context.assume(wanted >= 0):
        return context.simplify(select(indicator(wanted >= 1), wanted, copied))
    return context.fresh(None)


def _cannot_reshape(context: Context, dims: shapes.Dims, target: shapes.Dims) -> bool:
    """Whether the element counts differ, given which entries of the target are known to be 0."""
    sizes = []
    for axis, wanted in enumerate(map(context.simplify, target)):
        sizes.append(dims[axis] if wanted == 0 and axis < len(dims) else wanted)
        if wanted != 0 and not context.proves(wanted >= 1):
            return False
    return context.proves(unequal(product(dims), product(sizes)))


class ReshapingRules(OnnxRule):
    def visit_Shape(self, node: Shape, context: Context) -> Results:
        dims = context.tensor(node.x).known_dims
        return TensorType(
            int64, [context.fresh() if dims is None else len(dims[node.start : node.end])]
        )

    def visit_Size(self, node: Size, context: Context) -> Results:
        return TensorType(int64, ())

    def visit_Reshape(self, node: Reshape, context: Context) -> Results:
        context.dims(node.shape, rank=1)
        dims, target = context.tensor(node.x).known_dims, context.values(node.shape)
        if node.allowzero != 1 and dims is not None:
            target = tuple(_without_zeros(context, dims, target))
        elif node.allowzero != 1:
            target = tuple(
                d if d == -1 or context.assume(d >= 1) else context.fresh() for d in target
            )
        # With allowzero the spec forbids 0 beside -1, but exports rely on onnxruntime taking it.
        dims = shapes.reshape(context, dims, target, skips_zeros=node.allowzero == 1)
        return context.rearranged(node.x, dims)

    def visit_Flatten(self, node: Flatten, context: Context) -> Results:
        dims = context.tensor(node.x).known_dims
        flat = context.fresh_dims(2) if dims is None else shapes.flatten(dims, node.axis)
        return context.rearranged(node.x, flat)

    def visit_Squeeze(self, node: Squeeze, context: Context) -> Results:
        dims, axes = context.dims(node.x), node.axes_attribute
        if node.axes is not None and (axes := integers_if_known(context, node.axes)) is None:
            count = len(context.items(node.axes))
            # onnxruntime lets an axis be named twice, so only a single one tells the rank.
            rest = context.fresh_dims(len(dims) - count) if count == 1 else None
            return context.rearranged(node.x, rest)
        return context.rearranged(node.x, shapes.squeeze(context, dims, axes or None))

    def visit_Unsqueeze(self, node: Unsqueeze, context: Context) -> Results:
        dims, axes = context.dims(node.x), node.axes_attribute
        if node.axes is not None and (axes := integers_if_known(context, node.axes)) is None:
            rank = len(dims) + len(context.items(node.axes))
            return context.rearranged(node.x, context.fresh_dims(rank))
        if axes is None:
            raise ShapeError("the axes are missing")
        return context.rearranged(node.x, shapes.unsqueeze(dims, axes))

    def visit_Transpose(self, node: Transpose, context: Context) -> Results:
        if node.perm is None:
            return context.rearranged(node.x, context.dims(node.x)[::-1])
        dims = context.dims(node.x, rank=len(node.perm))
        return context.rearranged(node.x, shapes.transpose(dims, node.perm))

    def visit_Expand(self, node: Expand, context: Context) -> Results:
        target = shapes.non_negative(context, context.values(node.shape))
        return context.rearranged(node.x, shapes.broadcast(context, context.dims(node.x), target))
