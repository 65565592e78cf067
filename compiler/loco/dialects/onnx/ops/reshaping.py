"""Ops that ask for a shape, or give the same elements another one."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loco import (
    Array,
    Context,
    Declined,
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
from loco.dialects.canonical import views
from loco.dialects.canonical.builder import Builder, Var
from loco.dialects.onnx.ops.base import ONNX, Ints, OnnxOp, OnnxRule, integers_if_known
from loco.inference import Analysis
from loco.ir.interfaces import BroadcastOp, TransposeOp, ViewOp
from loco.symbolic import Expr, indicator, product, select, unequal


@op(ONNX)
class Shape(OnnxOp):
    x: Value
    start: int = 0
    end: int | None = None

    def expand(self, b: Builder) -> Var:
        dims = b[self.x].tensor.known_dims
        if dims is None:
            return b.shape_of(b[self.x])[self.start : self.end]
        return b.asarray(dims[self.start : self.end], int64)

    def compute(self, run: Evaluation) -> Array:
        return kernels.array_of_dims(run.tensor(self.x).dims[self.start : self.end], int64)


@op(ONNX)
class Size(OnnxOp):
    x: Value

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        return b.prod(b.shape_of(x)) if x.tensor.known_dims is None else b.asarray(x.size, int64)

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

    def expand(self, b: Builder) -> Var:
        x, shape = b[self.x], b[self.shape]
        target = self._target(b)
        if self.allowzero == 1 and (target is None or _may_leave_rest_open(b, target)):
            return b.call(views.Reshape, x, shape, skips_empty=True)
        if target is not None:
            return b.reshape(x, target)
        count = b.reasoner.dims(shape.value, rank=1)[0]
        own = b.shape_of(x)
        return b.reshape(x, b.where(shape == 0, b.pad(own, [(0, count - own.size)]), shape))

    def _target(self, b: Builder) -> shapes.Dims | None:
        """The target, in which 0 means 0, unless only a run can tell it."""
        dims, target = b[self.x].tensor.known_dims, formulas_in(b[self.shape])
        if target is None or self.allowzero == 1:
            return target
        if dims is None:
            return target if all(b.proves(unequal(size, 0)) for size in target) else None
        filled = _without_zeros(b.reasoner, dims, target)
        return None if None in filled else tuple(size for size in filled if size is not None)


@op(ONNX)
class Flatten(View):
    axis: int = 1

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        if x.tensor.known_dims is not None:
            return b.reshape(x, shapes.flatten(x.shape, self.axis))
        dims = b.shape_of(x)
        return b.reshape(x, b.stack([b.prod(dims[: self.axis]), b.prod(dims[self.axis :])]))


@op(ONNX)
class Squeeze(View):
    axes: Value | None = None
    axes_attribute: Ints | None = None

    def expand(self, b: Builder) -> Var:
        x, axes = b[self.x], self.axes_attribute
        if (
            self.axes is None
            or (axes := integers_if_known(b.reasoner, b[self.axes].value)) is not None
        ):
            if axes and x.tensor.known_dims is not None:  # onnxruntime lets one be named twice
                axes = tuple(sorted({shapes.normalize_axis(axis, x.ndim) for axis in axes}))
            return b.squeeze(x, axes or None)
        dims, named = b.shape_of(x), b.reshape(b[self.axes], (-1,))
        kept = dims[b.where(equal(named.size, 0), dims != 1, _unnamed(b, dims.size, named))]
        return b.reshape(x, b.reshape(kept, (dims.size - 1,)) if named.size == 1 else kept)


@op(ONNX)
class Unsqueeze(View):
    axes: Value | None = None
    axes_attribute: Ints | None = None

    def expand(self, b: Builder) -> Var:
        x, axes = b[self.x], self.axes_attribute
        if (
            self.axes is None
            or (axes := integers_if_known(b.reasoner, b[self.axes].value)) is not None
        ):
            if axes is None:
                raise ShapeError("the axes are missing")
            return b.expand_dims(x, axes)
        dims, named = b.shape_of(x), b.reshape(b[self.axes], (-1,))
        rank = dims.size + named.size
        [places] = b.nonzero(_unnamed(b, rank, named))
        return b.reshape(x, b.put(b.ones(rank, dtype=int64), places, dims))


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

    def expand(self, b: Builder) -> Var:
        return b[self.x].T if self.perm is None else b.permute_dims(b[self.x], self.perm)


@op(ONNX)
class Expand(OnnxOp, BroadcastOp):
    x: Value
    shape: Value

    def compute(self, run: Evaluation) -> Array:
        return np.broadcast_to(run[self.x], run.shape())

    def expand(self, b: Builder) -> Var:
        """It broadcasts both ways: a 1 in the target keeps the input's dim."""
        x, shape = b[self.x], b[self.shape]
        with contextlib.suppress(Declined):
            target = shapes.non_negative(b.reasoner, b.sizes(shape))
            return b.broadcast_to(x, b.broadcast_shapes(x.shape, target))
        return b.where(b.full(shape, True), x, x)


def formulas_in(x: Var) -> shapes.Dims | None:
    """The elements of an integer value, unless one of them is data."""
    items = () if x.tensor.known_dims == (0,) else x.tensor.items
    sizes = tuple(item for item in items or () if isinstance(item, int | Expr))
    return sizes if items is not None and len(sizes) == len(items) else None


def _unnamed(b: Builder, rank: Dim, axes: Var) -> Var:
    """For each axis, whether `axes` leaves it out."""
    return b.put(b.full(rank, True), axes, b.full(axes.shape, False))


def _may_leave_rest_open(b: Builder, target: shapes.Dims) -> bool:
    """Whether a -1 may stand beside a 0."""
    may_have_rest = not all(b.proves(size >= 0) for size in target)
    return may_have_rest and not all(b.proves(unequal(size, 0)) for size in target)


def _without_zeros(context: Context, dims: shapes.Dims, target: shapes.Dims) -> list[Dim | None]:
    """Reshape's target, in which 0 means the input's dim on that axis, with those filled in.

    An entry for which there is no formula is None.
    """
    result: list[Dim | None] = []
    for axis, wanted in enumerate(target):
        if axis >= len(dims):
            context.require(unequal(wanted, 0), "0 has no dim to copy")
            result.append(wanted)
        elif wanted == 0:
            result.append(dims[axis])
        elif wanted == dims[axis] or context.proves(unequal(wanted, 0)):
            result.append(wanted)
        else:
            result.append(_unless_zero(context, dims, target, axis))
    return result


def _unless_zero(context: Context, dims: shapes.Dims, target: shapes.Dims, axis: int) -> Dim | None:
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
    return None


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
            filled = _without_zeros(context, dims, target)
            target = tuple(context.fresh(None) if size is None else size for size in filled)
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
