"""Identities of arithmetic and logic, each of which saves a node."""

import itertools

import numpy as np

from loco.dialects import canonical as c
from loco.dialects.canonical.builder import Builder, Var
from loco.dialects.canonical.convolution import Filtering
from loco.ir import Literal, Node, Value, copy_node
from loco.ir.interfaces import ElementwiseOp, TransposeOp, ViewOp
from loco.passes.matching import PatternBuilder, matches
from loco.rewrite import Pattern, Replacement, Rewriter

_MAX_STEPS = 6  # between a factor and the weights that take it
_LEAST_FACTOR = 2**-6  # a smaller one could push float16 weights out of range


@matches(lambda b, x, y: x * (1 / b.shared(b.sqrt(y)).named("root")))
def divide_by_root(b: Builder, x: Var, root: Var) -> Var:
    """Only for a root, as in a norm: elsewhere one reciprocal may serve many elements."""
    return x / root


@matches(lambda b, condition, x, y: b.where(b.logical_not(condition), x, y))
def swap_choices(b: Builder, condition: Var, x: Var, y: Var) -> Var:
    return b.where(condition, y, x)


@matches(lambda b, x, first, second: (x * first * second).named("result"))
def merge_factors(b: Builder, x: Var, first: float, second: float, result: Var) -> Var | None:
    is_safe = x.ndim == result.ndim and _may_merge(first, second, x)
    return x * (first * second) if is_safe else None


@matches(lambda b, x, y, first, second: (x * first) @ (y * second))
def merge_factors_of_product(b: Builder, x: Var, y: Var, first: float, second: float) -> Var | None:
    """As torch scales an attention's queries and keys, which only half floats need."""
    is_safe = (x.dtype.bits or 0) >= 32 and _may_merge(first, second, x)
    return (x * (first * second)) @ y if is_safe else None


def _may_merge(first: float, second: float, x: Var) -> bool:
    """Factors that both shrink or both grow, so that no overflow comes or goes."""
    if not x.dtype.is_float or (abs(first) < 1) != (abs(second) < 1):
        return False
    limits = np.finfo(np.float32 if (x.dtype.bits or 0) >= 32 else np.float16)
    return bool(limits.tiny <= abs(first * second) <= float(limits.max))


def _offset(b: PatternBuilder, x: Var, amount: Var, name: str) -> Var:
    return b.either(b.either(x + amount, x - amount).named(name))


@matches(
    lambda b, x, first, second: _offset(b, _offset(b, x, first, "inner"), second, "outer").named(
        "result"
    )
)
def merge_offsets(
    b: Builder, x: Var, first: float, second: float, inner: Node, outer: Node, result: Var
) -> Var | None:
    """Integers only: adding and subtracting a large float is a way to round."""
    if not x.dtype.is_integer or result.ndim != x.ndim:
        return None
    signs = [1 if isinstance(step, c.EltwiseAdd) else -1 for step in (inner, outer)]
    total = signs[0] * first + signs[1] * second
    low, high = x.dtype.limits
    return x + total if low <= total <= high else None


@matches(lambda b, x: b.either(b.like(c.TensorReduce, x).named("step")).named("result"))
def reduce_nothing(b: Builder, x: Var, step: c.TensorReduce, result: Var) -> Var | None:
    """A reduction of axes that have one element."""
    is_same = (result.shape, result.dtype) == (x.shape, x.dtype)
    return x if is_same and step.func in ("sum", "prod", "mean", "max", "min") else None


def _rounding(b: PatternBuilder, x: Var, offset: Var) -> Var:
    whole = b.shared(b.shared(b.like(c.Cast, x)) + offset).named("whole")
    return b.either(b.ceil(whole), b.floor(whole), b.round(whole))


@matches(_rounding)
def round_nothing(b: Builder, x: Var, offset: float | None, whole: Var) -> Var | None:
    """An integer is still whole as a float, also once another is added."""
    return whole if x.dtype.is_integer and float(offset or 0).is_integer() else None


def _corrected_quotient(b: PatternBuilder, x: Var, divisor: Var, twin: Var) -> Var:
    quotient, rest = b.like(c.EltwiseDiv, x, divisor), b.like(c.EltwiseFloorMod, x, twin)
    return b.where((x < 0) & b.logical_not(rest == 0), quotient - 1, quotient)


@matches(_corrected_quotient)
def floor_division(b: Builder, x: Var, divisor: float, twin: float) -> Var | None:
    """How torch's exporter spells `x // divisor`."""
    return x // divisor if x.dtype.is_integer and divisor == twin > 0 else None


def _guarded_softplus(b: PatternBuilder, x: Var, limit: Var) -> Var:
    return b.where(x > limit, x, b.shared(b.softplus(x)).named("smooth")).named("result")


@matches(_guarded_softplus)
def plain_softplus(b: Builder, x: Var, limit: float, smooth: Var, result: Var) -> Var | None:
    """How torch spells it. From 20 on, the function is `x` to the last bit of a float32."""
    return smooth if limit >= 20 and (x.dtype.bits or 0) <= 32 and x.ndim == result.ndim else None


def _regrouped(b: PatternBuilder, x: Var, scale: Var, bias: Var) -> Var:
    flat = b.like(ViewOp, x).named("flat")
    return b.like(ViewOp, b.like(c.GroupNorm, flat, scale, bias).named("norm")).named("result")


@matches(_regrouped)
def norm_in_place(
    b: Builder, x: Var, scale: Var, bias: Var, flat: Var, norm: c.GroupNorm, result: Var
) -> Var | None:
    """A norm of each channel does not care how the other axes are shaped."""
    if x.ndim < 3 or x.shape != result.shape or x.shape[:2] != flat.shape[:2]:
        return None
    return b.group_norm(x, scale, bias, groups=norm.groups, epsilon=norm.epsilon)


def hoist_factor(node: ElementwiseOp, rewriter: Rewriter) -> Replacement:
    """Move a small factor up past views and products, to weights or a factor that will take it."""
    meant = _meaning(node, rewriter) if node.neutral == 1 else None
    if meant not in (c.EltwiseMul, c.EltwiseDiv) or not node.is_plain(rewriter.analysis):
        return None
    x, factor = node.operands
    if meant is c.EltwiseMul and isinstance(x, Literal):
        x, factor = factor, x
    dtype, type_ = rewriter.tensor(x).dtype, rewriter.tensor(factor)
    if not (dtype and dtype.is_float) or type_.static_dims not in ((), (1,)):
        return None
    size = abs(rewriter.constant(factor).item())
    low, high = (_LEAST_FACTOR, 1) if meant is c.EltwiseMul else (1, 1 / _LEAST_FACTOR)
    path = _path_to_weights(x, rewriter, _MAX_STEPS) if low <= size <= high else []
    if len(path) < 2:
        return None
    new: Value = _with_operand(node, x, path[0], rewriter)
    for earlier, later in itertools.pairwise(path):
        new = _with_operand(later.node, earlier, new, rewriter)
    return rewriter.if_it_fits(node.results[0], new)


def _with_operand(node: Node, old: Value, new: Value, rewriter: Rewriter) -> Value:
    copy = rewriter.add(copy_node(node, lambda value: new if value is old else value))
    copy.name = copy.results[0].name = None  # it holds other numbers than the name stood for
    return copy.results[0]


def _meaning(node: Node, rewriter: Rewriter) -> type[Node]:
    return type(node) if node.dialect is c.CANONICAL else rewriter.meanings.op_of(node)


def _path_to_weights(value: Value, rewriter: Rewriter, steps: int) -> list[Value]:
    """Values that nothing else reads, each linear in the one before. The first has weights."""
    node = value.node
    if not steps or not rewriter.is_private(node) or len(node.results) != 1 or not node.operands:
        return []
    if len(set(node.operands)) < len(node.operands):
        return []
    if _takes_factor(node, rewriter):
        return [value]
    if isinstance(node, ViewOp | TransposeOp) and node.is_plain(rewriter.analysis):
        sources = node.operands[:1]
    else:
        sources = node.operands if _meaning(node, rewriter) is c.BatchMatMul else ()
    paths = (_path_to_weights(source, rewriter, steps - 1) for source in sources)
    return next(([*path, value] for path in paths if path), [])


def _takes_factor(node: Node, rewriter: Rewriter) -> bool:
    meant = _meaning(node, rewriter)
    varying = [value for value in node.operands if not isinstance(value, Literal)]
    if len(varying) != 1 or len(node.operands) < 2:
        return False
    if meant is c.EltwiseAdd and len(node.operands) == 2:
        product = varying[0].node
        return _meaning(product, rewriter) is c.BatchMatMul and _takes_factor(product, rewriter)
    if meant is c.EltwiseMul:
        return any(rewriter.tensor(x).static_dims in ((), (1,)) for x in node.operands)
    is_layer = issubclass(meant, c.BatchMatMul | Filtering | c.EltwiseAdd)
    return is_layer and varying[0] is node.operands[0]


PATTERNS: list[Pattern] = [
    *(divide_by_root, swap_choices, merge_factors, merge_offsets, reduce_nothing, round_nothing),
    *(merge_factors_of_product, floor_division, plain_softplus, norm_in_place, hoist_factor),
]
