"""Writes attention, rotary embedding and recurrent layers as ONNX's own ops."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from loco import Value, float16, float32, int32, type_of
from loco.dialects.canonical.attention import Attention, RotaryEmbedding
from loco.dialects.canonical.recurrent import GRU, LSTM, RNN, Recurrent, spelt_out
from loco.dialects.onnx.exporter.emitter import Emitter, Input
from loco.dialects.onnx.exporter.registry import exports
from loco.dialects.onnx.ops.recurrent import ACTIVATIONS
from loco.types import TensorType

_ACTIVATIONS = {name: (word, len(defaults)) for word, (name, defaults) in ACTIVATIONS.items()}


def _tensor(value: Value) -> TensorType:
    type_ = type_of(value)
    return type_ if isinstance(type_, TensorType) else TensorType(None, None)


def _has_kernel(*values: Value) -> bool:
    """Whether the values share a dtype in which onnxruntime runs these ops."""
    return {_tensor(value).dtype for value in values} in ({float32}, {float16})


def _is_plain_attention(node: Attention) -> bool:
    """ONNX takes a scale of 0 for the default, and the root of any other."""
    has_root = node.scale is None or node.scale > 0
    return node.offset is None and has_root and _has_kernel(node.query, node.key, node.value)


@exports(Attention, since=23, when=_is_plain_attention)
def _attention(node: Attention, out: Emitter) -> str:
    mask: Input = node.mask
    if node.mask is not None:
        if out.dtype(node.mask).is_float:
            mask = out.cast(node.mask, out.dtype(node.query))
        # ONNX pads a short axis of keys, and onnxruntime does not broadcast along the queries.
        if out.dims(node.mask)[-2:] != (out.dims(node.query)[2], out.dims(node.key)[2]):
            counts = [out.add("Shape", x, start=2, end=3) for x in (node.query, node.key)]
            mask = out.add("Expand", mask, out.add("Concat", *counts, axis=0))
    return out.add(
        "Attention",
        *(node.query, node.key, node.value, mask),
        is_causal=int(node.causal) or None,
        scale=node.scale,
        softcap=abs(node.softcap) or None,
    )


def _turns_heads_alike(node: RotaryEmbedding) -> bool:
    dims, angles = _tensor(node.input).dims, _tensor(node.cos).dims
    is_counted = isinstance(angles[-1], int) and angles[-1] > 0
    is_even = isinstance(dims[-1], int) and dims[-1] % 2 == 0
    is_shared = len(dims) == 4 and angles[-3:-2] in ((), (1,))
    return is_counted and is_even and is_shared and _has_kernel(node.input)


@exports(RotaryEmbedding, since=23, when=_turns_heads_alike)
def _rotary_embedding(node: RotaryEmbedding, out: Emitter) -> str:
    batch, _, steps, _ = out.dims(node.input)
    angles = out.dims(node.cos)
    tables: Sequence[Input] = node.cos, node.sin
    if angles[:-1] != (batch, 1, steps):
        sizes = [out.add("Shape", node.input, start=axis, end=axis + 1) for axis in (0, 2)]
        one = out.integers([1])
        shape = out.add("Concat", sizes[0], one, sizes[1], one, axis=0)
        tables = [out.add("Expand", table, shape) for table in tables]
    return out.add(
        "RotaryEmbedding",
        node.input,
        *[out.add("Squeeze", table, out.integers([1])) for table in tables],
        interleaved=int(node.interleaved) or None,
        rotary_embedding_dim=2 * angles[-1],
    )


def _is_plain_layer(node: Recurrent) -> bool:
    if isinstance(node, LSTM) and (node.projection or node.norm_scales or node.cell_clip):
        return False
    is_named = all(spelt_out(function)[0] in _ACTIVATIONS for function in node.activations)
    has_size = isinstance(_tensor(node.recurrent_weights).dims[1], int)
    return is_named and has_size and _has_kernel(node.input)


@exports(RNN, GRU, LSTM, when=_is_plain_layer)
def _recurrent(node: Recurrent, out: Emitter) -> list[str]:
    def directed(source: Input) -> str | None:
        return None if source is None else out.add("Unsqueeze", source, out.integers([0]))

    inputs: list[Input] = [
        node.input,
        *map(directed, (node.weights, node.recurrent_weights, _biases(node, out))),
        node.lengths and out.cast(node.lengths, int32),
        directed(node.initial_hidden),
    ]
    attributes = _activations(node)
    if isinstance(node, LSTM):
        inputs += [directed(node.initial_cell), directed(node.peepholes)]
        attributes["input_forget"] = int(node.coupled) or None
    elif isinstance(node, GRU):
        attributes["linear_before_reset"] = int(node.reset_after) or None
    results = out.add_all(
        type(node).__name__,
        len(node.results),
        *inputs,
        hidden_size=out.dims(node.recurrent_weights)[1],
        direction="reverse" if node.reverse else None,
        clip=node.clip or None,
        **attributes,
    )
    return [out.add("Squeeze", result, out.integers([-3])) for result in results]


def _biases(node: Recurrent, out: Emitter) -> str | None:
    """The input's bias and the recurrent one, end to end."""
    given = node.bias, node.recurrent_bias if isinstance(node, GRU) else None
    if not any(given):
        return None
    width = out.dims(node.recurrent_weights)[1]
    assert isinstance(width, int)
    zeros = np.zeros(node.gates * width, out.dtype(node.input).numpy)
    return out.add("Concat", *[bias or zeros for bias in given], axis=0)


def _activations(node: Recurrent) -> dict[str, Any]:
    words, alphas, betas = [], [], []
    for name, alpha, beta in map(spelt_out, node.activations):
        word, count = _ACTIVATIONS[name]
        words.append(word)
        alphas += [float(alpha)] * (count > 0)
        betas += [float(beta)] * (count > 1)
    return {
        "activations": words,
        "activation_alpha": alphas or None,
        "activation_beta": betas or None,
    }
