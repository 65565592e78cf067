"""Rewrites of the canonical dialect."""

from loco.dialects.canonical import (
    FeatureBiasAdd,
    FeatureDecode,
    Forward,
    If,
    ReLU,
    ReLU6,
    Tanh,
    TensorBiasAdd,
    TensorTranspose,
)
from loco.dialects.canonical.codecs import Decode, Encode
from loco.dialects.canonical.views import FixedReshape, Reshape, Reshaping
from loco.passes.dead_nodes import RemoveDeadNodes
from loco.passes.duplicates import MergeDuplicates
from loco.passes.folding import FoldConstants
from loco.passes.regions import branch_taken, inline
from loco.passes.sizes import MergeSizes
from loco.passes.transfers import MergeTransfers
from loco.rewrite import Pass, PatternPass, Replacement, Rewriter


class RemoveForwards(PatternPass):
    """Bypasses every `Forward`."""

    def __init__(self) -> None:
        super().__init__("RemoveForwards", [_bypass_forward])


class SimplifyReshapes(PatternPass):
    """Skips the first of two reshapes, and bypasses one that keeps the shape."""

    def __init__(self) -> None:
        super().__init__("SimplifyReshapes", [_bypass_idle_reshape, _skip_first_reshape])


class CancelCodecs(PatternPass):
    """Removes an encode and a decode that undo each other, or leaves the transpose that remains."""

    def __init__(self) -> None:
        super().__init__("CancelCodecs", [_cancel_encode, _cancel_decode])


class SinkDecodes(PatternPass):
    """Moves `FeatureDecode` below activations and biases, to where it can meet an encode."""

    def __init__(self) -> None:
        super().__init__("SinkDecodes", [_sink_below_activation, _sink_below_bias])


class RemoveDeadBranches(PatternPass):
    """Replaces an `If` whose condition is known by the branch that runs."""

    def __init__(self) -> None:
        super().__init__("RemoveDeadBranches", [_inline_branch])


def standard_passes() -> list[Pass]:
    """Every clean-up for a canonical graph, in a good order for a `Phase`."""
    return [
        RemoveDeadNodes(),
        RemoveForwards(),
        RemoveDeadBranches(),
        MergeTransfers(),
        FoldConstants(),
        SimplifyReshapes(),
        SinkDecodes(),
        CancelCodecs(),
        MergeSizes(),
        MergeDuplicates(),
    ]


def _bypass_forward(node: Forward, rewriter: Rewriter) -> Replacement:
    return node.input


def _bypass_idle_reshape(node: Reshaping, rewriter: Rewriter) -> Replacement:
    first = node.input
    sources = [first.input, first] if isinstance(first, Reshaping) else [first]
    for source in sources:
        if rewriter.same_dims(source, node):
            return rewriter.if_it_fits(node, source)  # a reshape drops a stated layout
    return None


def _skip_first_reshape(node: FixedReshape | Reshape, rewriter: Rewriter) -> Replacement:
    first = node.input
    if not isinstance(first, Reshaping):
        return None
    return rewriter.if_it_fits(node, rewriter.add_edited(node, input=first.input))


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


def _inline_branch(node: If, rewriter: Rewriter) -> Replacement:
    branch = branch_taken(node.condition, (node.then_branch, node.else_branch), rewriter)
    return inline(node, branch, node.arguments, rewriter)[0]
