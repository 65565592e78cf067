"""What the simplifier's patterns share."""

import numpy as np

from loco import Tensor, Value
from loco.dialects.onnx.ops.base import Initializer
from loco.dialects.onnx.ops.reshaping import View
from loco.rewrite import Rewriter

_MAX_VIEWS_SKIPPED = 4  # keeps a long chain from being searched once per link


def integers(values: list[int], rewriter: Rewriter) -> Value:
    """Add a constant vector of int64."""
    return rewriter.add(Initializer(Tensor(np.array(values, np.int64))))


def view_sources(node: View) -> list[Value]:
    """Earlier values that hold the same elements in the same order, the earliest first."""
    sources = [node.x]
    while isinstance(sources[0], View) and len(sources) <= _MAX_VIEWS_SKIPPED:
        sources.insert(0, sources[0].x)
    return sources
