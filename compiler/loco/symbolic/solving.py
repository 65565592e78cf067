"""Solves conditions on one size, to ranges and remainders.

Past some size every `min` and `max` has a winner, and what is left repeats. So a condition is
decided by trying all the sizes up to there, and one period more.
"""

import contextlib
import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from loco.errors import ShapeError
from loco.symbolic.conditions import (
    Claim,
    Condition,
    Junction,
    Relation,
    all_of,
    any_of,
    equal,
    junction,
    parts_of,
)
from loco.symbolic.expr import Atom, Dim, Expr, Extremum, Symbol, from_terms
from loco.symbolic.facts import Facts
from loco.symbolic.periodic import Remainders
from loco.symbolic.valuation import Sweep

_MAX_TRIED = 2**18
_MAX_RANGES = 3
_MAX_LISTED = 4  # remainders
_WINDOW = 2**14  # sizes that are tried around each place where an accepted one is looked for


class _UnsolvedError(Exception):
    """The condition does not repeat, or only past sizes that can be tried."""


class _Trend(NamedTuple):
    """From `start` on, a formula less `slope * n` repeats, between `low` and `high`."""

    slope: Fraction
    low: Fraction
    high: Fraction
    start: int = 0
    period: int = 1

    def sign_from(self) -> int:
        """The size from which on the formula's sign only repeats."""
        if not self.slope:
            return self.start
        return max(self.start, math.floor(max(-self.low / self.slope, -self.high / self.slope)) + 1)


def _constant(number: int) -> _Trend:
    return _Trend(Fraction(0), Fraction(number), Fraction(number))


def _sum(parts: Iterable[tuple[_Trend, Fraction | int]]) -> _Trend:
    slope, low, high, start, period = _constant(0)
    for part, factor in parts:
        ends = sorted((part.low * factor, part.high * factor))
        slope, low, high = slope + part.slope * factor, low + ends[0], high + ends[1]
        start, period = max(start, part.start), math.lcm(period, part.period)
    return _Trend(slope, low, high, start, period)


@functools.lru_cache(maxsize=1024)
def _trend(dim: Dim) -> _Trend:
    if not isinstance(dim, Expr):
        return _constant(dim)
    if isinstance(dim, Symbol):
        return _constant(0)._replace(slope=Fraction(1))
    if isinstance(dim, Extremum):
        return functools.reduce(functools.partial(_winner, dim.sign), map(_trend, dim.args))
    if isinstance(dim, Atom):
        return _quotient(*dim.args)
    terms = [(functools.reduce(_product, map(_trend, m)), c) for m, c in dim.terms.items()]
    return _sum([*terms, (_constant(dim.constant), 1)])


def _winner(sign: int, first: _Trend, second: _Trend) -> _Trend:
    gap, pick = _sum([(first, sign), (second, -sign)]), max if sign > 0 else min
    if gap.slope:
        return (first if gap.slope > 0 else second)._replace(start=gap.sign_from())
    return gap._replace(
        slope=first.slope, low=pick(first.low, second.low), high=pick(first.high, second.high)
    )


def _quotient(numerator: Dim, divisor: Dim) -> _Trend:
    if isinstance(divisor, Expr):
        raise _UnsolvedError
    top = _trend(numerator)
    scaled = _sum([(top, Fraction(1, divisor))])
    if not top.slope:
        return scaled._replace(
            low=Fraction(math.floor(scaled.low)), high=Fraction(math.floor(scaled.high))
        )
    period = top.period * divisor // math.gcd(int(top.slope * top.period), divisor)
    return scaled._replace(low=scaled.low - Fraction(divisor - 1, divisor), period=period)


def _product(first: _Trend, second: _Trend) -> _Trend:
    for fixed, other in ((first, second), (second, first)):
        if not fixed.slope and fixed.low == fixed.high:
            return _sum([(other, fixed.low), (fixed, 0)])
    raise _UnsolvedError


def _relations(condition: Condition) -> list[Relation]:
    if isinstance(condition, Junction):
        return [relation for part in condition.parts for relation in _relations(part)]
    assert isinstance(condition, Relation)
    return [condition]


def has_extremum(condition: Condition) -> bool:
    """Whether there is a `min` or a `max` in it."""
    deep = [relation.expr for relation in _relations(condition) if relation.expr.depth]
    return any(isinstance(atom, Extremum) for expr in deep for atom in expr.atoms)


def solved(claim: Claim, facts: Facts) -> Claim:
    """The claim, with each part that is about one size as ranges and remainders, if it has them."""
    if not isinstance(claim, Condition) or not any(r.expr.depth for r in _relations(claim)):
        return claim
    symbol, *others = claim.symbols
    if not others:
        low, high = facts.bounds(symbol)
        plain = None if low is None else _solved(claim, symbol, low, high)
        if plain is not None:
            return plain
    if isinstance(claim, Junction):
        return junction(claim.word, (solved(part, facts) for part in claim.parts))
    assert isinstance(claim, Relation)
    factorwise = _by_factors(claim, facts) if others else None
    return claim if factorwise is None else factorwise


def _by_factors(relation: Relation, facts: Facts) -> Claim | None:
    """`f(h) * g(w) == h * w` means `f(h) == h and g(w) == w` if neither can exceed its partner."""
    expr, symbols = relation.expr, relation.symbols
    terms: dict[tuple[Atom, ...], int] = {
        **expr.terms,
        **({(): expr.constant} if expr.constant else {}),
    }
    if relation.operator != "==" or sorted(terms.values()) != [-1, 1]:
        return None
    if any(len(atom.symbols) > 1 for monomial in terms for atom in monomial):
        return None
    sides = [
        [
            from_terms({own: 1}) if (own := tuple(a for a in m if s in a.atoms)) else 1
            for s in symbols
        ]
        for m in terms
    ]

    def always(claim: Claim) -> bool:
        return facts.decide(solved(claim, facts)) is True

    for lesser, greater in (sides, sides[::-1]):
        pairs = list(zip(lesser, greater, strict=True))
        is_one = set(greater) == {1}
        if all(always(a >= 0) and (is_one or always((a <= b) & (b >= 1))) for a, b in pairs):
            return all_of(solved(equal(a, b), facts) for a, b in pairs)
    return None


@functools.lru_cache(maxsize=256)
def _solved(claim: Condition, symbol: Symbol, low: int, high: int | None) -> Claim | None:
    relations = _relations(claim)
    try:
        trends = [_trend(relation.expr) for relation in relations]
    except _UnsolvedError:
        return None
    start = max(low, *[trend.sign_from() for trend in trends])
    period = math.lcm(*[1 if trend.slope else trend.period for trend in trends])
    end = start + 2 * period
    is_endless = high is None or high >= end
    end = end if high is None or is_endless else high + 1
    if end - low > _MAX_TRIED or max(r.expr.bits * (r.expr.depth + 1) for r in relations) > 200:
        return None
    is_safe = max(relation.expr.bits for relation in relations) + end.bit_length() < 44
    sizes = np.arange(low, end, dtype=np.int64 if is_safe else object)
    if not is_safe and len(sizes) > _WINDOW:
        return None
    holds = np.broadcast_to(Sweep(sizes).truth(claim), sizes.shape).astype(bool)
    return _described(symbol, low, holds, period, is_endless)


def _described(symbol: Symbol, low: int, holds: Any, period: int, is_endless: bool) -> Claim | None:
    """A plain claim that holds where `holds` does. If endless, its last period repeats."""
    edges = (np.flatnonzero(np.diff(holds, prepend=False, append=False)) + low).tolist()
    end = low + len(holds)

    def between(first: int, past: int) -> Claim:
        if past == first + 1 and not (is_endless and past == end):
            return equal(symbol, first)
        return all_of([first == low or symbol >= first, past == end or symbol < past])

    is_periodic = is_endless and len(set(holds[-period:].tolist())) > 1
    if not is_periodic and len(edges) <= 2 * _MAX_RANGES:
        return any_of(map(between, edges[::2], edges[1::2]))
    if not is_periodic:
        return None
    tail = np.roll(holds[-period:], end % period)
    step = next(
        p for p in range(2, period + 1) if not period % p and (tail == np.roll(tail, p)).all()
    )
    [odd] = np.nonzero(holds != tail[np.arange(low, end) % period])
    first = low + int(odd[-1]) + 1 if len(odd) else low
    residues = as_claim(Remainders(symbol, step, frozenset(np.flatnonzero(tail[:step]).tolist())))
    if residues is None or holds[: first - low].any():
        return None
    return all_of([residues, first == low or symbol >= first])


def as_claim(remainders: Remainders) -> Claim | None:
    """Remainders as a congruence, as a range of them, or one by one if they are few."""
    plain, (symbol, period, allowed) = remainders.as_range(), remainders
    if plain is None and len(allowed) <= _MAX_LISTED:
        return any_of(equal(symbol % period, remainder) for remainder in sorted(allowed))
    return plain


def accepted_around(claim: Claim, size: int) -> tuple[int | None, int | None]:
    """The nearest positive sizes, at most and at least `size`, that meet a claim on one symbol.

    They are sought near `size`, near 0 and near each number that the claim compares with.
    """
    if not isinstance(claim, Condition):
        return (size, size) if claim else (None, None)
    places = {0, size}
    for relation in _relations(claim):
        with contextlib.suppress(_UnsolvedError):
            places.add(_trend(relation.expr).sign_from())
    sizes = sorted({n for at in places for n in range(max(at - _WINDOW, 1), at + _WINDOW)})
    array = np.array(sizes, np.int64 if sizes[-1] < 2**20 else object)
    accepted = array[np.broadcast_to(Sweep(array).truth(claim), array.shape).astype(bool)]
    below, above = accepted[accepted <= size], accepted[accepted >= size]
    return (int(below[-1]) if len(below) else None), (int(above[0]) if len(above) else None)


def nearest_sizes(
    conditions: Sequence[Condition], broken: Condition, sizes: Mapping[Symbol, int]
) -> str:
    """In words, how one dim of a broken condition could change so that all of them hold."""
    found = []
    parts = [part for condition in conditions for part in parts_of(condition, "and")]
    for symbol in filter(sizes.__contains__, broken.symbols):
        others = {other: size for other, size in sizes.items() if other is not symbol}
        about = [part for part in parts if symbol in part.symbols]
        with contextlib.suppress(ShapeError):  # a division by zero
            claims = [condition.substitute(others) for condition in about]
            known = [c for c in claims if not isinstance(c, Condition) or c.symbols == [symbol]]
            near = dict.fromkeys(filter(None, accepted_around(all_of(known), sizes[symbol])))
            found += [f"{symbol} = {' or '.join(map(str, near))}"] * (
                bool(near) and sizes[symbol] not in near
            )
    return f"the nearest sizes that work are {', or '.join(found)}" if found else ""
