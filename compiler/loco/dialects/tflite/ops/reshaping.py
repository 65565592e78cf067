"""Ops that rearrange, pad or repeat elements."""

import enum
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import loco
from loco import (
    Analysis,
    Builder,
    Context,
    Declined,
    Dim,
    DType,
    Results,
    ShapeError,
    TensorType,
    Value,
    Var,
    op,
    shapes,
)
from loco.dialects.tflite.ops.base import (
    TFLITE,
    TFLiteOp,
    Unary,
    View,
    axis_in,
    check_count,
    is_misread,
    reinterpreted,
    result,
    scalar,
    sizes,
)
from loco.ir.interfaces import BroadcastOp, PadOp, TransposeOp
from loco.symbolic import any_of, equal, maximum, minimum, product


@op(TFLITE)
class Reshape(View):
    """The target is `shape` if that is a vector of int32, and otherwise `new_shape`."""

    shape: Value | None = None
    new_shape: tuple[int, ...] = ()
    stored_dtype: DType | None = None

    def targets(self, context: Context) -> list[shapes.Dims]:
        """The sizes that the built-in kernel reads, and those of the delegate if they differ."""
        # Early converters wrote [0] for a scalar.
        option: shapes.Dims = () if self.new_shape == (0,) else self.new_shape
        if self.shape is not None and (shape := context.tensor(self.shape)).dtype is loco.int32:
            if shape.rank == 1:
                return [context.values(self.shape)]
            if shape.rank and set(shape.dims[:-1]) == {1}:  # the delegate takes this for a vector
                return list(dict.fromkeys([option, context.values(self.shape)]))
        return [option]

    def expand(self, b: Builder) -> Var:
        self.decline_if_retyped()
        x, shape = b[self.x], b[self.shape]
        target, *others = self.targets(b.reasoner)
        if others:
            raise Declined("LiteRT's kernel and its delegate read different shapes")
        if shape is not None and not all(size == -1 or b.proves(size >= 0) for size in target):
            return b.reshape(x, shape)
        dims = x.tensor.known_dims
        return b.reshape(x, target if dims is None else _reshape(b.reasoner, dims, target))


@op(TFLITE)
class Squeeze(View):
    """With no `squeeze_dims`, every axis of size 1 goes."""

    squeeze_dims: tuple[int, ...] = ()
    stored_dtype: DType | None = None

    def expand(self, b: Builder) -> Var:
        self.decline_if_retyped()
        x = b[self.x]
        return b.squeeze(
            x, sorted({shapes.normalize_axis(a, x.ndim) for a in self.squeeze_dims}) or None
        )


@op(TFLITE)
class ExpandDims(View):
    axis: Value

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        return b.expand_dims(x, axis_in(b.reasoner, self.axis, x.ndim + 1))


@op(TFLITE)
class Bitcast(TFLiteOp):
    x: Value
    dtype: DType

    def expand(self, b: Builder) -> Var:
        return reinterpreted(b, b[self.x], self.dtype)


@op(TFLITE)
class Transpose(TFLiteOp, TransposeOp):
    x: Value
    perm: Value

    def expand(self, b: Builder) -> Var:
        x, perm = b[self.x], b.ints(b[self.perm])
        if is_misread(b.reasoner, self.perm) or not _is_permutation(perm):
            raise Declined("LiteRT reads no permutation")
        return b.permute_dims(x, perm)

    def is_plain(self, analysis: Analysis) -> bool:
        is_read = analysis.tensor(self.perm).dtype is loco.int32
        return (
            super().is_plain(analysis) and is_read and _is_permutation(self.permutation(analysis))
        )

    def permutation(self, analysis: Analysis) -> Sequence[int]:
        perm = analysis.constant(self.perm).ravel().tolist()
        return [shapes.normalize_axis(axis, len(perm)) for axis in perm]

    def permuting(self, permutation: tuple[int, ...], add: Callable[[Any], Any]) -> dict[str, Any]:
        return {"perm": add(np.array(permutation, np.int32))}


@op(TFLITE)
class ReverseV2(Unary):
    axes: Value

    def expand(self, b: Builder) -> Var:
        return b.flip(b[self.x], axis=b.ints(b[self.axes]))


@op(TFLITE)
class ReverseSequence(Unary):
    seq_lengths: Value
    seq_dim: int = 0
    batch_dim: int = 0

    def expand(self, b: Builder) -> Var:
        axes = self.batch_dim, self.seq_dim
        x, lengths = b.moveaxis(b[self.x], axes, (0, 1)), b[self.seq_lengths][:, None]
        steps = b.arange(x.shape[1])
        sources = b.where(steps < lengths, lengths - 1 - steps, steps)
        return b.moveaxis(b.gather_nd(x, sources[..., None], batch_dims=1), (0, 1), axes)


@op(TFLITE)
class BroadcastTo(TFLiteOp, BroadcastOp):
    x: Value
    shape: Value

    def expand(self, b: Builder) -> Var:
        return b.broadcast_to(b[self.x], b[self.shape])


@op(TFLITE)
class Tile(TFLiteOp, BroadcastOp):
    x: Value
    multiples: Value

    def expand(self, b: Builder) -> Var:
        return b.tile(b[self.x], b[self.multiples])


@op(TFLITE)
class Dilate(TFLiteOp):
    x: Value
    dilations: Value
    padding_value: Value

    def expand(self, b: Builder) -> Var:
        return dilated(b, b[self.x], b.sizes(b[self.dilations]), scalar(b, self.padding_value))


@op(TFLITE, family=True)
class Padded(TFLiteOp, PadOp):
    """`paddings` has a row for each axis, with the amounts before and after it."""

    x: Value
    paddings: Value

    def amounts(self, analysis: Analysis) -> Sequence[int]:
        return [*analysis.constant(self.paddings).ravel().tolist()]

    def widths(self, b: Builder) -> list[tuple[Dim, Dim]]:
        """The amounts before and after each axis."""
        amounts = shapes.non_negative(b.reasoner, b.sizes(b[self.paddings]))
        b.reasoner.unify(len(amounts), 2 * b[self.x].ndim, "the amounts and the ends of the axes")
        return list(zip(amounts[::2], amounts[1::2], strict=True))


@op(TFLITE)
class Pad(Padded):
    constant_value: Value | None = None

    def expand(self, b: Builder) -> Var:
        x, scaling = b[self.x], self.result_scaling()
        filler = None if self.constant_value is None else scalar(b, self.constant_value)
        if filler is None and scaling and scaling.zero_point and x.dtype.is_integer:
            filler = b.asarray(scaling.zero_point[0], x.dtype)
        return b.pad(x, self.widths(b), constant_values=filler)


@op(TFLITE)
class PadV2(Pad):
    pass


class MirrorMode(enum.Enum):
    """Whether the mirror image leaves out the edge (REFLECT) or repeats it."""

    REFLECT = 0
    SYMMETRIC = 1


@op(TFLITE)
class MirrorPad(Padded):
    mode: MirrorMode = MirrorMode.REFLECT

    def expand(self, b: Builder) -> Var:
        b.results_of(self)  # for what the rule requires
        is_reflected = self.mode is MirrorMode.REFLECT
        return b.pad(b[self.x], self.widths(b), "reflect" if is_reflected else "symmetric")


class ReshapingRules(loco.ShapeInferenceRule, dialect=TFLITE):
    def visit_Reshape(self, node: Reshape, context: Context) -> Results:
        dims = context.tensor(node.x).known_dims
        target, *others = node.targets(context)
        if others:
            is_ranked = len(others[0]) == len(target)
            return _viewed(node, context, context.fresh_dims(len(target)) if is_ranked else None)
        return _viewed(node, context, _reshape(context, dims, target))

    def visit_Squeeze(self, node: Squeeze, context: Context) -> Results:
        dims = shapes.squeeze(context, context.dims(node.x), node.squeeze_dims or None)
        return _viewed(node, context, dims)

    def visit_Bitcast(self, node: Bitcast, context: Context) -> Results:
        dims, source = context.dims(node.x), context.dtype(node.x)
        if source is None or source.bits is None or node.dtype.bits is None:
            return result(node, context, None)
        if source.bits > node.dtype.bits:
            dims = (*dims, source.bits // node.dtype.bits)
        elif source.bits < node.dtype.bits:
            parts = [node.dtype.bits // source.bits]
            shapes.same(context, dims[-1:], parts, "the last axis and the parts of an element")
            dims = dims[:-1]
        return result(node, context, dims)

    def visit_Transpose(self, node: Transpose, context: Context) -> Results:
        if is_misread(context, node.perm):
            return result(node, context, context.fresh_dims(len(context.dims(node.x))))
        perm = context.ints(node.perm)
        dims = context.dims(node.x, len(perm))
        axes = [shapes.normalize_axis(axis, len(dims)) for axis in perm]
        moved = [dims[axis] for axis in axes]
        if len(set(axes)) < len(axes):  # LiteRT lets an axis repeat
            return result(node, context, moved)
        return context.rearranged(node.x, moved)

    def visit_BroadcastTo(self, node: BroadcastTo, context: Context) -> Results:
        dims = context.tensor(node.x).known_dims or ()
        return result(node, context, shapes.broadcast_to(context, dims, sizes(context, node.shape)))

    def visit_Tile(self, node: Tile, context: Context) -> Results:
        repeats = context.values(node.multiples)
        dims = context.dims(node.x, len(repeats))
        return result(node, context, shapes.tile(context, dims, repeats))

    def visit_Dilate(self, node: Dilate, context: Context) -> Results:
        dims = context.dims(node.x)
        pairs = zip(dims, sizes(context, node.dilations, len(dims)), strict=True)
        spread = [context.simplify(maximum((dim - 1) * step + 1, 0)) for dim, step in pairs]
        return result(node, context, spread)

    def visit_Pad(self, node: Pad, context: Context) -> Results:
        check_count(context, node.constant_value, 1, "a scalar")
        return result(node, context, shapes.pad(context, *_margins(node, context)))

    def visit_MirrorPad(self, node: MirrorPad, context: Context) -> Results:
        dims, before, after = _margins(node, context)
        for dim, amount in zip(dims * 2, before + after, strict=False):
            fits = equal(amount, 0) | (amount <= dim - int(node.mode is MirrorMode.REFLECT))
            context.require(fits, f"an axis of {dim} cannot mirror {amount} elements")
        return result(node, context, shapes.pad(context, dims, before, after))


def dilated(b: Builder, x: Var, steps: Sequence[Dim], filler: Var) -> Var:
    """The elements of `x`, `steps` apart along each axis, with `filler` between them."""
    b.reasoner.unify(len(steps), x.ndim, "the numbers of steps and of axes")
    for axis, (size, step) in enumerate(zip(x.shape, steps, strict=True)):
        if step != 1:
            gaps = [(0, step - 1 if at == axis + 1 else 0) for at in range(x.ndim + 1)]
            spread = b.pad(b.expand_dims(x, axis + 1), gaps, constant_values=filler)
            spread = b.reshape(spread, shapes.with_dim(x.shape, axis, size * step))
            x = b.slice_along(spread, axis, 0, maximum((size - 1) * step + 1, 0))
    return x


def _is_permutation(axes: Sequence[int]) -> bool:
    return len({axis % len(axes) for axis in axes}) == len(axes)


def _viewed(node: Reshape | Squeeze, context: Context, dims: shapes.Dims | None) -> TensorType:
    return result(node, context, dims) if node.stored_dtype else context.rearranged(node.x, dims)


def _reshape(context: Context, dims: shapes.Dims | None, target: shapes.Dims) -> shapes.Dims:
    """`shapes.reshape`, with the meanings that LiteRT gives to a 0 in the target."""
    if target.count(0) == 1 and all(isinstance(dim, int) and dim >= 0 for dim in target):
        # The default delegate solves for a lone 0. The built-in kernel takes only an empty tensor,
        # for which the solution is 0 too.
        target = shapes.with_dim(target, target.index(0), -1)
    given = [dim for dim in target if dim != -1]
    if target.count(-1) != 1 or all(context.proves(dim >= 1) for dim in given):
        return shapes.reshape(context, dims, target)
    shapes.non_negative(context, given)
    rest = context.fresh() if dims is None else _rest_beside_empty(context, dims, given)
    return shapes.with_dim(target, target.index(-1), rest)


def _rest_beside_empty(context: Context, dims: shapes.Dims, given: Sequence[Dim]) -> Dim:
    """The size of -1 where a given size may be 0: LiteRT then leaves out all the empty axes."""
    left = [*(Counter(dims) - Counter(given)).elements()]
    right = [*(Counter(given) - Counter(dims)).elements()]

    def filled(sizes: Sequence[Dim]) -> Dim:
        return product([context.simplify(maximum(size, 1)) for size in sizes])

    if 0 in right and all(context.proves(dim >= 1) for dim in dims):
        raise ShapeError(f"{product(dims)} elements cannot be made empty")
    divides = equal(product(left) % filled(right), 0)
    context.require(
        any_of([divides, *[equal(dim, 0) for dim in given]]),
        f"{product(dims)} elements do not fill rows of {product(given)}",
    )
    is_plain = all(context.proves(dim >= 1) for dim in left + right)
    if is_plain or all(context.assume(dim >= 1) for dim in given):
        return product(left) // product(right)
    # If only the input is empty, the -1 has to make the result so.
    is_kept = maximum(minimum(*left, 1), 1 - minimum(*given, 1))
    return context.simplify(filled(left) // filled(right) * is_kept)


def _margins(node: Padded, context: Context) -> list[shapes.Dims]:
    """The dims of `x`, and the amounts before and after each."""
    amounts = sizes(context, node.paddings)
    return [context.dims(node.x, len(amounts) // 2), amounts[::2], amounts[1::2]]
