"""Lowering, folding, and clean-ups."""

from loco.passes.canonicalize import (
    Canonicalize,
    RemoveDeadBranches,
    RemoveForwards,
    SimplifyReshapes,
)
from loco.passes.codecs import CancelCodecs, SinkDecodes
from loco.passes.dead_nodes import RemoveDeadNodes
from loco.passes.duplicates import MergeDuplicates
from loco.passes.folding import FoldConstants
from loco.passes.lowering import Lower, lower
from loco.passes.regions import branch_taken, inline
from loco.passes.sizes import MergeSizes
from loco.passes.transfers import MergeTransfers
from loco.rewrite import Pass

__all__ = [
    "CancelCodecs",
    "Canonicalize",
    "FoldConstants",
    "Lower",
    "MergeDuplicates",
    "MergeSizes",
    "MergeTransfers",
    "RemoveDeadBranches",
    "RemoveDeadNodes",
    "RemoveForwards",
    "SimplifyReshapes",
    "SinkDecodes",
    "branch_taken",
    "inline",
    "lower",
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
