"""Ops that combine the elements of several operands, with numpy's broadcasting."""

from typing import ClassVar

import numpy as np

from loco import kernels, shapes
from loco.dialects.canonical.base import (
    ANY,
    BOOL,
    CANONICAL,
    FLOAT,
    INTEGER,
    NUMBER,
    REAL,
    FamilyRule,
    Kinds,
    dtype_of,
    in_domain,
    shared_layout,
    unblocked,
)
from loco.errors import Declined, ShapeError
from loco.inference import Context, Results
from loco.ir import Evaluation, Op, Value, op
from loco.ir.interfaces import CommutativeOp, ElementwiseOp
from loco.types import Array, Domain, DType, TensorType
from loco.types.dtypes import bool_


@op(CANONICAL, family=True)
class Binary(Op, ElementwiseOp):
    """Combines two operands of one dtype and one domain. A scalar goes with any domain."""

    kernel: ClassVar[kernels.Elementwise]
    kinds: ClassVar[Kinds] = REAL
    """The kinds of dtype that it takes."""

    lhs: Value
    rhs: Value

    def compute(self, run: Evaluation) -> Array:
        return self.kernel(run.reasoner, run[self.lhs], run[self.rhs])


@op(CANONICAL)
class EltwiseAdd(Binary, CommutativeOp):
    """`lhs + rhs`."""

    kernel = kernels.add
    neutral = 0
    kinds = NUMBER


@op(CANONICAL)
class EltwiseSub(Binary):
    """`lhs - rhs`."""

    kernel = kernels.subtract
    neutral = 0
    kinds = NUMBER


@op(CANONICAL)
class EltwiseMul(Binary, CommutativeOp):
    """`lhs * rhs`."""

    kernel = kernels.multiply
    neutral = 1
    kinds = NUMBER


@op(CANONICAL)
class EltwiseDiv(Binary):
    """`lhs / rhs`. Integers truncate towards zero."""

    kernel = kernels.divide
    neutral = 1
    kinds = NUMBER


@op(CANONICAL)
class EltwiseFloorDiv(Binary):
    """`lhs // rhs`, as in Python."""

    kernel = kernels.floor_divide


@op(CANONICAL)
class EltwiseFloorMod(Binary):
    """`lhs % rhs`, as in Python."""

    kernel = kernels.floor_mod


@op(CANONICAL)
class EltwisePow(Binary):
    """`lhs ** rhs`."""

    kernel = kernels.power
    neutral = 1


@op(CANONICAL)
class EltwiseMax(Binary, CommutativeOp):
    """The greater of the two."""

    kernel = kernels.maximum


@op(CANONICAL)
class EltwiseMin(Binary, CommutativeOp):
    """The lesser of the two."""

    kernel = kernels.minimum


@op(CANONICAL)
class Fmod(Binary):
    """The remainder of a division that truncates, with the sign of `lhs`."""

    kernel = kernels.truncating_mod


@op(CANONICAL)
class Atan2(Binary):
    """The angle of the point (`rhs`, `lhs`)."""

    kernel = kernels.atan2
    kinds = FLOAT


@op(CANONICAL)
class BitwiseAnd(Binary, CommutativeOp):
    """`lhs & rhs`."""

    kernel = kernels.bitwise_and
    kinds = INTEGER


@op(CANONICAL)
class BitwiseOr(Binary, CommutativeOp):
    """`lhs | rhs`."""

    kernel = kernels.bitwise_or
    kinds = INTEGER


@op(CANONICAL)
class BitwiseXor(Binary, CommutativeOp):
    """`lhs ^ rhs`."""

    kernel = kernels.bitwise_xor
    kinds = INTEGER


@op(CANONICAL)
class BitwiseLeftShift(Binary):
    """`lhs << rhs`."""

    kernel = kernels.left_shift
    kinds = INTEGER


@op(CANONICAL)
class BitwiseRightShift(Binary):
    """`lhs >> rhs`."""

    kernel = kernels.right_shift
    kinds = INTEGER


@op(CANONICAL)
class LogicalAnd(Binary, CommutativeOp):
    """`lhs and rhs`."""

    kernel = kernels.logical_and
    kinds = BOOL


@op(CANONICAL)
class LogicalOr(Binary, CommutativeOp):
    """`lhs or rhs`."""

    kernel = kernels.logical_or
    kinds = BOOL


@op(CANONICAL, family=True)
class Comparison(Binary):
    """A binary op whose result is bool."""

    kinds = (*BOOL, *REAL)


@op(CANONICAL)
class Equal(Comparison, CommutativeOp):
    """`lhs == rhs`."""

    kernel = kernels.equal
    kinds = ANY


@op(CANONICAL)
class NotEqual(Comparison, CommutativeOp):
    """`lhs != rhs`."""

    kernel = kernels.not_equal
    kinds = ANY


@op(CANONICAL)
class Less(Comparison):
    """`lhs < rhs`."""

    kernel = kernels.less


@op(CANONICAL)
class LessEqual(Comparison):
    """`lhs <= rhs`."""

    kernel = kernels.less_equal


@op(CANONICAL)
class Greater(Comparison):
    """`lhs > rhs`."""

    kernel = kernels.greater


@op(CANONICAL)
class GreaterEqual(Comparison):
    """`lhs >= rhs`."""

    kernel = kernels.greater_equal


@op(CANONICAL)
class Select(Op, ElementwiseOp):
    """`if_true` where `condition` holds, and `if_false` elsewhere."""

    condition: Value
    if_true: Value
    if_false: Value

    def compute(self, run: Evaluation) -> Array:
        return kernels.select(run[self.condition], run[self.if_true], run[self.if_false])


class BroadcastingRules(FamilyRule):
    def visit_Binary(self, node: Binary, context: Context) -> TensorType:
        dtype = dtype_of(context, node.kinds, node.lhs, node.rhs)
        layout = context.tensor(node.lhs).layout or context.tensor(node.rhs).layout
        if layout is not None and layout.is_blocked and _keeps_padding(context, node):
            return _in_blocks(context, node)
        return _broadcast(context, node, bool_ if isinstance(node, Comparison) else dtype)

    def visit_EltwiseAdd(self, node: EltwiseAdd, context: Context) -> Results:
        span = shapes.span_of_sum(*map(context.type_with_items, node.operands))
        return self.visit_Binary(node, context).with_items(None, span)

    def visit_EltwiseMul(self, node: EltwiseMul, context: Context) -> Results:
        span = shapes.span_of_product(context, *map(context.type_with_items, node.operands))
        return self.visit_Binary(node, context).with_items(None, span)

    def visit_EltwiseSub(self, node: EltwiseSub, context: Context) -> Results:
        span = shapes.span_of_difference(*map(context.type_with_items, node.operands))
        return self.visit_Binary(node, context).with_items(None, span)

    def visit_Select(self, node: Select, context: Context) -> Results:
        dtype_of(context, BOOL, node.condition)
        return _broadcast(context, node, context.dtype(node.if_true, node.if_false))


def _keeps_padding(context: Context, node: Binary) -> bool:
    """Whether zeros stay zeros, given that each operand is blocked or a known number."""
    dtype, cells = context.dtype(node.lhs, node.rhs), []
    for operand in node.operands:
        type_ = context.tensor(operand)
        if dtype is not None and type_.layout is not None and type_.layout.is_blocked:
            cells.append(np.zeros((), dtype.numpy))
        elif type_.known_dims == () and (number := context.constant(operand)) is not None:
            cells.append(number)
    if len(cells) < 2 or isinstance(node, Comparison):  # the size of a block follows the dtype
        return False
    try:
        with np.errstate(all="ignore"):
            return bool(node.kernel(context, *cells) == 0)
    except (Declined, ShapeError):
        return False


def _in_blocks(context: Context, node: Binary) -> TensorType:
    first, *others = [t for t in map(context.tensor, node.operands) if t.layout is not None]
    for other in others:
        shared_layout(first, other)
        if first.known_dims is not None and other.known_dims is not None:
            first = first.resized(shapes.same(context, first.dims, other.dims, "blocked operands"))
    return first


def _broadcast(context: Context, node: Op, dtype: DType | None) -> TensorType:
    types = [unblocked(context, operand) for operand in node.operands]
    domain, layout, given = Domain.TENSOR, None, []
    for type_ in types:
        domain = type_.domain if domain is Domain.TENSOR else domain
        layout = layout or (type_.layout and shared_layout(*types))
        given.append(type_.known_dims)
    if domain is not Domain.TENSOR:
        for operand, type_ in zip(node.operands, types, strict=True):
            if type_.known_dims != ():
                in_domain(context, operand, domain)
    if None in given:
        return TensorType(dtype, None, domain=domain)
    dims = shapes.broadcast(context, *[type_.dims for type_ in types])
    if layout and not any(type_.layout and type_.rank == len(dims) for type_ in types):
        layout = None
    return TensorType(dtype, dims, domain=domain, layout=layout)
