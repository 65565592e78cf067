"""Relations that depend only on one symbol's remainder, solved by trying every remainder."""

import math
from typing import NamedTuple

import numpy as np

from loco.symbolic.conditions import Claim, Condition, Relation, equal
from loco.symbolic.expr import Expr, Extremum, FloorDiv, Symbol
from loco.symbolic.valuation import Sweep

_MAX_PERIOD = 4096


class Remainders(NamedTuple):
    """The claim that `symbol % period` is one of `allowed`."""

    symbol: Symbol
    period: int
    allowed: frozenset[int]

    def meet(self, other: "Remainders") -> "Remainders | None":
        """Both claims, which are about one symbol; None if their period is too long."""
        period = math.lcm(self.period, other.period)
        if period > _MAX_PERIOD:
            return None
        own = [start + r for start in range(0, period, self.period) for r in self.allowed]
        allowed = frozenset(r for r in own if r % other.period in other.allowed)
        return Remainders(self.symbol, period, allowed)

    def as_congruence(self) -> Claim | None:
        """The claim as `symbol % m == r`, if it has that form."""
        if not self.allowed:
            return False
        modulus, first = self.period // len(self.allowed), min(self.allowed)
        if self.period % modulus or self.allowed != set(
            range(first % modulus, self.period, modulus)
        ):
            return None
        return equal(self.symbol % modulus, first)

    def as_range(self) -> Claim | None:
        """The claim as a congruence, or as `(symbol + k) % period <= n`, if it has such a form."""
        congruence = self.as_congruence()
        starts = [r for r in self.allowed if (r - 1) % self.period not in self.allowed]
        if congruence is not None or len(starts) != 1:
            return congruence
        return (self.symbol + -starts[0] % self.period) % self.period < len(self.allowed)


def remainders(condition: Condition) -> Remainders | None:
    """The remainders that meet a condition, if nothing else decides it."""
    if not isinstance(condition, Relation) or not condition.expr.depth:
        return None
    expr, (symbol, *others) = condition.expr, condition.symbols
    if others or len(expr.terms) < 2 or not 0 < (period := _period(expr)) <= _MAX_PERIOD:
        return None
    sizes = np.arange(period + 1, dtype=np.int64 if expr.bits * (expr.depth + 1) < 48 else object)
    sweep = Sweep(sizes)
    if sweep[expr][0] != sweep[expr][period]:
        return None
    allowed = np.flatnonzero(sweep.truth(condition)[:period])
    return Remainders(symbol, period, frozenset(allowed.tolist()))


def read_congruence(relation: Relation) -> tuple[Symbol, int, int] | None:
    """`(x, m, r)` if the relation reads `x % m == r`."""
    if relation.operator == "==" and len(relation.expr.terms) == 2:
        (symbol, *more), (quotient, *others) = relation.expr.terms
        if isinstance(symbol, Symbol) and isinstance(quotient, FloorDiv) and not more + others:
            modulus, remainder = quotient.args[1], -relation.expr.constant
            if isinstance(modulus, int) and relation.expr is symbol % modulus - remainder:
                return symbol, modulus, remainder
    return None


def _period(expr: Expr) -> int:
    """A shift of the symbol that changes `expr` by a constant, or 0 if there is none."""
    period = 1
    for atom, *others in expr.terms:
        if others or isinstance(atom, Extremum):
            return 0
        if isinstance(atom, FloorDiv):
            numerator, divisor = atom.args
            if not isinstance(divisor, int) or not isinstance(numerator, Expr):
                return 0
            period = math.lcm(period, divisor * _period(numerator))
    return period
