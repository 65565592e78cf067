"""What is known about symbols, in tables that can be rewound."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from loco.symbolic.conditions import Condition
from loco.symbolic.expr import Atom, Dim, Expr, Monomial, Symbol

Interval = tuple[float, float]  # integers, or an infinity


class Store:
    """The tables behind `Facts`. Every write goes on a trail, so that it can be taken back.

    Attributes:
        cache: Scratch space for anything derived from the facts. It is replaced when they change.
        effort: How many more parts of formulas the prover may handle before it gives up.
    """

    def __init__(self) -> None:
        self.intervals: dict[Atom, Interval] = {}
        self.replacements: dict[Atom, Dim] = {}
        self.term_rewrites: dict[Atom, tuple[tuple[Monomial, int, Dim], ...]] = {}
        self.congruences: dict[Symbol, tuple[int, int]] = {}  # modulus and remainder
        self.non_negative: dict[Monomial, tuple[Expr, ...]] = {}
        self.watched: dict[Symbol, tuple[Condition, ...]] = {}
        self.cache: dict[Any, Any] = {}
        self.time = 0
        self.effort: float = math.inf
        self._trail: list[tuple[dict[Any, Any], Any, Any, Any]] = []

    def write(self, table: dict[Any, Any], key: Any, value: Any) -> None:
        """Set one entry of a table."""
        del self._trail[self.time :]
        self._trail.append((table, key, table.get(key), value))
        self.seek(self.time + 1)

    def append(self, table: dict[Any, Any], key: Any, item: Any) -> None:
        """Extend one entry of a table of tuples."""
        self.write(table, key, (*table.get(key, ()), item))

    def seek(self, time: int) -> None:
        """Go back, or forward again, to what was known after `time` writes."""
        if time != self.time:
            self.cache = {}
        while self.time < time:
            table, key, _, value = self._trail[self.time]
            table[key] = value
            self.time += 1
        while self.time > time:
            self.time -= 1
            table, key, previous, _ = self._trail[self.time]
            if previous is None:
                del table[key]
            else:
                table[key] = previous

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Forget, on leaving, whatever was learnt inside."""
        outer = self._trail, self.time, self.cache
        self._trail, self.time = [], 0
        try:
            yield
        finally:
            self.seek(0)
            self._trail, self.time, self.cache = outer
