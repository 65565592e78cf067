"""What an op's `expand` method builds, on the side."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from loco.ir import Graph, Pull, Value
from loco.types import TensorType, Type

if TYPE_CHECKING:
    from loco.dialects.canonical.builder import Builder


class Expansion(NamedTuple):
    """The nodes that one node stands for, given the types of its operands.

    Attributes:
        operands: An input of `graph` for each operand.
        sizes: Its further inputs. Each is a small tensor of formulas, which its type holds.
        results: A value for each result, or None for one that the expansion does not give.
        types: The type of each value of `graph`.
    """

    graph: Graph
    operands: Sequence[Pull]
    sizes: dict[Pull, TensorType]
    results: Sequence[Value | None]
    types: dict[Value, Type]


@functools.cache
def builder_class() -> type[Builder]:
    """The builder. It is the canonical dialect's, which loads when an op first expands."""
    builder: type[Builder] = importlib.import_module("loco.dialects.canonical.builder").Builder
    return builder
