"""Normalisation layers, with the statistics and gradients of their native forms."""

from collections.abc import Sequence

from loco import Builder, Declined, Dim, DType, Expanded, ShapeError, Var, equal, shapes
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.ops.reductions import vector_norm
from loco.symbolic import product


def _moments(b: Builder, x: Var, axes: Sequence[int]) -> tuple[Var, Var]:
    """The mean and the variance, in float32 or wider."""
    wide = b.widened(x)
    mean = b.mean(wide, axis=axes)
    return mean, b.mean(b.square(wide - b.expand_dims(mean, axes)), axis=axes)


def _saved_dtype(input: Var, *parameters: Var | None) -> DType:
    """That of the statistics. A narrow input may have float32 parameters, which then decide."""
    return next((x for x in parameters if x is not None), input).dtype


def _across_batch(x: Var) -> list[int]:
    shapes.normalize_axis(1, x.ndim)
    return [0, *range(2, x.ndim)]


@torch_op("batch_norm")
def batch_norm(
    b: Builder,
    input: Var,
    weight: Var | None,
    bias: Var | None,
    running_mean: Var | None,
    running_var: Var | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Var:
    if input.size == 0:  # torch then asks nothing of the shapes
        return input
    mean, variance = running_mean, running_var
    if training:
        _decline_update(running_mean, running_var)
        mean, variance = _moments(b, input, _across_batch(input))
    if mean is None or variance is None:
        raise ShapeError("outside training it needs running statistics")
    return b.batch_norm(input, mean, variance, weight, bias, epsilon=eps)


def _decline_update(*statistics: Var | None) -> None:
    if any(x is not None for x in statistics):
        raise Declined("it updates running statistics in place; decompose it, or call `eval()`")


@torch_op("native_batch_norm", "_native_batch_norm_legit", "_native_batch_norm_legit.no_stats")
def native_batch_norm(
    b: Builder,
    input: Var,
    weight: Var | None,
    bias: Var | None,
    training: bool,
    momentum: float,
    eps: float,
    running_mean: Var | None = None,
    running_var: Var | None = None,
) -> Expanded:
    if training:
        _decline_update(running_mean, running_var)
    arguments = input, weight, bias, running_mean, running_var, training, momentum, eps
    return functional_batch_norm(b, *arguments)[:3]


@torch_op("_native_batch_norm_legit_no_training")
def inference_batch_norm(
    b: Builder,
    input: Var,
    weight: Var | None,
    bias: Var | None,
    running_mean: Var,
    running_var: Var,
    momentum: float,
    eps: float,
) -> Expanded:
    return native_batch_norm(
        b, input, weight, bias, False, momentum, eps, running_mean, running_var
    )


@torch_op("_native_batch_norm_legit_functional")
def functional_batch_norm(
    b: Builder,
    input: Var,
    weight: Var | None,
    bias: Var | None,
    running_mean: Var | None,
    running_var: Var | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Sequence[Var | None]:
    dtype = _saved_dtype(input, weight, bias, running_mean)
    if not training:
        result = batch_norm(b, input, weight, bias, running_mean, running_var, False, momentum, eps)
        nothing = b.zeros((0,), dtype=dtype)
        return result, nothing, nothing, running_mean, running_var

    def moved(old: Var | None, new: Var) -> Var | None:
        return None if old is None else (momentum * new + (1 - momentum) * old).astype(old.dtype)

    axes = _across_batch(input)
    mean, variance = _moments(b, input, axes)
    count = b.asarray(product(input.shape[axis] for axis in axes), mean.dtype)
    return (
        b.batch_norm(input, mean, variance, weight, bias, epsilon=eps),
        mean.astype(dtype),
        b.rsqrt(variance + eps).astype(dtype),
        moved(running_mean, mean),
        moved(running_var, variance * count / (count - 1)),
    )


@torch_op("instance_norm")
def instance_norm(
    b: Builder,
    input: Var,
    weight: Var | None,
    bias: Var | None,
    running_mean: Var | None,
    running_var: Var | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
) -> Var:
    if not use_input_stats:
        return batch_norm(b, input, weight, bias, running_mean, running_var, False, momentum, eps)
    _decline_update(running_mean, running_var)
    return b.group_norm(input, weight, bias, groups=None, epsilon=eps)


def _last_axes(b: Builder, input: Var, dims: Sequence[Dim], *parameters: Var | None) -> range:
    """The axes that have the normalised shape, as each parameter must."""
    if not dims:
        raise ShapeError("the normalised shape needs an axis")
    for found in (input.shape[-len(dims) :], *[x.shape for x in parameters if x is not None]):
        shapes.same(b.reasoner, found, dims, "an operand and the normalised shape")
    return range(input.ndim - len(dims), input.ndim)


@torch_op("layer_norm")
def layer_norm(
    b: Builder,
    input: Var,
    normalized_shape: Sequence[Dim],
    weight: Var | None = None,
    bias: Var | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Var:
    axes = _last_axes(b, input, normalized_shape, weight, bias)
    return b.layer_norm(input, weight, bias, axis=-len(axes), epsilon=eps)


@torch_op("native_layer_norm")
def native_layer_norm(
    b: Builder,
    input: Var,
    normalized_shape: Sequence[Dim],
    weight: Var | None,
    bias: Var | None,
    eps: float,
) -> Expanded:
    axes, dtype = _last_axes(b, input, normalized_shape), _saved_dtype(input, weight, bias)
    mean, variance = _moments(b, input, axes)
    if not b.proves(product(normalized_shape) >= 1):
        mean = b.where(equal(product(normalized_shape), 0), 0, mean)
    saved = [b.expand_dims(x, axes).astype(dtype) for x in (mean, b.rsqrt(variance + eps))]
    return [layer_norm(b, input, normalized_shape, weight, bias, eps), *saved]


@torch_op("rms_norm")
def rms_norm(
    b: Builder,
    input: Var,
    normalized_shape: Sequence[Dim],
    weight: Var | None = None,
    eps: float | None = None,
) -> Var:
    axes = _last_axes(b, input, normalized_shape, weight)
    epsilon = b.finfo(b.widened(input).dtype).eps if eps is None else eps
    return b.rms_norm(input, weight, axis=-len(axes), epsilon=epsilon)


@torch_op("group_norm")
def group_norm(
    b: Builder,
    input: Var,
    num_groups: int,
    weight: Var | None = None,
    bias: Var | None = None,
    eps: float = 1e-5,
) -> Var:
    return b.group_norm(input, weight, bias, groups=num_groups, epsilon=eps)


@torch_op("native_group_norm")
def native_group_norm(
    b: Builder,
    input: Var,
    weight: Var | None,
    bias: Var | None,
    N: Dim,  # noqa: N803
    C: Dim,  # noqa: N803
    HxW: Dim,  # noqa: N803
    group: int,
    eps: float,
) -> Expanded:
    result = group_norm(b, input, group, weight, bias, eps)
    mean, variance = _moments(b, _grouped(b, input, group), (2, 3))
    dtype = _saved_dtype(input, weight, bias)
    return result, mean.astype(dtype), b.rsqrt(variance + eps).astype(dtype)


def _grouped(b: Builder, x: Var, groups: int) -> Var:
    """As `(batch, groups, channels of a group, positions)`."""
    batch, channels, *sizes = x.shape
    width = shapes.divide_evenly(b.reasoner, channels, groups, "the channel count")
    return b.reshape(x, (batch, groups, width, product(sizes)))


def _gradients(
    b: Builder,
    operands: tuple[Var, Var, Var, Var],
    weight: Var | None,
    normalized: Sequence[int],
    shared: Sequence[int],
) -> tuple[Var, Var, Var]:
    """Those of the input, the weight and the bias. The last two are summed over `shared`."""
    gradient, x, mean, rstd = map(b.widened, operands)
    normal = (x - mean) * rstd
    scaled = gradient if weight is None else gradient * weight
    shift, slope = (b.mean(y, axis=normalized, keepdims=True) for y in (scaled, scaled * normal))
    of_input = ((scaled - shift - normal * slope) * rstd).astype(operands[1].dtype)
    dtype = _saved_dtype(operands[1], weight)
    of_weight, of_bias = (b.sum(y, axis=shared) for y in (gradient * normal, gradient))
    return of_input, of_weight.astype(dtype), of_bias.astype(dtype)


@torch_op("native_layer_norm_backward")
def native_layer_norm_backward(
    b: Builder,
    grad_out: Var,
    input: Var,
    normalized_shape: Sequence[Dim],
    mean: Var,
    rstd: Var,
    weight: Var | None,
    bias: Var | None,
    output_mask: Sequence[bool],
) -> Expanded:
    axes = _last_axes(b, input, normalized_shape, weight, bias)
    kept = shapes.reduce(input.shape, axes, keep_dims=True)
    operands = grad_out, input, b.reshape(mean, kept), b.reshape(rstd, kept)
    return _gradients(b, operands, weight, axes, range(axes.start))


@torch_op("native_group_norm_backward")
def native_group_norm_backward(
    b: Builder,
    grad_out: Var,
    input: Var,
    mean: Var,
    rstd: Var,
    weight: Var | None,
    N: Dim,  # noqa: N803
    C: Dim,  # noqa: N803
    HxW: Dim,  # noqa: N803
    group: int,
    output_mask: Sequence[bool],
) -> Expanded:
    x = _grouped(b, input, group)
    mean, rstd = (b.reshape(saved, (x.shape[0], group, 1, 1)) for saved in (mean, rstd))
    scale = None if weight is None else b.reshape(weight, (group, x.shape[2], 1))
    operands = b.reshape(grad_out, x.shape), x, mean, rstd
    of_input, *others = _gradients(b, operands, scale, (2, 3), (0, 3))
    return [b.reshape(of_input, input.shape), *[b.reshape(y, input.shape[1:2]) for y in others]]


def _norms_except(b: Builder, v: Var, dim: int) -> Var:
    """The norm of each slice along `dim`. Here -1 stands for the whole tensor."""
    kept = None if dim == -1 else shapes.normalize_axis(dim, v.ndim)
    axes = [axis for axis in range(v.ndim) if axis != kept]
    return vector_norm(b, v, 2, axes, kept is not None) if axes else abs(v)


@torch_op("_weight_norm")
def weight_norm(b: Builder, v: Var, g: Var, dim: int = 0) -> Var:
    return v * (g / _norms_except(b, v, dim))


@torch_op("_weight_norm_interface")
def weight_norm_interface(b: Builder, v: Var, g: Var, dim: int = 0) -> Expanded:
    norms = _norms_except(b, b.widened(v), dim)
    return (v * (g / norms)).astype(v.dtype), b.reshape(norms, g.shape)
