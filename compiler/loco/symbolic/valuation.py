"""The values of formulas and conditions, at one size of each symbol or at many at once."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from loco.symbolic.conditions import Condition, Junction, Relation
from loco.symbolic.expr import Atom, Dim, Expr, Extremum, Symbol

_TESTS = {">=": operator.ge, "==": operator.eq, "!=": operator.ne}


class Valuation(dict[Dim, Any]):
    """Each formula's value, worked out once. It may raise `ZeroDivisionError`."""

    def __init__(self, size_of: Callable[[Symbol], Any]) -> None:
        self._size_of = size_of

    def __missing__(self, dim: Dim) -> Any:
        if not isinstance(dim, Expr):
            return dim
        if not isinstance(dim, Atom):
            found: Any = dim.constant
            for monomial, term in dim.terms.items():
                for atom in monomial:
                    term = term * self[atom]
                found = found + term
        elif isinstance(dim, Symbol):
            found = self._size_of(dim)
        else:
            found = self._apply(dim, [self[arg] for arg in dim.args])
        self[dim] = found
        return found

    def _apply(self, atom: Atom, args: list[Any]) -> Any:
        if isinstance(atom, Extremum):
            return max(args) if atom.sign > 0 else min(args)
        return args[0] // args[1]

    def truth(self, condition: Condition) -> Any:
        """Whether a condition holds."""
        if isinstance(condition, Junction):
            join = operator.and_ if condition.word == "and" else operator.or_
            return functools.reduce(join, map(self.truth, condition.parts))
        assert isinstance(condition, Relation)
        return _TESTS[condition.operator](self[condition.expr], 0)


class Sweep(Valuation):
    """For formulas in one symbol, which takes each size in an array."""

    def __init__(self, sizes: Any) -> None:
        super().__init__(lambda _: sizes)

    def _apply(self, atom: Atom, args: list[Any]) -> Any:
        if isinstance(atom, Extremum):
            return functools.reduce(np.maximum if atom.sign > 0 else np.minimum, args)
        return args[0] // (args[1] + (args[1] == 0))  # a condition guards its divisors
