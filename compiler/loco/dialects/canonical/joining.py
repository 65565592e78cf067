"""Ops that join, split, repeat and pad tensors."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from loco import kernels, shapes
from loco.dialects.canonical.base import (
    CANONICAL,
    FamilyRule,
    check_scalar,
    dims_of,
    in_domain,
    shared_layout,
    sizes_in,
)
from loco.errors import Declined, ShapeError
from loco.inference import Analysis, Context, Results
from loco.ir import Evaluation, Node, Op, Value, conforms, op
from loco.ir.interfaces import BroadcastOp, ConcatOp, PadOp
from loco.shapes import Dims
from loco.symbolic import any_of, equal, minimum
from loco.types import Array, TensorType

if TYPE_CHECKING:
    from loco.dialects.canonical.builder import Builder, Var

PadMode: TypeAlias = Literal["constant", "edge", "reflect", "symmetric", "wrap"]
"""What fills a border, as in numpy."""


@op(CANONICAL)
class TensorConcat(Op, ConcatOp):
    """Joins tensors along `axis`. One input passes through, and N scalars join into `[N]`."""

    inputs: Sequence[Value]
    axis: int = 0

    def compute(self, run: Evaluation) -> Array:
        arrays = [run[value] for value in self.inputs]
        if len(arrays) == 1:
            return arrays[0]
        return np.concatenate(arrays, self.axis) if arrays[0].ndim else np.stack(arrays)


@op(CANONICAL)
class Stack(Op):
    """Joins tensors of one shape along a new `axis`."""

    inputs: Sequence[Value]
    axis: int = 0

    def compute(self, run: Evaluation) -> Array:
        return np.stack([run[value] for value in self.inputs], self.axis)


@op(CANONICAL)
class Split(Node):
    """Cuts `axis` into `count` results: equal ones, or of the sizes in the vector `sizes`."""

    input: Value
    count: int
    axis: int = 0
    sizes: Value | None = None

    @property
    def result_count(self) -> int:
        return max(self.count, 0) if conforms(self.count, int) else 0  # the rule names the fault

    def compute(self, run: Evaluation) -> Sequence[Array]:
        sizes = [run.shape(piece)[self.axis] for piece in range(self.count - 1)]
        return np.split(run[self.input], list(itertools.accumulate(sizes)), self.axis)


@op(CANONICAL)
class Tile(Op, BroadcastOp):
    """Repeats a tensor along each axis, as often as the vector `repeats` says."""

    input: Value
    repeats: Value

    def compute(self, run: Evaluation) -> Array:
        return np.tile(run[self.input], run.ints(self.repeats))


@op(CANONICAL)
class TensorConstantPad(Op, PadOp):
    """Pads each axis by a (front, back) pair, with the scalar `constant` or else with zeros."""

    input: Value
    padding: tuple[tuple[int, int], ...]
    constant: Value | None = None

    def amounts(self, analysis: Analysis) -> Sequence[int]:
        return [amount for pair in self.padding for amount in pair]

    def expand(self, b: Builder) -> Var:
        return b.pad(b[self.input], self.padding, constant_values=b[self.constant])


@op(CANONICAL)
class Pad(Op, PadOp):
    """Adds a border to each axis, as wide as the vectors `before` and `after` say.

    A negative amount crops first. The mode "constant" fills in that scalar, or else zeros.
    """

    input: Value
    before: Value
    after: Value
    constant: Value | None = None
    mode: PadMode = "constant"

    def amounts(self, analysis: Analysis) -> Sequence[int]:
        return [*analysis.constant(self.before), *analysis.constant(self.after)]

    def compute(self, run: Evaluation) -> Array:
        data, pairs = (
            run[self.input],
            list(zip(run.ints(self.before), run.ints(self.after), strict=True)),
        )
        kept = [
            slice(max(-a, 0), max(n + min(b, 0), 0))
            for n, (a, b) in zip(data.shape, pairs, strict=True)
        ]
        data = kernels.strided(data, dict(enumerate(kept)))
        if self.mode != "constant" and 0 not in run.shape():
            for axis, (before, after) in enumerate(pairs):
                widths = max(before, 0), max(after, 0)
                positions = np.pad(np.arange(data.shape[axis]), widths, self.mode)
                data = np.take(data, positions, axis)
            return data
        filler = np.zeros((), run.dtype().numpy) if self.constant is None else run[self.constant]
        if not data.size or 0 in run.shape():
            return np.full(run.shape(), filler, filler.dtype)
        return kernels.pad(data, [max(before, 0) for before, _ in pairs], run.shape(), filler)


class JoiningRules(FamilyRule):
    def visit_TensorConcat(self, node: TensorConcat, context: Context) -> Results:
        parts = [in_domain(context, operand).known_dims for operand in node.inputs]
        if not any(parts):
            dims = shapes.stack(context, _shapes_of_one_rank(context, node.inputs), node.axis)
            return TensorType(context.dtype(*node.inputs), dims if len(parts) > 1 else ())
        dtype = context.dtype(*node.inputs)
        layout = shared_layout(*map(context.tensor, node.inputs))
        return TensorType(dtype, shapes.concat(context, parts, node.axis), layout=layout)

    def visit_Stack(self, node: Stack, context: Context) -> Results:
        dims = shapes.stack(context, _shapes_of_one_rank(context, node.inputs), node.axis)
        return TensorType(context.dtype(*node.inputs), dims)

    def visit_Split(self, node: Split, context: Context) -> Results:
        if node.count < 1:
            raise ShapeError(f"count must be positive, not {node.count}")
        dims = dims_of(context, node.input)
        if node.sizes is None:
            size = dims[shapes.normalize_axis(node.axis, len(dims))]
            sizes = (shapes.divide_evenly(context, size, node.count),) * node.count
        else:
            sizes = sizes_in(context, node.sizes, node.count)
        pieces = shapes.split(context, dims, node.axis, sizes)
        return [_resized(context, node.input, piece) for piece in pieces]

    def visit_Tile(self, node: Tile, context: Context) -> Results:
        dims = dims_of(context, node.input)
        repeats = sizes_in(context, node.repeats, len(dims))
        return _resized(context, node.input, shapes.tile(context, dims, repeats))

    def visit_TensorConstantPad(self, node: TensorConstantPad, context: Context) -> Results:
        _check_filler(context, node.input, node.constant)
        for pair in node.padding:
            if min(pair) < 0:
                raise ShapeError(f"an axis is padded by two amounts of 0 or more, not by {pair}")
        dims = context.dims(node.input, len(node.padding))
        fronts, backs = ([pair[end] for pair in node.padding] for end in (0, 1))
        return _resized(context, node.input, shapes.pad(context, dims, fronts, backs))

    def visit_Pad(self, node: Pad, context: Context) -> Results:
        if node.mode == "constant":
            _check_filler(context, node.input, node.constant)
        dims = in_domain(context, node.input).known_dims
        before = sizes_in(context, node.before, None if dims is None else len(dims))
        after, dims = (
            sizes_in(context, node.after, len(before)),
            context.dims(node.input, len(before)),
        )
        padded = shapes.pad(context, dims, before, after)
        if node.mode != "constant":
            is_empty = any_of(equal(size, 0) for size in padded)
            for size, first, last in zip(dims, before, after, strict=True):
                kept = size + minimum(first, 0) + minimum(last, 0)
                context.require((kept >= 1) | is_empty, f"an empty axis has no {node.mode} border")
        return _resized(context, node.input, padded)


def _check_filler(context: Context, operand: Value, constant: Value | None) -> None:
    dtype = in_domain(context, operand).dtype
    if constant is not None:
        check_scalar(context, constant)
        context.dtype(operand, constant)
    elif dtype is not None and dtype.bits is None:
        raise ShapeError(f"{dtype} has no zero to pad with; pass a constant")


def _shapes_of_one_rank(context: Context, operands: Sequence[Value]) -> list[Dims]:
    """The dims of each operand. One whose rank is unknown must have that of the others."""
    if not operands:
        raise ShapeError("there is nothing to join")
    context.dtype(*operands)
    known = [in_domain(context, operand).known_dims for operand in operands]
    rank = next((len(dims) for dims in known if dims is not None), None)
    if rank is None:
        raise Declined("the rank is unknown")
    return [context.fresh_dims(rank) if dims is None else dims for dims in known]


def _resized(context: Context, operand: Value, dims: Dims) -> TensorType:
    source = context.tensor(operand)
    return TensorType(source.dtype, dims, layout=source.layout)
