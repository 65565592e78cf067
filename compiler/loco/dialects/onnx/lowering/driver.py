"""The pass that applies every lowering."""

import functools

from loco import Node, Value
from loco.dialects.onnx.lowering import arithmetic, layers, movement
from loco.rewrite import Pattern, PatternPass, Replacement, Rewriter


class LowerToCanonical(PatternPass):
    """Replaces ONNX ops by canonical ones, in regions too. Any other op stays as it is.

    So does a node that canonical ops cannot express exactly, as for its dtype or a second output.
    """

    def __init__(self) -> None:
        patterns = [*arithmetic.PATTERNS, *layers.PATTERNS, *movement.PATTERNS]
        super().__init__(type(self).__name__, map(_where_exact, patterns))


def _where_exact(lower: Pattern) -> Pattern:
    """Make a pattern for a node's first result step back where the canonical rules disagree."""

    @functools.wraps(lower)
    def pattern(node: Node, rewriter: Rewriter) -> Replacement:
        if not node.results or any(map(rewriter.graph.users, node.results[1:])):
            return None
        new = lower(node, rewriter)
        if not isinstance(new, Value) or not rewriter.can_replace(node.results[0], new):
            return None
        return [new, *[None] * (len(node.results) - 1)]

    return pattern
