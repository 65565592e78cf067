"""A graph that is being built, and where in it each size can be read."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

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
        size_inputs: For an expansion, the formulas that whoever uses it has to supply.
        made: Constants and sizes that are made only once.
        templates: For a graph that is being lowered, the expansions that serve again.
    """

    def __init__(
        self, graph: Graph, parent: Scope | None = None, first_own_symbol: int | None = None
    ) -> None:
        self.graph, self.parent, self.first_own_symbol = graph, parent, first_own_symbol
        self.captured: dict[Value, Pull] = {}
        self.size_inputs: dict[Pull, TensorType] = {}
        self.made: dict[Hashable, Value] = {}
        self.templates: dict[Hashable, object] = {}
        self._first_of_type: dict[Type, Value] = {}
        self._unread: list[TensorType] = []
        self._carriers: dict[Expr, Carrier] = {}

    def note(self, values: Iterable[Value], types: Mapping[Value, Type]) -> None:
        """Remember values as places to read sizes from."""
        for value in values:
            type_ = types[value]
            if type_ not in self._first_of_type:
                self._first_of_type[type_] = value
                if isinstance(type_, TensorType) and type_.expressions:
                    self._unread.append(type_)

    @property
    def carriers(self) -> dict[Expr, Carrier]:
        """The first value that has each formula."""
        for type_ in self._unread:
            value = self._first_of_type[type_]
            for is_element, numbers in ((False, type_.known_dims), (True, type_.items)):
                for position, number in enumerate(numbers or ()):
                    if isinstance(number, Expr):
                        self._carriers.setdefault(number, Carrier(value, is_element, position))
        self._unread = []
        return self._carriers
