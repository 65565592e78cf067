"""Solves a condition on one symbol to a least size and a set of remainders."""

from loco.symbolic.conditions import Claim, Condition, Junction, Relation, all_of
from loco.symbolic.expr import Extremum, Symbol
from loco.symbolic.facts import Facts
from loco.symbolic.periodic import Remainders, remainders

_THRESHOLDS = (4, 64, 1024)


def solved(claim: Claim) -> Claim:
    """The claim as `n >= low and n % period in ...`, if it is about one size and amounts to that.

    Past some size every `min` and `max` has a winner, and what is left repeats. The sizes below
    that are simply tried.
    """
    if not isinstance(claim, Condition) or not _has_extremum(claim) or claim.divisors:
        return claim
    symbol, *others = claim.symbols
    if others or symbol.low != 0:
        return claim
    for threshold in _THRESHOLDS:
        facts = Facts()
        facts.learn(symbol >= threshold)
        tail = _as_remainders(facts.reduce(claim), symbol)
        if tail is not None:
            break
    else:
        return claim
    candidates = [size for size in range(threshold) if size % tail.period in tail.allowed]
    holding = [size for size in range(threshold) if claim.substitute({symbol: size})]
    skipped, plain = len(candidates) - len(holding), tail.as_range()
    if plain is None or skipped < 0 or candidates[skipped:] != holding:
        return claim
    return all_of([plain, not skipped or symbol > candidates[skipped - 1]])


def _as_remainders(claim: Claim, symbol: Symbol) -> Remainders | None:
    if not isinstance(claim, Condition):
        return Remainders(symbol, 1, frozenset({0})) if claim else None
    return remainders(claim)


def _has_extremum(condition: Condition) -> bool:
    if isinstance(condition, Junction):
        return any(map(_has_extremum, condition.parts))
    assert isinstance(condition, Relation)
    return condition.expr.depth > 0 and any(isinstance(a, Extremum) for a in condition.expr.atoms)
