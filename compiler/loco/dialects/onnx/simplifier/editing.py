"""What the simplifier's patterns share."""

from typing import Any, TypeVar

import numpy as np

from loco import Op, Tensor, Value
from loco.dialects.onnx.ops.base import Initializer
from loco.dialects.onnx.ops.reshaping import View
from loco.ir import copy_node
from loco.rewrite import Rewriter

O = TypeVar("O", bound=Op)  # noqa: E741

_MAX_VIEWS_SKIPPED = 4  # keeps a long chain from being searched once per link


def edited(node: O, rewriter: Rewriter, **fields: Any) -> O:
    """Add a copy of a node in which some fields differ."""
    copy = copy_node(node, lambda value: value)
    for name, value in fields.items():
        setattr(copy, name, value)
    return rewriter.add(copy)


def integers(values: list[int], rewriter: Rewriter) -> Value:
    """Add a constant vector of int64."""
    return rewriter.add(Initializer(Tensor(np.array(values, np.int64))))


def if_it_fits(old: Value, new: Value, rewriter: Rewriter) -> Value | None:
    """The new value, unless inference cannot confirm that it has the old one's type."""
    return new if rewriter.can_replace(old, new) else None


def view_sources(node: View) -> list[Value]:
    """Earlier values that hold the same elements in the same order, the earliest first."""
    sources = [node.x]
    while isinstance(sources[0], View) and len(sources) <= _MAX_VIEWS_SKIPPED:
        sources.insert(0, sources[0].x)
    return sources
