"""Writes activations and norms as the ONNX ops that mean the same."""

from typing import Any

import numpy as np

from loco import Declined, Node, TensorType, Value, float16, float32, type_of
from loco.dialects.canonical import activations, norms
from loco.dialects.onnx.exporter.emitter import Emitter, Input
from loco.dialects.onnx.exporter.registry import exports

_SAME_FIELDS: dict[type[Node], tuple[str, ...]] = {
    activations.Elu: ("alpha",),
    activations.HardSigmoid: ("alpha", "beta"),
    activations.HardSwish: (),
    activations.LeakyRelu: ("alpha",),
    activations.Mish: (),
    activations.Selu: ("alpha", "gamma"),
    activations.Softplus: (),
}


def _tensor(value: Value) -> TensorType:
    type_ = type_of(value)
    if not isinstance(type_, TensorType):
        raise Declined(f"the type of {value.label} is unknown")
    return type_


def _has_kernel(node: Node) -> bool:
    """Whether the operands share a dtype for which onnxruntime has every one of these ops."""
    return {_tensor(value).dtype for value in node.operands} in ({float32}, {float16})


def _is_filled(node: norms.Norm) -> bool:
    """Like `_has_kernel`, for ops that onnxruntime refuses if a normalised axis is empty."""
    axis = getattr(node, "axis", 1)
    return _has_kernel(node) and all(
        isinstance(n, int) and n for n in _tensor(node.input).dims[axis:]
    )


@exports(*_SAME_FIELDS, when=_has_kernel)
def _same_fields(node: activations.Activation, out: Emitter) -> str:
    fields = {name: float(getattr(node, name)) for name in _SAME_FIELDS[type(node)]}
    return out.add(type(node).__name__, node.input, **fields)


@exports(activations.Gelu, since=20, when=_has_kernel)
def _gelu(node: activations.Gelu, out: Emitter) -> str:
    return out.add("Gelu", node.input, approximate="tanh" if node.approximate else None)


@exports(activations.Silu, since=24, when=_has_kernel)
def _silu(node: activations.Silu, out: Emitter) -> str:
    return out.add("Swish", node.input, alpha=float(node.alpha))


@exports(activations.HardTanh, when=_has_kernel)
def _hard_tanh(node: activations.HardTanh, out: Emitter) -> str:
    return out.add(
        "Clip", node.input, *[out.scalar(x, out.dtype(node)) for x in (node.min, node.max)]
    )


@exports(activations.LogSoftmax, when=_has_kernel)
def _log_softmax(node: activations.LogSoftmax, out: Emitter) -> str:
    return out.add("LogSoftmax", node.input, axis=node.axis)


def _or_filled(weights: Value | None, number: int, node: Node, shape: Any, out: Emitter) -> Input:
    """Weights that ONNX requires, or else a constant that changes nothing."""
    return np.full(shape, number, out.dtype(node.operands[0]).numpy) if weights is None else weights


@exports(norms.LayerNorm, when=_is_filled)
def _layer_norm(node: norms.LayerNorm, out: Emitter) -> str:
    scale = _or_filled(node.scale, 1, node, out.dims(node)[node.axis :], out)
    options = {"axis": node.axis, "epsilon": float(node.epsilon)}
    return out.add("LayerNormalization", node.input, scale, node.bias, **options)


@exports(norms.RMSNorm, since=23, when=_is_filled)
def _rms_norm(node: norms.RMSNorm, out: Emitter) -> str:
    scale = _or_filled(node.scale, 1, node, out.dims(node)[node.axis :], out)
    options = {"axis": node.axis, "epsilon": float(node.epsilon)}
    return out.add("RMSNormalization", node.input, scale, **options)


def _has_channels(node: norms.GroupNorm | norms.BatchNorm) -> bool:
    """Whether the channels are on axis 1, and there are weights for them or can be."""
    dims = _tensor(node.input).dims
    has_weights = node.scale is not None and node.bias is not None
    is_second = len(dims) > 1 and getattr(node, "axis", 1) % len(dims) == 1
    return is_second and _has_kernel(node) and (has_weights or isinstance(dims[1], int))


def _channel_weights(node: norms.GroupNorm | norms.BatchNorm, out: Emitter) -> tuple[Input, Input]:
    count = out.dims(node)[1]
    return _or_filled(node.scale, 1, node, count, out), _or_filled(node.bias, 0, node, count, out)


@exports(norms.BatchNorm, when=_has_channels)
def _batch_norm(node: norms.BatchNorm, out: Emitter) -> str:
    operands = node.input, *_channel_weights(node, out), node.mean, node.variance
    return out.add("BatchNormalization", *operands, epsilon=float(node.epsilon))


def _is_instance_norm(node: norms.GroupNorm) -> bool:
    return node.groups is None and _has_channels(node) and _tensor(node.input).rank > 2


@exports(norms.GroupNorm, when=_is_instance_norm)
def _instance_norm(node: norms.GroupNorm, out: Emitter) -> str:
    operands = node.input, *_channel_weights(node, out)
    return out.add("InstanceNormalization", *operands, epsilon=float(node.epsilon))


def _is_group_norm(node: norms.GroupNorm) -> bool:
    """onnxruntime's fails on an empty tensor."""
    return bool(node.groups) and _has_channels(node) and 0 not in _tensor(node.input).dims


@exports(norms.GroupNorm, since=21, when=_is_group_norm)
def _group_norm(node: norms.GroupNorm, out: Emitter) -> str:
    operands = node.input, *_channel_weights(node, out)
    options = {"num_groups": node.groups, "epsilon": float(node.epsilon)}
    return out.add("GroupNormalization", *operands, **options)


def _is_plain_response(node: norms.LocalResponseNorm) -> bool:
    """onnxruntime takes only images, odd windows and positive factors."""
    is_image = _tensor(node.input).rank == 4 and node.axis in (1, -3)
    return is_image and _has_kernel(node) and node.size % 2 == 1 and min(node.alpha, node.beta) > 0


@exports(norms.LocalResponseNorm, when=_is_plain_response)
def _local_response_norm(node: norms.LocalResponseNorm, out: Emitter) -> str:
    factors = {name: float(getattr(node, name)) for name in ("alpha", "beta", "bias")}
    return out.add("LRN", node.input, size=node.size, **factors)
