"""Writes the canonical ops that compute on elements, move them or pick among them."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from loco import Declined, Literal, Node, Value, bool_, float32, int32, int64, shapes, type_of
from loco.dialects import canonical as c
from loco.dialects.canonical.base import as_tuple
from loco.dialects.onnx.dtypes import to_onnx
from loco.dialects.onnx.exporter.emitter import Emitter
from loco.dialects.onnx.exporter.registry import exports

_ELTWISE = "Add Sub Mul Div Pow Max Min Sqrt Exp Log Erf Sin Cos Neg Abs Floor Ceil"
_SAME_NAME = """Tanh Sigmoid Sign Round Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Equal Less
    Greater BitwiseAnd BitwiseOr BitwiseXor"""
_SAME_OPERANDS: dict[type[Node], str] = {
    **{getattr(c, f"Eltwise{name}"): name for name in _ELTWISE.split()},
    **{getattr(c, name): name for name in _SAME_NAME.split()},
    c.ReLU: "Relu",
    c.LogicalAnd: "And",
    c.LogicalOr: "Or",
    c.LogicalNot: "Not",
    c.LessEqual: "LessOrEqual",
    c.GreaterEqual: "GreaterOrEqual",
    c.Select: "Where",
    c.Forward: "Identity",
    c.AsEncoding: "Identity",
    c.AsLayout: "Identity",
    c.MatMul: "MatMul",
    c.BatchMatMul: "MatMul",
}
_REDUCTIONS = {"replace": None, "add": "add", "mul": "mul", "max": "max", "min": "min"}


@exports(*_SAME_OPERANDS)
def _same_operands(node: Node, out: Emitter) -> str:
    return out.add(_SAME_OPERANDS[type(node)], *node.operands)


@exports(c.NotEqual)
def _not_equal(node: c.NotEqual, out: Emitter) -> str:
    return out.add("Not", out.add("Equal", node.lhs, node.rhs))


@exports(c.EltwiseFloorMod, c.Fmod)
def _mod(node: c.Binary, out: Emitter) -> str:
    return out.add("Mod", node.lhs, node.rhs, fmod=int(isinstance(node, c.Fmod)))


def has_positive_divisor(node: c.EltwiseFloorDiv) -> bool:
    """Whether it divides wide integers by a positive constant."""
    divisor = node.rhs.tensor if isinstance(node.rhs, Literal) else None
    return (
        divisor is not None and divisor.dtype in (int32, int64) and bool((divisor.array > 0).all())
    )


@exports(c.EltwiseFloorDiv, when=has_positive_divisor)
def _floor_quotient(node: c.EltwiseFloorDiv, out: Emitter) -> str:
    x, divisor = node.lhs, node.rhs
    sizes = out.analysis.constant(divisor)
    if not (sizes & (sizes - 1)).any():  # only with a power of two can this never overflow
        return out.add("Div", out.add("Sub", x, out.add("Mod", x, divisor)), divisor)
    quotient = out.add("Div", x, divisor)
    is_over = out.add("Less", x, out.add("Mul", quotient, divisor))
    return out.add("Sub", quotient, out.cast(is_over, out.dtype(node)))


@exports(c.BitwiseLeftShift, c.BitwiseRightShift)
def _shift(node: c.Binary, out: Emitter) -> str:
    direction = "LEFT" if isinstance(node, c.BitwiseLeftShift) else "RIGHT"
    return out.add("BitShift", node.lhs, node.rhs, direction=direction)


@exports(c.Cast)
def _cast(node: c.Cast, out: Emitter) -> str:
    may_saturate = node.dtype.name.startswith("float8")
    return out.add("Cast", node.input, to=to_onnx(node.dtype), saturate=0 if may_saturate else None)


@exports(c.Bitcast, since=26)
def _bitcast(node: c.Bitcast, out: Emitter) -> str:
    return out.add("BitCast", node.input, to=to_onnx(node.dtype))


@exports(c.Shape)
def _shape(node: c.Shape, out: Emitter) -> str:
    shape = out.add("Shape", node.input)
    return shape if node.dtype is int64 else out.cast(shape, node.dtype)


def _vector(value: Value, out: Emitter) -> str:
    """Sizes as ONNX takes them: a vector of int64."""
    sizes = out.cast(value, int64)
    is_scalar = out.analysis.tensor(value).known_dims == ()
    return out.add("Unsqueeze", sizes, out.integers([0])) if is_scalar else sizes


@exports(c.Fill)
def _fill(node: c.Fill, out: Emitter) -> str:
    return out.add("Expand", node.value, _vector(node.shape, out))


@exports(c.Range)
def _range(node: c.Range, out: Emitter) -> str:
    dtype = out.dtype(node)
    if dtype.name in ("float32", "float64", "int32", "int64"):
        return out.add("Range", *node.operands)
    wide = float32 if dtype.is_float else int64
    return out.cast(out.add("Range", *[out.cast(x, wide) for x in node.operands]), dtype)


@exports(c.FixedReshape, c.Reshape)
def _reshape(node: c.FixedReshape | c.Reshape, out: Emitter) -> str:
    shape = out.integers(node.shape) if isinstance(node.shape, tuple) else _vector(node.shape, out)
    return out.add("Reshape", node.input, shape, allowzero=1)


@exports(c.Squeeze, c.Unsqueeze)
def _squeeze(node: c.Squeeze | c.Unsqueeze, out: Emitter) -> str:
    if node.axes == ():
        return out.name(node.input)
    axes = None if node.axes is None else out.integers(as_tuple(node.axes))
    return out.add(type(node).__name__, node.input, axes)


@exports(c.TensorTranspose, *[cls for cls in c.CANONICAL.ops.values() if issubclass(cls, c.Codec)])
def _transpose(node: c.TensorTranspose | c.Codec, out: Emitter) -> str:
    order = shapes.normalize_axes(node.perm, len(node.perm))
    is_no_op = list(order) == sorted(order)
    return out.name(node.input) if is_no_op else out.add("Transpose", node.input, perm=order)


@exports(c.BroadcastTo)
def _broadcast_to(node: c.BroadcastTo, out: Emitter) -> str:
    return out.add("Expand", node.input, _vector(node.shape, out))


@exports(c.TensorBroadcast)
def _broadcast(node: c.TensorBroadcast, out: Emitter) -> str:
    sizes = [1] * len(out.dims(node))
    for axis, size in node.mapping:
        sizes[axis] = size
    return out.add("Expand", node.input, out.integers(sizes))


@exports(c.TensorBiasAdd, c.FeatureBiasAdd)
def _bias_add(node: c.BiasAdd, out: Emitter) -> str:
    rank = len(out.dims(node))
    trailing = range(1, rank - getattr(node, "axis", 1) % rank)
    bias = out.add("Unsqueeze", node.bias, out.integers(trailing)) if trailing else node.bias
    return out.add("Add", node.value, bias)


@exports(c.TensorConcat, c.Stack)
def _join(node: c.TensorConcat | c.Stack, out: Emitter) -> str:
    are_scalars = len(node.inputs) > 1 and out.analysis.tensor(node.inputs[0]).known_dims == ()
    if isinstance(node, c.Stack) or are_scalars:
        parts = [_unsqueezed(part, node.axis, out) for part in node.inputs]
    else:
        parts = list(map(out.name, node.inputs))
    return parts[0] if len(parts) == 1 else out.add("Concat", *parts, axis=node.axis)


def _unsqueezed(value: Value, axis: int, out: Emitter) -> str:
    if isinstance(value, Literal) and not value.tensor.shape:
        return out.name(value.tensor.array[None])
    return out.add("Unsqueeze", value, out.integers([axis]))


@exports(c.Split)
def _split(node: c.Split, out: Emitter) -> Sequence[str]:
    if node.sizes is None:
        return out.add_all("Split", node.count, node.input, axis=node.axis, num_outputs=node.count)
    return out.add_all("Split", node.count, node.input, _vector(node.sizes, out), axis=node.axis)


@exports(c.Tile)
def _tile(node: c.Tile, out: Emitter) -> str:
    return out.add("Tile", node.input, _vector(node.repeats, out))


@exports(c.Pad)
def _pad(node: c.Pad, out: Emitter) -> str:
    ends = node.before, node.after
    try:
        pads = out.name(
            np.concatenate([out.analysis.constant(x).ravel() for x in ends]).astype(np.int64)
        )
    except Declined:
        pads = out.add("Concat", *[_vector(x, out) for x in ends], axis=0)
    return out.add("Pad", node.input, pads, node.constant, mode=node.mode)


@exports(c.Slice)
def _slice(node: c.Slice, out: Emitter) -> str:
    axes = as_tuple(node.axes)
    steps = shapes.per_axis(node.step, len(axes), "step")
    least, greatest = int64.limits
    ends = [
        out.integers([forward if step > 0 else backward for step in steps])
        if end is None
        else _vector(end, out)
        for end, forward, backward in ((node.start, 0, -1), (node.stop, greatest, least))
    ]
    return out.add("Slice", node.input, *ends, out.integers(axes), out.integers(steps))


def _indices(value: Value, out: Emitter) -> Any:
    return value if out.analysis.tensor(value).dtype in (int32, int64) else out.cast(value, int64)


@exports(c.Gather, c.TakeAlongAxis)
def _gather(node: c.Gather | c.TakeAlongAxis, out: Emitter) -> str:
    op_type = "Gather" if isinstance(node, c.Gather) else "GatherElements"
    return out.add(op_type, node.input, _indices(node.indices, out), axis=node.axis)


@exports(c.GatherND)
def _gather_nd(node: c.GatherND, out: Emitter) -> str:
    return out.add(
        "GatherND", node.input, out.cast(node.indices, int64), batch_dims=node.batch_dims
    )


@exports(c.PutAlongAxis)
def _put(node: c.PutAlongAxis, out: Emitter) -> str:
    indices, reduction = _indices(node.indices, out), _REDUCTIONS[node.combine]
    return out.add(
        "ScatterElements", node.input, indices, node.updates, axis=node.axis, reduction=reduction
    )


@exports(c.ScatterND)
def _scatter_nd(node: c.ScatterND, out: Emitter) -> str:
    indices, reduction = out.cast(node.indices, int64), _REDUCTIONS[node.combine]
    return out.add("ScatterND", node.input, indices, node.updates, reduction=reduction)


@exports(c.TensorReduce)
def _reduce(node: c.TensorReduce, out: Emitter) -> str:
    if node.axes == ():
        return out.name(node.input)
    # onnxruntime passes over a negative axis of an empty tensor.
    axes = None if node.axes is None else as_tuple(node.axes)
    if axes and out.analysis.tensor(node.input).known_dims is not None:
        axes = node.positions(len(out.dims(node.input)))
    given = None if axes is None else out.integers(axes)
    return out.add(f"Reduce{node.func.title()}", node.input, given, keepdims=int(node.keep_dims))


@exports(c.TensorSoftmax)
def _softmax(node: c.TensorSoftmax, out: Emitter) -> str:
    return out.add("Softmax", node.input, axis=node.axis)


@exports(c.Accumulate, when=lambda node: node.func == "sum")
@exports(c.Accumulate, since=26)
def _accumulate(node: c.Accumulate, out: Emitter) -> str:
    return out.add(f"Cum{node.func.title()}", node.input, out.integers(node.axis))


@exports(c.Einsum)
def _einsum(node: c.Einsum, out: Emitter) -> str:
    """ONNX wants every ellipsis to stand for the same number of axes, and to be kept."""
    terms, arrow, output = node.equation.replace(" ", "").partition("->")
    dotted = {i: term for i, term in enumerate(terms.split(",")) if "..." in term}
    inputs = list(map(out.name, node.inputs))
    with contextlib.suppress(Declined):
        spans = {i: len(out.dims(node.inputs[i])) - len(term) + 3 for i, term in dotted.items()}
        for i, term in dotted.items():
            if missing := max(spans.values()) - spans[i]:
                axes = range(term.index("."), term.index(".") + missing)
                inputs[i] = out.add("Unsqueeze", inputs[i], out.integers(axes))
        if dotted and arrow and "..." not in output:
            kept = out.add("Einsum", *inputs, equation=f"{terms}->...{output}")
            summed = out.integers(range(max(spans.values())))
            return out.add("ReduceSum", kept, summed, keepdims=0) if summed.size else kept
    return out.add("Einsum", *inputs, equation=node.equation)


@exports(c.ArgReduce)
def _position(node: c.ArgReduce, out: Emitter) -> str:
    axis = node.axis % len(out.dims(node.input))
    return out.add(f"Arg{node.func.title()}", _ordered(node.input, out), axis=axis, keepdims=0)


def _ordered(value: Value, out: Emitter) -> Any:
    return out.cast(value, int32) if out.dtype(value) is bool_ else value


@exports(c.Argsort)
def _argsort(node: c.Argsort, out: Emitter) -> str:
    size = out.add("Gather", out.add("Shape", node.input), out.integers([node.axis]))
    options = {"axis": node.axis, "largest": int(node.descending)}
    return out.add_all("TopK", 2, _ordered(node.input, out), size, **options)[1]


@exports(c.TopK, when=lambda node: getattr(type_of(node.input), "dtype", bool_) is not bool_)
def _top_k(node: c.TopK, out: Emitter) -> Sequence[str]:
    options = {"axis": node.axis, "largest": int(node.largest)}
    return out.add_all("TopK", 2, node.input, _vector(node.k, out), **options)


@exports(c.NonZero)
def _non_zero(node: c.NonZero, out: Emitter) -> str:
    rows = out.add("Transpose", out.add("NonZero", out.cast(node.input, bool_)))
    if out.analysis.tensor(node.input).known_dims != ():
        return rows
    none = out.integers([0])  # onnxruntime gives a scalar one coordinate
    return out.add("Slice", rows, none, none, out.integers([1]))
