"""Ops that join, split, repeat and pad tensors."""

import itertools
from collections.abc import Sequence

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
from loco.inference import Context, Results
from loco.ir import Evaluation, Node, Op, Value, conforms, op
from loco.shapes import Dims
from loco.types import Array, TensorType


@op(CANONICAL)
class TensorConcat(Op):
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
class Tile(Op):
    """Repeats a tensor along each axis, as often as the vector `repeats` says."""

    input: Value
    repeats: Value

    def compute(self, run: Evaluation) -> Array:
        return np.tile(run[self.input], run.ints(self.repeats))


@op(CANONICAL)
class TensorConstantPad(Op):
    """Pads each axis by a (front, back) pair, with the scalar `constant` or else with zeros."""

    input: Value
    padding: tuple[tuple[int, int], ...]
    constant: Value | None = None

    def compute(self, run: Evaluation) -> Array:
        filler = np.zeros((), run.dtype().numpy) if self.constant is None else run[self.constant]
        before = [front for front, _ in self.padding]
        return kernels.pad(run[self.input], before, run.shape(), filler)


class JoiningRules(FamilyRule):
    def visit_TensorConcat(self, node: TensorConcat, context: Context) -> Results:
        parts = _shapes_of_one_rank(context, node.inputs)
        dtype = context.dtype(*node.inputs)
        if not any(parts):
            dims = shapes.stack(context, parts, node.axis)
            return TensorType(dtype, dims if len(parts) > 1 else ())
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
        dtype = in_domain(context, node.input).dtype
        if node.constant is not None:
            check_scalar(context, node.constant)
            context.dtype(node.input, node.constant)
        elif dtype is not None and dtype.bits is None:
            raise ShapeError(f"{dtype} has no zero to pad with; pass a constant")
        for pair in node.padding:
            if min(pair) < 0:
                raise ShapeError(f"an axis is padded by two amounts of 0 or more, not by {pair}")
        dims = context.dims(node.input, len(node.padding))
        fronts, backs = ([pair[end] for pair in node.padding] for end in (0, 1))
        return _resized(context, node.input, shapes.pad(context, dims, fronts, backs))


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
