"""Rewrites the primitives that ONNX lacks, or means otherwise, in terms of those that it has."""

import math

import numpy as np

from loco import Builder, Declined, Dim, Var, bool_, float64, int32, int64, layout, shapes, uint64
from loco.dialects import canonical as c
from loco.dialects.canonical.base import as_tuple
from loco.dialects.onnx.exporter.primitives import has_positive_divisor
from loco.rewrite import Pattern, Replacement, Rewriter
from loco.symbolic import Expr, maximum, minimum, product


def _operands(node: c.Unary | c.Binary, rewriter: Rewriter) -> tuple[Builder, list[Var]]:
    b = rewriter.builder
    return b, [b[value] for value in node.operands]


def _relu(node: c.ReLU | c.ReLU6, rewriter: Rewriter) -> Replacement:
    b, [x] = _operands(node, rewriter)
    if isinstance(node, c.ReLU6):
        return b.clip(x, 0, 6)
    return None if x.dtype.is_float else b.maximum(x, 0)


def _rsqrt(node: c.EltwiseRsqrt, rewriter: Rewriter) -> Replacement:
    b, [x] = _operands(node, rewriter)
    return 1 / b.sqrt(x)


def _expm1(node: c.Expm1, rewriter: Rewriter) -> Replacement:
    b, [x] = _operands(node, rewriter)
    return b.tanh(x / 2) * (b.exp(x) + 1)


def _log1p(node: c.Log1p, rewriter: Rewriter) -> Replacement:
    b, [x] = _operands(node, rewriter)
    rounded = 1 + x  # dividing by what was really added cancels the rounding
    return b.where((rounded == 1) | (x == math.inf), x, b.log(rounded) * (x / (rounded - 1)))


def _atan2(node: c.Atan2, rewriter: Rewriter) -> Replacement:
    b, [y, x] = _operands(node, rewriter)
    slope = b.where(abs(x) == abs(y), b.sign(abs(y)), abs(y) / abs(x))
    angle = b.where((x < 0) | (1 / x < 0), math.pi - b.atan(slope), b.atan(slope))
    return b.where((y < 0) | (1 / y < 0), -angle, angle)


def _floor_division(node: c.EltwiseFloorDiv | c.EltwiseFloorMod, rewriter: Rewriter) -> Replacement:
    b, [x, y] = _operands(node, rewriter)
    if isinstance(node, c.EltwiseFloorMod):
        if x.dtype.is_integer:
            return None
        rest = b.fmod(x, y)
        return b.where((rest != 0) & ((rest < 0) != (y < 0)), rest + y, rest)
    items = [item for value in (x, y) for item in value.tensor.items or (None,)]
    if all(isinstance(item, int | Expr) and b.proves(item >= 0) for item in items):
        return b.truncating_divide(x, y)
    if not x.dtype.is_integer:
        return b.round(b.truncating_divide(x - x % y, y))
    if has_positive_divisor(node):
        return None
    quotient = b.truncating_divide(x, y)
    return quotient - (x - quotient * y != x % y).astype(x.dtype)


def _shift(node: c.BitwiseLeftShift | c.BitwiseRightShift, rewriter: Rewriter) -> Replacement:
    _, [x, count] = _operands(node, rewriter)
    if x.dtype.name in ("uint8", "uint32", "uint64"):
        return None
    if isinstance(node, c.BitwiseLeftShift):
        return (x.astype(uint64) << count.astype(uint64)).astype(x.dtype)
    signs = -(x < 0).astype(int64)
    shifted = (x.astype(int64) ^ signs).astype(uint64) >> count.astype(uint64)
    return (shifted.astype(int64) ^ signs).astype(x.dtype)


def _odd_integers(node: c.EltwiseNeg | c.EltwisePow, rewriter: Rewriter) -> Replacement:
    """ONNX negates no unsigned integers, and has no powers of those or of narrow ones."""
    b, operands = _operands(node, rewriter)
    dtype = operands[0].dtype
    if not dtype.is_integer or dtype in (int32, int64):
        return None
    return b.call(type(node), *[x.astype(int64) for x in operands]).astype(dtype)


def _ordered_bools(
    node: c.Less | c.LessEqual | c.Greater | c.GreaterEqual, rewriter: Rewriter
) -> Replacement:
    b, [x, y] = _operands(node, rewriter)
    return b.call(type(node), x.astype(int32), y.astype(int32)) if x.dtype is bool_ else None


def _select(node: c.Select, rewriter: Rewriter) -> Replacement:
    b = rewriter.builder
    flag, x, y = (b[value] for value in node.operands)
    return (flag & x) | (~flag & y) if x.dtype is bool_ else None


def _any_or_all(node: c.TensorReduce, rewriter: Rewriter) -> Replacement:
    if node.func not in ("any", "all"):
        return None
    b = rewriter.builder
    hits = b[node.input] if node.func == "any" else ~b[node.input]
    count = b.sum(hits, axis=node.axes, keepdims=node.keep_dims)
    return count > 0 if node.func == "any" else count == 0


def _narrow_totals(
    node: c.BatchMatMul | c.Einsum | c.TensorReduce | c.Accumulate, rewriter: Rewriter
) -> Replacement:
    """onnxruntime sums and multiplies only int32 and int64, whose low bits serve the others."""
    b = rewriter.builder
    dtype = b[node.operands[0]].dtype
    is_total = getattr(node, "func", "sum") in ("sum", "prod")
    if not is_total or not dtype.is_integer or dtype in (int32, int64):
        return None
    wide = [b[value].astype(int64) for value in node.operands]
    if isinstance(node, c.BatchMatMul):
        total = b.matmul(*wide)
    elif isinstance(node, c.Einsum):
        total = b.einsum(node.equation, *wide)
    elif isinstance(node, c.Accumulate):
        total = b.call(c.Accumulate, *wide, node.axis, node.func)
    else:
        total = b.call(c.TensorReduce, *wide, node.axes, node.func, node.keep_dims)
    return total.astype(dtype)


def _emptied(node: c.BroadcastTo, rewriter: Rewriter) -> Replacement:
    """onnxruntime's optimiser drops an Expand that only takes an axis from 1 to 0."""
    dims, b = rewriter.dims(node), rewriter.builder
    return b.zeros(dims, dtype=b[node.input].dtype) if 0 in dims else None


def _backward_slice(node: c.Slice, rewriter: Rewriter) -> Replacement:
    """ONNX clamps the ends of one otherwise, so reverse the whole axis first."""
    axes = as_tuple(node.axes)
    steps = np.array(shapes.per_axis(node.step, len(axes), "step"))
    if (steps > 0).all() or (node.start is None and node.stop is None):
        return None
    b = rewriter.builder
    x = b.flip(
        b[node.input], axis=[axis for axis, step in zip(axes, steps, strict=True) if step < 0]
    )
    ends = [b[end] for end in (node.start, node.stop)]
    ends = [
        None if end is None else b.where(steps < 0, -1 - end.astype(int64), end.astype(int64))
        for end in ends
    ]
    result = b.call(c.Slice, x, axes, *ends, step=tuple(np.abs(steps).tolist()))
    rewriter.analysis.record(result.value, rewriter.type_of(node))  # the prover need not see it
    return result


def _scatter(node: c.Scatter, rewriter: Rewriter) -> Replacement:
    b = rewriter.builder
    x, indices, updates = (b[value] for value in node.operands)
    axis = node.axis % x.ndim
    rows = b.moveaxis(updates, range(axis, axis + indices.ndim), range(indices.ndim))
    return b.moveaxis(b.scatter_nd(b.moveaxis(x, axis, 0), indices[..., None], rows), 0, axis)


def _border(node: c.Pad, rewriter: Rewriter) -> Replacement:
    """onnxruntime reflects only once, and has no symmetric mode."""
    if node.mode == "constant":
        return None
    b = rewriter.builder
    x, pairs = (
        b[node.input],
        list(zip(*[b.sizes(b[v]) for v in (node.before, node.after)], strict=True)),
    )
    amounts = [(amount, size) for pair, size in zip(pairs, x.shape, strict=True) for amount in pair]
    is_mild = all(a == 0 or b.proves((a >= 0) & (a < size)) for a, size in amounts)
    if is_mild and node.mode in ("edge", "reflect"):
        return None
    for axis, ((before, after), size) in enumerate(zip(pairs, x.shape, strict=True)):
        if (before, after) != (0, 0):
            kept = size + minimum(before, 0) + minimum(after, 0)
            places = b.arange(size + before + after) - maximum(before, 0)
            x = b.take(x, _folded(b, places, kept, node.mode) + maximum(-before, 0), axis=axis)
    return x


def _folded(b: Builder, places: Var, size: Dim, mode: str) -> Var:
    """The position on an axis that each place around it copies."""
    if mode == "edge":
        return b.clip(places, 0, size - 1)
    period = maximum({"wrap": size, "reflect": 2 * size - 2, "symmetric": 2 * size}[mode], 1)
    phase = places % period
    return phase if mode == "wrap" else b.minimum(phase, period - phase - int(mode == "symmetric"))


def _conv_transpose(node: c.ConvTranspose, rewriter: Rewriter) -> Replacement:
    """onnxruntime spreads neither integers nor float64, but multiplies their matrices."""
    dtype, b = rewriter.tensor(node).dtype, rewriter.builder
    if dtype is None or not (dtype.is_integer or dtype is float64):
        return None
    x, filters = (
        b[v].astype(dtype if dtype.is_float else int64) for v in (node.input, node.filters)
    )
    (batch, channels, *counts), groups = x.shape, node.groups
    depth, reach, area = channels // groups, product(filters.shape[1:]), product(counts)
    patches = filters.reshape(groups, depth, reach).mT @ x.reshape(batch, groups, depth, area)
    windows, lengths = node.windows(filters.shape[2:]), rewriter.dims(node)[2:]
    y = b.fold(patches.reshape(batch, groups * reach, area), windows, lengths, counts).astype(dtype)
    return y if node.bias is None else y + b.expand_dims(b[node.bias], range(1, x.ndim - 1))


def _layout_transfer(node: c.LayoutTransfer, rewriter: Rewriter) -> Replacement:
    b, (source, target) = rewriter.builder, node.layouts
    x = b[node.input]
    if not source.is_blocked and not target.is_blocked:
        probe = layout.transfer(
            np.empty([2 + axis for axis in range(x.ndim)], bool), source, target
        )
        result = b.call(c.TensorTranspose, x, [size - 2 for size in probe.shape])
    elif x.tensor.static_dims is None:
        raise Declined("a blocked layout needs sizes that are numbers")
    else:
        blocks = source.for_dtype(x.dtype), target.for_dtype(x.dtype)
        places = np.arange(1, math.prod(x.tensor.static_dims) + 1).reshape(x.tensor.static_dims)
        plain = None if node.shape is None else b.ints(b[node.shape])
        flat = b.concat([b.zeros(1, dtype=x.dtype), b.reshape(_unlabelled(rewriter, x), -1)])
        result = b.take(flat, layout.transfer(places, *blocks, shape=plain), axis=0)
    rewriter.analysis.record(result.value, rewriter.type_of(node))
    return result


def _unlabelled(rewriter: Rewriter, x: Var) -> Var:
    copy = rewriter.builder.call(c.Forward, x)
    rewriter.analysis.record(copy.value, x.tensor.with_dims(x.shape))
    return copy


class _Reshaped:
    """Marks a Scan whose stacked results are given their dims."""


def _scan(node: c.Scan, rewriter: Rewriter) -> Replacement:
    """With no trip, onnxruntime makes up the dims of what is stacked."""
    count, b = len(node.initial), rewriter.builder
    length = rewriter.dims(node.inputs[0])[0]
    if node.annotation(_Reshaped) or len(node.results) == count or rewriter.proves(length >= 1):
        return None
    targets = [b.asarray(list(rewriter.dims(stack)), int64) for stack in node.results[count:]]
    copy = rewriter.add_edited(node)
    copy.annotate(_Reshaped())
    stacks = [
        b.reshape(b[y], target) for y, target in zip(copy.results[count:], targets, strict=True)
    ]
    return [*copy.results[:count], *stacks]


def _skipped_loop(node: c.While, rewriter: Rewriter) -> Replacement:
    """A body that no valid run enters has no types to be written with."""
    return None if rewriter.analysis.is_reached(node.body) else node.initial


PATTERNS: list[Pattern] = [
    *(_relu, _rsqrt, _expm1, _log1p, _atan2, _floor_division, _shift, _ordered_bools, _select),
    *(_odd_integers, _narrow_totals),
    *(_emptied, _skipped_loop),
    *(_any_or_all, _backward_slice, _scatter, _border, _conv_transpose, _layout_transfer, _scan),
]
