"""Decides conditions, and reduces those that it cannot decide to their plainest form."""

import math

from loco.symbolic.bounds import interval, lower_bound, residue
from loco.symbolic.conditions import (
    Claim,
    Condition,
    Junction,
    Relation,
    all_of,
    any_of,
    equal,
    junction,
    negate,
    non_negative,
    parts_of,
)
from loco.symbolic.division import common_factor, divide_terms, split_linear
from loco.symbolic.expr import Atom, Dim, Expr, Extremum, all_terms
from loco.symbolic.periodic import Remainders, remainders
from loco.symbolic.simplify import simplify
from loco.symbolic.store import Store

_MAX_SIZE_TO_EXPAND = 24
_MAX_FACTS_TO_COMPARE = 32


def reduce(store: Store, claim: Claim) -> Claim:
    """True, False, or a plainer condition that holds in exactly the same runs."""
    if not isinstance(claim, Condition):
        return bool(claim)
    known: Claim | None = store.cache.get(claim)
    if known is None:
        store.cache[claim] = claim  # rewrites may lead back here
        known = store.cache[claim] = _reduce(store, claim)
        if store.effort <= 0:  # a later question may be able to afford more
            del store.cache[claim]
    return known


def _reduce(store: Store, condition: Condition) -> Claim:
    if isinstance(condition, Junction):
        result: Claim = junction(condition.word, (reduce(store, part) for part in condition.parts))
    else:
        assert isinstance(condition, Relation)
        simpler = simplify(store, condition.expr)
        result = condition if simpler is condition.expr else condition.map(lambda _: simpler)
        if isinstance(result, Relation):
            result = _RELATIONS[result.operator](store, result)
    return result


def is_recorded(store: Store, condition: Condition) -> bool:
    """Whether a recorded alternative or inequation already says as much."""
    options = set(parts_of(condition, "or"))
    return any(
        options.issuperset(parts_of(fact, "or"))
        for symbol in condition.symbols
        for fact in store.watched.get(symbol, ())[-_MAX_FACTS_TO_COMPARE:]
    )


def _holds(store: Store, dim: Dim, least: int = 0) -> bool:
    return lower_bound(store, dim, least) >= least


def _inequality(store: Store, relation: Relation) -> Claim:
    expr = relation.expr
    if _holds(store, expr):
        return True
    if _holds(store, -expr, 1):
        return False
    if len(expr.terms) == 1 and expr.constant == -1:
        [(monomial, coefficient)] = expr.terms.items()
        if coefficient == 1 and monomial[1:] and all(_holds(store, atom) for atom in monomial):
            return reduce(store, all_of(atom >= 1 for atom in monomial))
    if (
        expr.constant == -1
        and (factor := common_factor(list(expr.terms)))
        and expr.terms.keys() != {factor}
    ):
        rest = divide_terms(expr.terms, factor)
        if all(_holds(store, atom) for atom in factor):
            return reduce(store, all_of(part >= 1 for part in (*factor, rest)))
    for atom, weight, rest in _openable(store, expr):
        if isinstance(atom, Extremum):
            cases = [non_negative(weight * arg + rest) for arg in atom.args]
            result = reduce(store, any_of(cases) if weight * atom.sign > 0 else all_of(cases))
            if not _has_alternatives(result):
                return result
        elif isinstance(divisor := atom.args[1], int) and abs(weight) == 1:
            slack = 0 if weight > 0 else divisor - 1
            return reduce(store, non_negative(weight * atom.args[0] + rest * divisor + slack))
    return _periodic(store, relation)


def _equation(store: Store, relation: Relation) -> Claim:
    expr = relation.expr
    never_below, never_above = _holds(store, expr), _holds(store, -expr)
    if never_below and never_above:
        return True
    if _holds(store, expr, 1) or _holds(store, -expr, 1):
        return False
    if store.congruences:
        moduli = [store.congruences.get(symbol, (1, 0))[0] for symbol in expr.symbols]
        if residue(store, expr, math.lcm(*moduli))[1]:
            return False
    terms = all_terms(expr)
    if (factor := common_factor(list(terms))) and not isinstance(expr, Atom):
        factors = (*factor, divide_terms(terms, factor))
        return reduce(store, any_of(equal(part, 0) for part in factors))
    for atom, weight, rest in _openable(store, expr):
        if isinstance(atom, Extremum):
            if never_below or never_above:
                result = reduce(store, expr <= 0 if never_below else expr >= 0)
                if not isinstance(result, Relation) or atom not in result.expr.atoms:
                    return result
            result = reduce(store, any_of(_cases(atom, weight, rest)))
            if not _has_alternatives(result):
                return result
        elif isinstance(rest, int):
            return reduce(store, (expr >= 0) & (expr <= 0))
    return _periodic(store, relation)


def _cases(atom: Extremum, weight: int, rest: Dim) -> list[Claim]:
    """`weight*atom + rest == 0`, split by the argument that wins."""
    return [
        all_of(
            [
                equal(weight * winner + rest, 0),
                *[
                    non_negative(
                        (-rest - weight * other) * (atom.sign if weight > 0 else -atom.sign)
                    )
                    for other in atom.args
                    if other is not winner
                ],
            ]
        )
        for winner in atom.args
    ]


def _inequation(store: Store, relation: Relation) -> Claim:
    expr = relation.expr
    if _holds(store, expr):
        return reduce(store, expr >= 1)
    if _holds(store, -expr):
        return reduce(store, expr <= -1)
    return negate(reduce(store, Relation(expr, "==")))


_RELATIONS = {">=": _inequality, "==": _equation, "!=": _inequation}


def _openable(store: Store, expr: Expr) -> list[tuple[Atom, int, Dim]]:
    """The deepest compound atom, if `expr` is a whole multiple of it plus a rest."""
    if not expr.depth or expr.size > _MAX_SIZE_TO_EXPAND or store.effort <= 0:
        return []
    atom = max((atom for monomial in expr.terms for atom in monomial), key=lambda a: a.depth)
    split = split_linear(expr, atom)
    if split is None or not isinstance(split[0], int):
        return []
    return [(atom, split[0], split[1])]


def _has_alternatives(claim: Claim) -> bool:
    return isinstance(claim, Junction) and (
        claim.word == "or" or any(map(_has_alternatives, claim.parts))
    )


def _periodic(store: Store, relation: Relation) -> Claim:
    """Decide a relation on one symbol's remainder, or turn it into a congruence."""
    own = remainders(relation)
    if own is None:
        return relation
    step, offset = store.congruences.get(own.symbol, (1, 0))
    both = own.meet(Remainders(own.symbol, step, frozenset({offset})))
    if both is None:
        return relation
    if len(both.allowed) == both.period // step:
        return True
    low, high = interval(store, own.symbol)
    if isinstance(low, int) and all(low + (r - low) % both.period > high for r in both.allowed):
        return False
    congruence = both.as_congruence()
    return relation if congruence is None else congruence
