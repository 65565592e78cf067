"""Normalisations."""

from loco import (
    Builder,
    Context,
    Expanded,
    FormatError,
    Results,
    TensorType,
    Value,
    Var,
    float64,
    op,
    shapes,
)
from loco.dialects.onnx.dtypes import from_onnx
from loco.dialects.onnx.ops.base import ONNX, Ints, OnnxNode, OnnxOp, OnnxRule
from loco.dialects.onnx.ops.unary import Unary
from loco.symbolic import product


@op(ONNX)
class BatchNormalization(OnnxNode):
    x: Value
    scale: Value
    bias: Value
    mean: Value
    var: Value
    epsilon: float = 1e-5
    momentum: float = 0.9
    spatial: int = 1
    training_mode: int = 0

    def expand(self, b: Builder) -> Expanded:
        x = b[self.x]
        is_flat = x.ndim < 2 or not self.spatial  # each element of a sample is then a channel
        data = b.reshape(x, (*x.shape[:1], product(x.shape[1:]))) if is_flat else x
        scale, bias, *statistics = (b.reshape(b[v], (b[v].size,)) for v in self.operands[1:])
        updated: list[Var] = []
        if self.training_mode or self.outputs > 1:  # older opsets have only the second sign
            wide, axes = b.widened(data), [0, *range(2, data.ndim)]
            running, statistics = statistics, [b.mean(wide, axis=axes), b.var(wide, axis=axes)]
            updated = [
                b.widened(old) * self.momentum + new * (1 - self.momentum)
                for old, new in zip(running, statistics, strict=True)
            ]
            updated += statistics[0], b.rsqrt(statistics[1] + self.epsilon)
        y = b.batch_norm(data, statistics[0], statistics[1], scale, bias, epsilon=self.epsilon)
        like = b[self.mean]
        return [
            b.reshape(y, x.shape),
            *[b.reshape(v, like.shape).astype(like.dtype) for v in updated],
        ]


@op(ONNX)
class InstanceNormalization(OnnxOp):
    x: Value
    scale: Value
    bias: Value
    epsilon: float = 1e-5

    def expand(self, b: Builder) -> Var:
        return b.group_norm(
            b[self.x], b[self.scale], b[self.bias], groups=None, epsilon=self.epsilon
        )


@op(ONNX)
class GroupNormalization(OnnxOp):
    x: Value
    scale: Value
    bias: Value
    num_groups: int
    epsilon: float = 1e-5
    stash_type: int = 1

    def expand(self, b: Builder) -> Var:
        x, scale, bias = b[self.x], b[self.scale], b[self.bias]
        if scale.shape == (self.num_groups,):  # before opset 21, one element for each group
            width = shapes.divide_evenly(b.reasoner, x.shape[1], self.num_groups)
            scale, bias = b.repeat(scale, width), b.repeat(bias, width)
        return b.group_norm(x, scale, bias, groups=self.num_groups, epsilon=self.epsilon)


@op(ONNX)
class LayerNormalization(OnnxNode):
    x: Value
    scale: Value
    bias: Value | None = None
    axis: int = -1
    epsilon: float = 1e-5
    stash_type: int = 1
    opset: int = 17

    def expand(self, b: Builder) -> Expanded:
        x, scale, bias = b[self.x], b[self.scale], b[self.bias]
        if _runs_as_function(self, b.reasoner):
            row = x.shape[self.axis :]
            scale, bias = (
                _unflattened(b, scale, row),
                bias if bias is None else _unflattened(b, bias, row),
            )
        y = b.layer_norm(_at_least(x, scale), scale, bias, axis=self.axis, epsilon=self.epsilon)
        return [y.astype(scale.dtype), *self._statistics(b, centre=True)]

    def _statistics(self, b: Builder, *, centre: bool) -> list[Var]:
        if self.outputs < 2:
            return []
        found = row_statistics(b, b[self.x], self.axis, self.epsilon, centre=centre)
        return [v.astype(from_onnx(self.stash_type)) for v in found[not centre :]]


@op(ONNX)
class SimplifiedLayerNormalization(LayerNormalization):
    """onnxruntime's name for RMS normalisation, which it puts in the default domain."""

    def expand(self, b: Builder) -> Expanded:
        y = _rms_normalized(b, b[self.x], b[self.scale], self.axis, self.epsilon)
        return [y, *self._statistics(b, centre=False)]


@op(ONNX)
class RMSNormalization(OnnxOp):
    x: Value
    scale: Value
    axis: int = -1
    epsilon: float = 1e-5
    stash_type: int = 1

    def expand(self, b: Builder) -> Var:
        return _rms_normalized(b, b[self.x], b[self.scale], self.axis, self.epsilon)


@op(ONNX)
class LRN(Unary):
    size: int
    alpha: float = 1e-4
    beta: float = 0.75
    bias: float = 1.0

    def expand(self, b: Builder) -> Var:
        return b.local_response_norm(
            b[self.x], self.size, alpha=self.alpha, beta=self.beta, bias=self.bias
        )


@op(ONNX)
class MeanVarianceNormalization(Unary):
    """`across_channels` and `normalize_variance` are from before opset 9."""

    axes: Ints | None = None
    epsilon: float = 1e-9
    across_channels: int = 0
    normalize_variance: int = 1

    def expand(self, b: Builder) -> Var:
        x = b.widened(b[self.x])
        usual = (0, 1, 2, 3) if self.across_channels else (0, 2, 3)
        axes = tuple(axis for axis in usual if axis < x.ndim) if self.axes is None else self.axes
        y = x - b.mean(x, axis=axes or None, keepdims=True)
        if self.normalize_variance:
            y = y / (b.sqrt(b.mean(y * y, axis=axes or None, keepdims=True)) + self.epsilon)
        return y.astype(b[self.x].dtype)


def row_statistics(b: Builder, x: Var, axis: int, epsilon: float, *, centre: bool) -> list[Var]:
    """What a norm over the axes from `axis` on takes away, and what it then multiplies by."""
    x, axes = b.widened(x), range(shapes.normalize_axis(axis, x.ndim), x.ndim)
    mean = b.mean(x, axis=axes, keepdims=True)
    squares = b.mean(b.square(x - mean if centre else x), axis=axes, keepdims=True)
    return [mean if centre else b.zeros_like(mean), b.rsqrt(squares + epsilon)]


def _rms_normalized(b: Builder, x: Var, scale: Var, axis: int, epsilon: float) -> Var:
    return b.rms_norm(_at_least(x, scale), scale, axis=axis, epsilon=epsilon).astype(scale.dtype)


def _at_least(x: Var, scale: Var) -> Var:
    """`x`, no narrower than the result, which has the dtype of the scale."""
    return x.astype(scale.dtype) if (x.dtype.bits or 0) < (scale.dtype.bits or 0) else x


def _unflattened(b: Builder, weights: Var, row: shapes.Dims) -> Var:
    return b.reshape(weights, () if weights.size == 1 else row)


def _check_per_channel(context: Context, x: TensorType, *operands: Value) -> None:
    channels = x.dims[1] if x.rank > 1 else 1
    for operand in operands:
        context.unify(
            channels, context.dims(operand, rank=1)[0], f"the channels and {operand.label}"
        )


def _check_scales(context: Context, x: TensorType, *operands: Value | None) -> None:
    for operand in filter(None, operands):
        if (dims := context.tensor(operand).known_dims) is not None:
            shapes.broadcast_to(context, dims, x.dims)


def _runs_as_function(node: LayerNormalization, context: Context) -> bool:
    """Whether onnxruntime's own op may lack a kernel. Its body flattens the data and the scale."""
    if node.opset >= 17 or isinstance(node, SimplifiedLayerNormalization):
        return False
    dtype = context.dtype(node.x)
    return (
        dtype in (None, float64) or dtype is not context.dtype(node.scale) or node.stash_type != 1
    )


class NormalizationRules(OnnxRule):
    def visit_BatchNormalization(self, node: BatchNormalization, context: Context) -> Results:
        x = context.tensor(node.x)
        if node.spatial and x.known_dims is not None:
            _check_per_channel(context, x, *node.operands[1:])
        return [x, *[context.tensor(node.mean)] * 4]

    def visit_InstanceNormalization(self, node: InstanceNormalization, context: Context) -> Results:
        x = context.tensor(node.x)
        _check_per_channel(context, x, node.scale, node.bias)
        return x

    def visit_GroupNormalization(self, node: GroupNormalization, context: Context) -> Results:
        x = context.tensor(node.x)
        channels = x.dims[shapes.normalize_axis(1, x.rank)]
        shapes.divide_evenly(context, channels, node.num_groups, "the channel count")
        return x

    def visit_LayerNormalization(self, node: LayerNormalization, context: Context) -> Results:
        x, statistics = context.tensor(node.x), None
        if node.opset < 17 or isinstance(node, SimplifiedLayerNormalization):
            x = x.with_dtype(context.dtype(node.scale))  # these are onnxruntime's own ops
        if _runs_as_function(node, context):
            # The body reshapes the result back, and there a 0 copies the flattened dim.
            if len(x.known_dims or ()) > 2 and not context.assume(x.dims[1] >= 1):
                x = x.with_dims(shapes.with_dim(x.dims, 1, context.fresh()))
        elif x.known_dims is not None:
            _check_scales(context, x, node.scale, node.bias)
            axes = range(shapes.normalize_axis(node.axis, x.rank), x.rank)
            statistics = shapes.reduce(x.dims, axes, keep_dims=True)
        try:
            stash = from_onnx(node.stash_type)
        except FormatError:  # it matters only if the statistics are asked for
            stash = None
        return [x, *[TensorType(stash, statistics)] * 2]

    def visit_RMSNormalization(self, node: RMSNormalization, context: Context) -> Results:
        x = context.tensor(node.x)
        shapes.normalize_axis(node.axis, x.rank)
        _check_scales(context, x, node.scale)
        return x.with_dtype(context.dtype(node.scale))
