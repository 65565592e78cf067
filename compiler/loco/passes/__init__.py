"""Lowering, clean-ups, fusions, partitions and conversions of types."""

from loco.passes.canonicalize import (
    Canonicalize,
    RemoveDeadBranches,
    RemoveForwards,
    SimplifyReshapes,
)
from loco.passes.codecs import CancelCodecs, SinkDecodes
from loco.passes.conversion import ConvertTypes, ToFloat16, ToLayout
from loco.passes.dead_nodes import RemoveDeadNodes
from loco.passes.duplicates import MergeDuplicates
from loco.passes.folding import FoldConstants
from loco.passes.fusions import FoldIntoWeights, RaiseComposites, SimplifyArithmetic
from loco.passes.lowering import Lower, lower
from loco.passes.matching import PatternBuilder, matches
from loco.passes.partitions import InlineCalls, extract, outline, partition
from loco.passes.regions import branch_taken, inline
from loco.passes.registry import register
from loco.passes.sizes import MergeSizes
from loco.passes.targets import Obstacle, Target, legality
from loco.passes.transfers import MergeTransfers
from loco.rewrite import Pass, Phase

__all__ = [
    "CancelCodecs",
    "Canonicalize",
    "ConvertTypes",
    "FoldConstants",
    "FoldIntoWeights",
    "InlineCalls",
    "Lower",
    "MergeDuplicates",
    "MergeSizes",
    "MergeTransfers",
    "Obstacle",
    "PatternBuilder",
    "RaiseComposites",
    "RemoveDeadBranches",
    "RemoveDeadNodes",
    "RemoveForwards",
    "SimplifyArithmetic",
    "SimplifyReshapes",
    "SinkDecodes",
    "Target",
    "ToFloat16",
    "ToLayout",
    "branch_taken",
    "extract",
    "inline",
    "legality",
    "lower",
    "matches",
    "outline",
    "partition",
    "register",
    "standard_passes",
]


def standard_passes() -> list[Pass]:
    """Every clean-up, in a good order for a `Phase`."""
    return [
        RemoveDeadNodes(),
        RemoveForwards(),
        Canonicalize(),
        MergeTransfers(),
        FoldConstants(),
        SinkDecodes(),
        CancelCodecs(),
        MergeSizes(),
        MergeDuplicates(),
    ]


for _name in __all__:
    _class = globals()[_name]
    if (
        isinstance(_class, type)
        and issubclass(_class, Pass)
        and _class not in (ConvertTypes, ToLayout)
    ):
        register(_class)
register(lambda: Phase(standard_passes()), "standard")
