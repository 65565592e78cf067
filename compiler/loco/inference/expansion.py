"""What an op's `expand` method builds."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from loco.ir import Graph, Value
from loco.types import Type

if TYPE_CHECKING:
    from loco.dialects.canonical.builder import Builder


class Expansion(NamedTuple):
    """The nodes that one node stands for, given the types of its operands.

    Attributes:
        graph: Holds them. They read the node's operands, or stand-ins for those.
        results: A value for each result, or None for one that the expansion does not give.
        types: The type of each result.
    """

    graph: Graph
    results: Sequence[Value | None]
    types: Sequence[Type]


@functools.cache
def builder_class() -> type[Builder]:
    """The builder. It is the canonical dialect's, which loads when an op first expands."""
    builder: type[Builder] = importlib.import_module("loco.dialects.canonical.builder").Builder
    return builder
