"""The passes that apply the shipped subgraph patterns."""

from collections.abc import Iterable

from loco.dialects.canonical import Attention
from loco.ir import Node
from loco.passes import absorbing, algebra, attention, composites
from loco.passes.canonicalize import SHORTENING
from loco.rewrite import PatternPass


class RaiseComposites(PatternPass):
    """Finds decomposed activations, norms and attention, and puts their composites in.

    Args:
        ops: The composites that may be made; by default all.
    """

    def __init__(self, ops: Iterable[type[Node]] | None = None) -> None:
        known = {**composites.PATTERNS, Attention: [*attention.PATTERNS, *SHORTENING]}
        wanted = known if ops is None else [op for op in ops if op in known]
        super().__init__("RaiseComposites", [pattern for op in wanted for pattern in known[op]])


class FoldIntoWeights(PatternPass):
    """Folds batch norms, scales, biases and pads into convolutions, products and norms."""

    def __init__(self) -> None:
        super().__init__("FoldIntoWeights", absorbing.PATTERNS)


class SimplifyArithmetic(PatternPass):
    """Merges constant factors and offsets, and moves factors to where `FoldIntoWeights` works."""

    def __init__(self) -> None:
        super().__init__("SimplifyArithmetic", algebra.PATTERNS)
