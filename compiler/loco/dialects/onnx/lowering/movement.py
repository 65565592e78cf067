"""Lowerings of constants, shape queries and data movement."""

from loco import Declined, Dim, Expr, Tensor, Value, equal, float32, int64
from loco.dialects import canonical
from loco.dialects.onnx.lowering.emitting import integers, some_dims, vector
from loco.dialects.onnx.ops import base, generators, indexing, joining, reshaping, unary
from loco.rewrite import Pattern, Rewriter
from loco.symbolic import unequal

_ENDLESS = 2**31 - 1  # exporters write the end of an axis as this, or as anything larger


def lower_constant(node: base.Constant | base.Initializer, rewriter: Rewriter) -> Value:
    return rewriter.add(canonical.ConstGen(node.tensor))


def lower_constant_of_shape(node: generators.ConstantOfShape, rewriter: Rewriter) -> Value:
    fill = node.value or Tensor(0, float32)
    value = rewriter.add(canonical.ConstGen(Tensor(fill.array.reshape(()), fill.dtype)))
    return rewriter.add(canonical.Fill(node.shape, value))


def lower_identity(node: unary.Identity, rewriter: Rewriter) -> Value:
    return node.x


def lower_shape(node: reshaping.Shape, rewriter: Rewriter) -> Value:
    return some_dims(rewriter, node.x, node.start, node.end)


def lower_reshape(node: reshaping.Reshape, rewriter: Rewriter) -> Value:
    add, target = rewriter.add, node.shape
    if node.allowzero != 1 and _may_copy_a_dim(node, rewriter):
        count = _length(rewriter, target)
        # An axis that the input lacks has no dim to copy, so its 0 is left to fail as it is.
        lacking = max(count - len(rewriter.dims(node.x)), 0)
        dims = add(
            canonical.TensorConstantPad(some_dims(rewriter, node.x, 0, count), ((0, lacking),))
        )
        target = add(
            canonical.Select(add(canonical.Equal(target, vector(rewriter, [0]))), dims, target)
        )
    return add(canonical.Reshape(node.x, target))


def _may_copy_a_dim(node: reshaping.Reshape, rewriter: Rewriter) -> bool:
    """Whether the target may hold a 0 on an axis where the input is not empty."""
    items = rewriter.tensor(node.shape).items
    dims = rewriter.tensor(node.x).known_dims or ()

    def is_plain(axis: int, item: Dim) -> bool:
        is_own = axis < len(dims) and rewriter.proves(equal(item, dims[axis]))
        return is_own or rewriter.proves(unequal(item, 0))

    return items is None or not all(
        isinstance(item, int | Expr) and is_plain(axis, item) for axis, item in enumerate(items)
    )


def _length(rewriter: Rewriter, sizes: Value) -> int:
    dims = rewriter.tensor(sizes).static_dims
    if dims is None or len(dims) != 1:
        raise Declined("the rank of the result is not known")
    return dims[0]


def lower_flatten(node: reshaping.Flatten, rewriter: Rewriter) -> Value:
    add, (_, columns) = rewriter.add, rewriter.dims(node)
    if isinstance(columns, int) and columns:
        return add(canonical.FixedReshape(node.x, (-1, columns)))
    halves = some_dims(rewriter, node.x, 0, node.axis), some_dims(rewriter, node.x, node.axis, None)
    sizes = [add(canonical.TensorReduce(half, func="prod")) for half in halves]
    return add(canonical.Reshape(node.x, add(canonical.TensorConcat(sizes))))


def lower_squeeze(node: reshaping.Squeeze, rewriter: Rewriter) -> Value:
    axes = integers(rewriter, node.axes, node.axes_attribute)
    return rewriter.add(canonical.Squeeze(node.x, axes or None))


def lower_unsqueeze(node: reshaping.Unsqueeze, rewriter: Rewriter) -> Value:
    axes = integers(rewriter, node.axes, node.axes_attribute)
    return rewriter.add(canonical.Unsqueeze(node.x, axes))


def lower_transpose(node: reshaping.Transpose, rewriter: Rewriter) -> Value:
    perm = node.perm or tuple(reversed(range(len(rewriter.dims(node.x)))))
    return rewriter.add(canonical.TensorTranspose(node.x, perm))


def lower_expand(node: reshaping.Expand, rewriter: Rewriter) -> Value:
    """ONNX broadcasts both ways: a 1 in the target keeps the input's dim."""
    add = rewriter.add
    vectors = [add(canonical.Shape(node.x)), node.shape]
    lengths = [_length(rewriter, sizes) for sizes in vectors]
    own, target = (
        add(canonical.TensorConcat([vector(rewriter, [1] * (max(lengths) - length)), sizes]))
        for sizes, length in zip(vectors, lengths, strict=True)
    )
    keeps = add(canonical.Equal(target, vector(rewriter, [1])))
    return add(canonical.BroadcastTo(node.x, add(canonical.Select(keeps, own, target))))


def lower_concat(node: joining.Concat, rewriter: Rewriter) -> Value:
    return rewriter.add(canonical.TensorConcat(node.inputs, node.axis))


def lower_gather(node: indexing.Gather, rewriter: Rewriter) -> Value:
    return rewriter.add(canonical.Gather(node.x, node.indices, node.axis))


def lower_slice(node: indexing.Slice, rewriter: Rewriter) -> Value | None:
    starts = _slice_ends(rewriter, node.starts, node.starts_attribute)
    stops = _slice_ends(rewriter, node.ends, node.ends_attribute)
    count = _length(rewriter, starts)
    axes = integers(rewriter, node.axes, node.axes_attribute) or tuple(range(count))
    steps = integers(rewriter, node.steps) or (1,) * count
    for index in [index for index, step in enumerate(steps) if step < 0]:
        start, stop = (integers(rewriter, ends)[index] for ends in (starts, stops))
        # Going backwards, ONNX clamps an early start and reads an endless stop unlike Python.
        if not rewriter.proves(start >= -1 or rewriter.dims(node.x)[axes[index]] >= -start):
            return None
        if stop >= _ENDLESS:
            return None
    return rewriter.add(canonical.Slice(node.x, axes, starts, stops, steps))


def _slice_ends(
    rewriter: Rewriter, operand: Value | None, attribute: tuple[int, ...] | None
) -> Value:
    """The starts or stops, with each endless one as the canonical dialect writes it."""
    if operand is not None:
        items = rewriter.tensor(operand).items or ()
        if not items or not all(isinstance(item, int) for item in items):
            return operand
    ends = integers(rewriter, operand, attribute)
    return vector(rewriter, [int64.limits[x > 0] if abs(x) >= _ENDLESS else x for x in ends])


PATTERNS: list[Pattern] = [
    lower_constant,
    lower_constant_of_shape,
    lower_identity,
    lower_shape,
    lower_reshape,
    lower_flatten,
    lower_squeeze,
    lower_unsqueeze,
    lower_transpose,
    lower_expand,
    lower_concat,
    lower_gather,
    lower_slice,
]
