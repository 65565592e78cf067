"""A graph that is being built, and where in it each size can be read."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from loco.ir import Graph, Pull, Value
from loco.symbolic import Expr
from loco.types import TensorType, Type


class Carrier(NamedTuple):
    """A value that has some size as one of its dims, or as one of its elements."""

    value: Value
    is_element: bool
    position: int


class Scope:
    """The top graph, a region or an expansion.

    Attributes:
        parent: For a region, the scope around it.
        captured: For a region, its input for each value of the parent that it reads.
        first_own_symbol: For an expansion, where its own symbols start among those minted.
        outer: For an expansion, the values outside its graph that it may read.
        values: Those at hand, in order. Sizes are read from them.
        made: Constants and sizes that are made only once.
        shared: The values of `made`.
        templates: For a graph that is being lowered, the expansions that serve again.
    """

    def __init__(
        self, graph: Graph, parent: Scope | None = None, first_own_symbol: int | None = None
    ) -> None:
        self.graph, self.parent, self.first_own_symbol = graph, parent, first_own_symbol
        self.captured: dict[Value, Pull] = {}
        self.outer: tuple[Value, ...] = ()
        self.values: list[Value] = []
        self.made: dict[Hashable, Value] = {}
        self.shared: set[Value] = set()
        self.templates: dict[Hashable, Any] = {}
        self._carriers: dict[Expr, Carrier] = {}
        self._seen: set[Type | None] = set()
        self._read = 0

    def share(self, key: Hashable, value: Value) -> Value:
        """Enter a value in `made`, and return it."""
        self.made[key] = value
        self.shared.add(value)
        return value

    def carriers(self, types: Mapping[Value, Type]) -> dict[Expr, Carrier]:
        """The first value that has each formula."""
        for value in self.values[self._read :]:
            type_ = types.get(value)
            if type_ not in self._seen and isinstance(type_, TensorType) and type_.expressions:
                self._seen.add(type_)
                for is_element, numbers in ((False, type_.known_dims), (True, type_.items)):
                    for position, number in enumerate(numbers or ()):
                        if isinstance(number, Expr) and number not in self._carriers:
                            self._carriers[number] = Carrier(value, is_element, position)
        self._read = len(self.values)
        return self._carriers

    def abandon(self, start: int) -> None:
        """Remove the values from `start` on, with their nodes, as if they had never been added."""
        gone = set(self.values[start:])
        if gone:
            del self.values[start:]
            self.graph.remove(*{value.node for value in gone})
            self._carriers = {x: at for x, at in self._carriers.items() if at.value not in gone}
            self._seen, self._read, self.templates = set(), min(self._read, start), {}
