"""Folding, clean-ups, and the canonical dialect's rewrites."""

from loco.passes.canonical import (
    CancelCodecs,
    RemoveDeadBranches,
    RemoveForwards,
    SimplifyReshapes,
    SinkDecodes,
    standard_passes,
)
from loco.passes.dead_nodes import RemoveDeadNodes
from loco.passes.duplicates import MergeDuplicates
from loco.passes.folding import FoldConstants
from loco.passes.regions import branch_taken, inline
from loco.passes.sizes import MergeSizes
from loco.passes.transfers import MergeTransfers

__all__ = [
    "CancelCodecs",
    "FoldConstants",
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
    "standard_passes",
]
