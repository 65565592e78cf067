"""Numeric bounds of expressions: interval arithmetic, sharpened by eliminating atoms."""

import functools
import math
from collections.abc import Iterator, Sequence

from loco.symbolic.division import exact_quotient, split_linear
from loco.symbolic.expr import (
    Atom,
    Dim,
    Expr,
    Extremum,
    FloorDiv,
    Monomial,
    Symbol,
    linear_combination,
    map_atoms,
    total,
)
from loco.symbolic.store import Interval, Store
from loco.symbolic.valuation import Valuation
from loco.symbolic.witnesses import refutes, witnesses

INF = math.inf
# Atoms handled per question, beyond its own. Running out loses precision, never soundness, and in
# real models 99% of the proofs that there are take fewer.
_EFFORT = 100
_MAX_RELATIONS = 8


def _times(a: float, b: float) -> float:
    if not a or not b:
        return 0
    if isinstance(a, float) or isinstance(b, float):  # a huge int times inf would overflow
        return INF if (a > 0) == (b > 0) else -INF
    return a * b


def _plus(a: float, b: float) -> float:
    return a if isinstance(a, float) else b if isinstance(b, float) else a + b


def _over(a: float, b: float) -> float:
    """`a // b` for `b >= 1`."""
    if isinstance(a, float):
        return a
    return (0 if a >= 0 else -1) if isinstance(b, float) else a // b


def interval(store: Store, dim: Dim) -> Interval:
    """Bounds that treat every atom as independent of the others."""
    if not isinstance(dim, Expr):
        return dim, dim
    key = interval, dim
    known: Interval | None = store.cache.get(key)
    if known is None:
        known = _atom_interval(store, dim) if isinstance(dim, Atom) else _sum_interval(store, dim)
        store.cache[key] = known
    return known


def _sum_interval(store: Store, expr: Expr) -> Interval:
    low: float = expr.constant
    high = low
    for monomial, coefficient in expr.terms.items():
        least, most = _monomial_interval(store, monomial)
        if coefficient < 0:
            least, most = most, least
        low, high = _plus(low, _times(least, coefficient)), _plus(high, _times(most, coefficient))
    return low, high


def _monomial_interval(store: Store, monomial: Monomial) -> Interval:
    low, high = interval(store, monomial[0])
    if len(monomial) == 1:
        return low, high
    for atom in monomial[1:]:
        corners = [_times(a, b) for a in (low, high) for b in interval(store, atom)]
        low, high = min(corners), max(corners)
    is_square = low < 0 and monomial[::2] == monomial[1::2]
    return 0 if is_square else low, high


def _atom_interval(store: Store, atom: Atom) -> Interval:
    low: float
    high: float
    if isinstance(atom, Symbol):
        low = -INF if atom.low is None else atom.low
        high = INF if atom.high is None else interval(store, atom.high)[1]
    elif isinstance(atom, Extremum):
        pick = max if atom.sign > 0 else min
        lows, highs = zip(*[interval(store, arg) for arg in atom.args], strict=True)
        low, high = pick(lows), pick(highs)
    else:
        (least, most), (small, large) = (interval(store, arg) for arg in atom.args)
        if small >= 0 and large >= 1:
            small = max(small, 1)  # a run that divides by zero is not valid
            low = _over(least, large if least >= 0 else small)
            high = _over(most, small if most >= 0 else large)
        else:
            high = max(abs(least), abs(most))
            low = -high
    learnt_low, learnt_high = store.intervals.get(atom, (low, high))
    return max(low, learnt_low), min(high, learnt_high)


def residue(store: Store, expr: Expr, divisor: int) -> tuple[int, int]:
    """`(m, r)` such that `m` divides `divisor` and `expr % m == r` in every run."""
    modulus, remainder = divisor, expr.constant
    for (atom, *others), coefficient in expr.terms.items():
        step, offset = 1, 0
        if isinstance(atom, Symbol) and not others:
            step, offset = store.congruences.get(atom, (1, 0))
        modulus = math.gcd(modulus, coefficient * step)
        remainder += coefficient * offset
    return modulus, remainder % modulus


def lower_bound(store: Store, dim: Dim, goal: float = INF) -> float:
    """A number that `dim` never falls below. The search stops once it reaches `goal`."""
    low, high = interval(store, dim)
    if low >= goal or (high < goal < INF) or not isinstance(dim, Expr):
        return low
    key = lower_bound, dim, goal
    known: float | None = store.cache.get(key)
    if known is None:
        is_hard = goal < INF and not dim.is_linear
        runs = witnesses(store, dim, functools.partial(interval, store)) if is_hard else []
        search = _Search(store, runs, _EFFORT + dim.size)
        known = search.lower(dim, goal, ())
        store.effort -= search.spent
        if store.effort > 0:
            store.cache[key] = known
    return known


class _Search:
    """Replaces one atom at a time by something that bounds it, so that related terms cancel."""

    def __init__(self, store: Store, runs: Sequence[Valuation], limit: int) -> None:
        self.store, self.runs = store, runs
        self.spent, self.limit = 0, min(limit, store.effort)

    def lower(self, dim: Dim, goal: float, used: tuple[Expr, ...]) -> float:
        best, high = interval(self.store, dim)
        if not isinstance(dim, Expr) or high < goal < INF:
            return best
        self.spent += dim.size
        if best < goal and self.spent < self.limit and not refutes(self.runs, dim, goal):
            for bound in self._candidates(dim, goal, used):
                best = max(best, bound)
                if best >= goal or self.spent >= self.limit:
                    break
        return best

    def _scaled(self, dim: Dim, scale: int, goal: float, used: tuple[Expr, ...]) -> float:
        """A bound of the integer that, times `scale`, is at least `dim`."""
        scaled_goal = goal if isinstance(goal, float) else (goal - 1) * scale + 1
        return -_over(-self.lower(dim, scaled_goal, used), scale)

    def _candidates(self, expr: Expr, goal: float, used: tuple[Expr, ...]) -> Iterator[float]:
        for monomial, coefficient in expr.terms.items():
            for fact in self.store.non_negative.get(monomial, ())[-_MAX_RELATIONS:]:
                weight = fact.terms[monomial]
                if (weight > 0) == (coefficient > 0) and fact not in used and len(used) < 3:
                    rest = linear_combination([(expr, abs(weight)), (fact, -abs(coefficient))])
                    yield self._scaled(rest, abs(weight), goal, (*used, fact))
        atoms = dict.fromkeys(atom for monomial in expr.terms for atom in monomial)
        if expr.depth:
            compound = [atom for atom in atoms if atom.args]
            atom = max(compound, key=lambda atom: self._priority(expr, atom, compound))
            yield from self._open(expr, atom, goal, used)
        in_products = {atom for monomial in expr.terms if monomial[1:] for atom in monomial}
        for atom in atoms:
            capped = isinstance(atom, Symbol) and isinstance(atom.high, Expr)
            if capped or (len(expr.terms) > 1 and (atom in in_products or atom.args)):
                yield from self._pin(expr, atom, goal, used)

    @staticmethod
    def _priority(expr: Expr, atom: Atom, rivals: list[Atom]) -> tuple[bool, bool, int]:
        outermost = not any(atom in rival.atoms for rival in rivals if rival is not atom)
        lossless = isinstance(atom, Extremum) and expr.terms.get((atom,), 0) * atom.sign < 0
        return outermost, lossless, atom.depth

    def _split(self, expr: Expr, atom: Atom) -> tuple[Dim, Dim, int] | None:
        """`expr` as `weight*atom + rest`, with the sign of the weight, if that is known."""
        split = split_linear(expr, atom)
        if split is None:
            return None
        low, high = interval(self.store, split[0])
        return (*split, 1) if low >= 0 else (*split, -1) if high <= 0 else None

    def _open(self, expr: Expr, atom: Atom, goal: float, used: tuple[Expr, ...]) -> Iterator[float]:
        split = self._split(expr, atom)
        if split is None:
            return
        weight, rest, sign = split
        if isinstance(atom, Extremum):
            cases = (self.lower(weight * arg + rest, goal, used) for arg in atom.args)
            if sign == atom.sign:
                yield from cases
                # The greatest is also at least the mean, which shows that max(x, -x) >= 0.
                yield self._scaled(
                    weight * total(atom.args) + rest * len(atom.args), len(atom.args), goal, used
                )
                return
            worst = INF
            for bound in cases:
                worst = min(worst, bound)
                if worst < goal < INF:
                    return
            yield worst
        elif isinstance(atom, FloorDiv):
            numerator, divisor = atom.args
            if isinstance(divisor, int) and isinstance(numerator, Expr):
                modulus, remainder = residue(self.store, numerator, divisor)
                dropped = divisor - modulus + remainder if sign > 0 else remainder
                scaled = weight * (numerator - dropped) + rest * divisor
                yield self._scaled(scaled, divisor, goal, used)
            elif interval(self.store, divisor)[0] >= 0:
                multiple = exact_quotient(weight, divisor)
                if multiple is not None:
                    nearest = numerator - divisor + 1 if sign > 0 else numerator
                    yield self.lower(multiple * nearest + rest, goal, used)
                elif sign < 0 and interval(self.store, numerator)[0] >= 0:
                    yield self.lower(weight * numerator + rest, goal, used)

    def _pin(self, expr: Expr, atom: Atom, goal: float, used: tuple[Expr, ...]) -> Iterator[float]:
        split = self._split(expr, atom)
        if split is None:
            # Counting from the atom's least value shows that n*n - n is never negative.
            least = interval(self.store, atom)[0]
            if isinstance(least, int) and least > 0:
                excess = Symbol(f"{atom.key}'") + least
                yield self.lower(map_atoms(expr, lambda a: excess if a is atom else a), goal, used)
            return
        weight, rest, sign = split
        if sign < 0 and isinstance(atom, Symbol) and isinstance(atom.high, Expr):
            yield self.lower(weight * atom.high + rest, goal, used)
        end = interval(self.store, atom)[sign < 0]
        if isinstance(end, int):
            yield self.lower(weight * end + rest, goal, used)
