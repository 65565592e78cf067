"""The passes of the simplifier, and the options that choose among them."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from loco import FormatError, Node
from loco.dialects import canonical as c
from loco.dialects.onnx.node_builders import OLDEST_OPSET, canonical_domain
from loco.dialects.onnx.ops.quantization import (
    DequantizeLinear,
    DynamicQuantizeLinear,
    QuantizeLinear,
)
from loco.dialects.onnx.simplifier import (
    broadcasts,
    hoisting,
    products,
    sizes,
    slices,
    states,
    views,
)
from loco.dialects.onnx.simplifier.captures import RemoveUnusedCaptures
from loco.dialects.onnx.simplifier.folding import FoldOnnxConstants, fold_requantised
from loco.dialects.onnx.simplifier.scalars import LiftScalars
from loco.dialects.onnx.simplifier.spelling import in_onnx
from loco.dialects.onnx.source import Source
from loco.passes import (
    Canonicalize,
    FoldIntoWeights,
    MergeDuplicates,
    MergeSizes,
    RaiseComposites,
    RemoveDeadNodes,
    SimplifyArithmetic,
)
from loco.rewrite import Pass, Pattern, PatternPass, Replacement, Rewriter

_FIRST_OPSETS = {
    c.HardSwish: 14,
    c.LayerNorm: 17,
    c.Mish: 18,
    c.Gelu: 20,
    c.RMSNorm: 23,
    c.Silu: 24,
}


class Options(NamedTuple):
    """See `simplify`."""

    skip: frozenset[str] = frozenset()
    max_growth: int | None = None
    stack_traces: bool = True


def chosen_passes(rewriter: Rewriter, options: Options) -> list[Pass]:
    """The passes for a graph from `read_model`. Raises `FormatError` for an unknown name."""
    graph = rewriter.root
    imports = graph.annotations[Source].model.opset_import
    opset = max((x.version for x in imports if not canonical_domain(x.domain)), default=0)

    def shared(step: PatternPass) -> Pass:
        return PatternPass(
            step.name, in_onnx(step.patterns if opset >= OLDEST_OPSET else (), opset)
        )

    def own(*patterns: Callable[..., Replacement]) -> list[Pattern]:
        return [functools.partial(p, opset=opset) for p in patterns if opset >= OLDEST_OPSET]

    merge = MergeDuplicates(spare=lambda node: _is_quantiser(node) or node in rewriter.frozen)
    passes = [
        RemoveDeadNodes(),
        merge,
        Canonicalize(),
        PatternPass("FixTargets", views.TARGETS),
        FoldOnnxConstants(graph, options.max_growth),
        PatternPass("FoldRequantised", [fold_requantised]),
        MergeSizes(),
        merge,  # what follows asks whether a value has other users
        RemoveUnusedCaptures(),
        PatternPass(
            "ShortenChains",
            [
                *own(views.view_of_view, views.transpose_between_views, sizes.respell_sizes),
                *views.CHAINS,
                *(broadcasts.PATTERNS if opset >= OLDEST_OPSET else ()),
                slices.split_of_concat,
                slices.slice_of_slice,
            ],
        ),
        PatternPass(
            "HoistAxes", own(hoisting.above_split, hoisting.above_gather, hoisting.above_expand)
        ),
        LiftScalars(),
        PatternPass("DropZeroStates", [states.zero_state]),
        slices.MergeSlices(opset),
        shared(RaiseComposites(op for op, first in _FIRST_OPSETS.items() if first <= opset)),
        shared(SimplifyArithmetic()),
        shared(FoldIntoWeights()),
        PatternPass("MakeGemms", own(products.gemm, products.gemm_between_views)),
    ]
    names = [*dict.fromkeys(step.name for step in passes), "SimplifyFunctions"]
    for name in sorted(options.skip.difference(names)):
        raise FormatError(f"there is no pass {name!r} to skip; the passes are {', '.join(names)}")
    return [step for step in passes if step.name not in options.skip]


def _is_quantiser(node: Node) -> bool:
    """Back ends fuse an op with the quantisers around it, so each op needs its own."""
    return isinstance(node, QuantizeLinear | DequantizeLinear | DynamicQuantizeLinear)
