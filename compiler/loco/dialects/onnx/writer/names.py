"""Gives each value the name that it has in the file."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from loco import Graph, Value
from loco.ir import walk


class Inventor:
    """Makes names that no value of a model has."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._used: set[str | None] | None = None
        self._serials = itertools.count()

    def invent(self, stem: str) -> str:
        """A new name that starts with `stem`."""
        if self._used is None:
            self._used = {value.name for node in walk(self._graph) for value in node.results}
        while (name := f"{stem}_{next(self._serials)}") in self._used:
            pass
        return name


class Names:
    """The names in one graph. A value keeps its own unless that would hide, or be, another's.

    Attributes:
        defined: The names that the nodes written so far can refer to, besides outer ones.
    """

    def __init__(self, inventor: Inventor, outer: Names | None) -> None:
        self.inventor = inventor
        self.defined: set[str] = set()
        self._outer = outer
        self._by_value: dict[Value, str] = {}
        self._taken: set[str] = set()

    def __getitem__(self, value: Value) -> str:
        return self._by_value[value]

    def __contains__(self, value: Value) -> bool:
        return value in self._by_value

    def capture(self, pulls: Iterable[Value], names: Iterable[str]) -> None:
        """Let a subgraph's last inputs stand for outer values."""
        self._by_value.update(zip(pulls, names, strict=True))
        self._taken.update(self._by_value.values())

    def is_visible(self, name: str) -> bool:
        """Whether this graph or an outer one has defined the name so far."""
        return name in self.defined or (self._outer is not None and self._outer.is_visible(name))

    def reserve(self, wanted: str | None, *, may_hide: bool = False) -> str:
        """Take a name: `wanted` if it is free, or else one like it."""
        hides = not may_hide and wanted and self._outer and self._outer.is_visible(wanted)
        if not wanted or wanted in self._taken or hides:
            wanted = self.inventor.invent(wanted or "value")
        self._taken.add(wanted)
        return wanted

    def assign(self, value: Value, name: str) -> None:
        """Give a value a reserved name, ahead of its definition."""
        self._by_value[value] = name

    def define(self, value: Value, *, may_hide: bool = False) -> str:
        """Name a value at the point where the file defines it."""
        name = self._by_value.get(value)
        if name is None:
            name = self._by_value[value] = self.reserve(value.name, may_hide=may_hide)
        self.defined.add(name)
        return name
