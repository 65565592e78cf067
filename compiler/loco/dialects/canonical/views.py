"""Ops whose result shares its input's buffer wherever strides can express it."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from loco import shapes
from loco.dialects.canonical.base import (
    CANONICAL,
    FamilyRule,
    as_tuple,
    dims_of,
    in_domain,
    sizes_in,
)
from loco.inference import Analysis, Context, Results
from loco.ir import Evaluation, Op, Value, op
from loco.ir.interfaces import BroadcastOp, IdentityOp, TransposeOp, ViewOp
from loco.types import Array


@op(CANONICAL)
class Forward(Op, IdentityOp):
    """Its input, unchanged."""

    input: Value

    def compute(self, run: Evaluation) -> Array:
        return run[self.input]


@op(CANONICAL, family=True)
class Reshaping(Op, ViewOp):
    """The same elements in the same row-major order, under other dims."""

    input: Value

    def compute(self, run: Evaluation) -> Array:
        return run[self.input].reshape(run.shape())


@op(CANONICAL)
class FixedReshape(Reshaping):
    """Reshapes to the numbers in `shape`. One -1 takes whatever is left."""

    shape: tuple[int, ...]

    def ignores_source_shape(self, analysis: Analysis) -> bool:
        return True


@op(CANONICAL)
class Reshape(Reshaping):
    """Reshapes to the dims in the vector `shape`. One -1 takes whatever is left, and 0 means 0.

    Beside an empty axis -1 is an error, unless `skips_empty` leaves such axes out of the count.
    """

    shape: Value
    skips_empty: bool = False

    def ignores_source_shape(self, analysis: Analysis) -> bool:
        return not self.skips_empty


@op(CANONICAL)
class Squeeze(Reshaping):
    """Drops `axes`, which must have size 1, or else every axis of size 1."""

    axes: int | tuple[int, ...] | None = None


@op(CANONICAL)
class Unsqueeze(Reshaping):
    """Inserts an axis of size 1 at each of `axes`, which are positions in the result."""

    axes: int | tuple[int, ...]


@op(CANONICAL)
class TensorTranspose(Op, TransposeOp):
    """Axis `i` of the result is axis `perm[i]` of the input."""

    input: Value
    perm: tuple[int, ...]

    def compute(self, run: Evaluation) -> Array:
        return run[self.input].transpose(self.perm)

    def permutation(self, analysis: Analysis) -> Sequence[int]:
        return self.perm

    def permuting(self, permutation: tuple[int, ...], add: Callable[[Any], Any]) -> dict[str, Any]:
        return {"perm": permutation}


@op(CANONICAL, family=True)
class Stretching(Op, BroadcastOp):
    """Repeats its input along axes of size 1."""

    input: Value

    def compute(self, run: Evaluation) -> Array:
        return np.broadcast_to(run[self.input], run.shape())


def _as_pairs(mapping: tuple[tuple[int, int], ...]) -> tuple[tuple[int, int], ...]:
    return tuple(mapping.items()) if isinstance(mapping, dict) else mapping


@op(CANONICAL)
class TensorBroadcast(Stretching):
    """Stretches some axes, keeping the rank. `mapping` is (axis, size) pairs, or a dict."""

    mapping: tuple[tuple[int, int], ...] = attrs.field(converter=_as_pairs)


@op(CANONICAL)
class BroadcastTo(Stretching):
    """numpy's `broadcast_to`, with the dims in the vector `shape`."""

    shape: Value


class ViewRules(FamilyRule):
    def visit_Forward(self, node: Forward, context: Context) -> Results:
        return context.type_with_items(node.input)

    def visit_FixedReshape(self, node: FixedReshape, context: Context) -> Results:
        dims, target = in_domain(context, node.input).known_dims, node.shape
        return context.rearranged(node.input, shapes.reshape(context, dims, target))

    def visit_Reshape(self, node: Reshape, context: Context) -> Results:
        dims, target = in_domain(context, node.input).known_dims, sizes_in(context, node.shape)
        result = shapes.reshape(context, dims, target, skips_zeros=node.skips_empty)
        return context.rearranged(node.input, result)

    def visit_Squeeze(self, node: Squeeze, context: Context) -> Results:
        dims, axes = dims_of(context, node.input), None
        if node.axes is not None:
            axes = shapes.normalize_axes(as_tuple(node.axes), len(dims))
        return context.rearranged(node.input, shapes.squeeze(context, dims, axes))

    def visit_Unsqueeze(self, node: Unsqueeze, context: Context) -> Results:
        dims = shapes.unsqueeze(dims_of(context, node.input), as_tuple(node.axes))
        return context.rearranged(node.input, dims)

    def visit_TensorTranspose(self, node: TensorTranspose, context: Context) -> Results:
        in_domain(context, node.input)
        dims = shapes.transpose(context.dims(node.input, len(node.perm)), node.perm)
        return context.rearranged(node.input, dims)

    def visit_TensorBroadcast(self, node: TensorBroadcast, context: Context) -> Results:
        dims, mapping = dims_of(context, node.input), node.mapping
        axes = shapes.normalize_axes([axis for axis, _ in mapping], len(dims))
        sizes = shapes.non_negative(context, [size for _, size in mapping])
        stretched = dict(zip(axes, sizes, strict=True))
        target = [stretched.get(axis, dim) for axis, dim in enumerate(dims)]
        return context.rearranged(node.input, shapes.broadcast_to(context, dims, target))

    def visit_BroadcastTo(self, node: BroadcastTo, context: Context) -> Results:
        dims = in_domain(context, node.input).known_dims or ()
        target = shapes.non_negative(context, sizes_in(context, node.shape))
        return context.rearranged(node.input, shapes.broadcast_to(context, dims, target))
