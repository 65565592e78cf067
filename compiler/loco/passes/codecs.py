"""Rewrites of the codecs between tensors and domains."""

from loco.dialects.canonical import (
    FeatureBiasAdd,
    FeatureDecode,
    ReLU,
    ReLU6,
    Tanh,
    TensorBiasAdd,
    TensorTranspose,
)
from loco.dialects.canonical.codecs import Decode, Encode
from loco.rewrite import PatternPass, Replacement, Rewriter


class CancelCodecs(PatternPass):
    """Removes an encode and a decode that undo each other, or leaves the transpose that remains."""

    def __init__(self) -> None:
        super().__init__("CancelCodecs", [_cancel_encode, _cancel_decode])


class SinkDecodes(PatternPass):
    """Moves `FeatureDecode` below activations and biases, to where it can meet an encode."""

    def __init__(self) -> None:
        super().__init__("SinkDecodes", [_sink_below_activation, _sink_below_bias])


def _cancel_encode(node: Encode, rewriter: Rewriter) -> Replacement:
    decode = node.input
    if isinstance(decode, Decode) and (decode.domain, decode.order) == (node.domain, node.order):
        return decode.input
    return None


def _cancel_decode(node: Decode, rewriter: Rewriter) -> Replacement:
    encode = node.input
    if not isinstance(encode, Encode):
        return None
    if encode.order == node.order:
        return rewriter.if_it_fits(node, encode.input)  # a codec drops a stated layout
    perm = tuple(encode.perm[axis] for axis in node.perm)
    return rewriter.add(TensorTranspose(encode.input, perm))


def _sink_below_activation(node: ReLU | ReLU6 | Tanh, rewriter: Rewriter) -> Replacement:
    decode = node.input
    if not isinstance(decode, FeatureDecode):
        return None
    return rewriter.add(FeatureDecode(rewriter.add(type(node)(decode.input)), decode.order))


def _sink_below_bias(node: TensorBiasAdd, rewriter: Rewriter) -> Replacement:
    decode = node.value
    if not isinstance(decode, FeatureDecode) or decode.order[node.axis] != "C":
        return None
    biased = rewriter.add(FeatureBiasAdd(decode.input, node.bias))
    return rewriter.add(FeatureDecode(biased, decode.order))
