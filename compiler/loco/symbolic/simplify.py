"""Simplification that needs facts: replacements, bounds and congruences."""

import math
from collections.abc import Iterable

from loco.symbolic.bounds import interval, lower_bound, residue
from loco.symbolic.division import divide_terms, without
from loco.symbolic.expr import (
    Atom,
    Dim,
    Expr,
    Extremum,
    FloorDiv,
    Min,
    from_terms,
    linear_combination,
    map_atoms,
    minimum,
)
from loco.symbolic.store import Store

_MAX_ARGUMENTS_TO_COMPARE = 16


def simplify(store: Store, dim: Dim) -> Dim:
    """A simpler expression with the same value in every run that meets the facts."""
    if not isinstance(dim, Expr):
        return dim
    known: Dim | None = store.cache.get(dim)
    if known is None:
        store.cache[dim] = dim  # ends the recursion if replacements ever form a ring
        known = _atom(store, dim) if isinstance(dim, Atom) else _sum(store, dim)
        store.cache[dim] = known
    return known


def _sum(store: Store, expr: Expr) -> Dim:
    result = map_atoms(expr, lambda atom: simplify(store, atom))
    if isinstance(result, Expr) and (store.term_rewrites or store.congruences or result.depth):
        parts = [(_term(store, *term), 1) for term in result.terms.items()]
        rewritten = linear_combination(parts, result.constant)
        if rewritten is not result:
            return simplify(store, rewritten)
    return result


def _term(store: Store, monomial: tuple[Atom, ...], coefficient: int) -> Dim:
    term = {monomial: coefficient}
    for atom in monomial:
        for pattern, scale, replacement in store.term_rewrites.get(atom, ()):
            if coefficient % scale == 0 and without(monomial, pattern) is not None:
                return divide_terms(term, pattern, scale) * replacement
        if monomial[1:] and _is_flag(store, atom):
            # A flag has no say about a size that makes the term 0 anyway: n*min(n, 1) is n.
            others = without(monomial, (atom,)) or ()
            tested = {*others, *[x for o in others if _is_flag(store, o) for x in o.args]}
            if not tested.isdisjoint(atom.args[:-1]):
                rest = [arg for arg in atom.args[:-1] if arg not in tested]
                return divide_terms(term, (atom,)) * minimum(1, *rest)
        if isinstance(atom, FloorDiv):
            numerator, divisor = atom.args
            if isinstance(divisor, int) and isinstance(numerator, Expr):
                # An exact quotient gives a factor back: 2*(h//4) is h//2 where 4 divides h.
                common = math.gcd(coefficient, divisor)
                modulus, remainder = residue(store, numerator, divisor)
                if common > 1 and modulus == divisor:
                    quotient = (numerator - remainder) // (divisor // common)
                    return divide_terms(term, (atom,), common) * quotient
    return from_terms(term)


def _is_flag(store: Store, atom: Atom) -> bool:
    """Whether the atom is 1 if none of some sizes is 0, and otherwise 0: `min(a, b, 1)`."""
    return isinstance(atom, Min) and atom.args[-1] == 1 and interval(store, atom)[0] >= 0


def _zero_with(store: Store, size: Dim) -> Iterable[Dim]:
    """Plainer sizes, of which one is 0 exactly where `size` is."""
    if isinstance(size, Expr) and not size.constant and len(size.terms) == 1:
        [factors] = size.terms
        if all(interval(store, factor)[0] >= 0 for factor in (size, *factors)):
            return factors
    return (size,)


def _atom(store: Store, atom: Atom) -> Dim:
    args = tuple([simplify(store, arg) for arg in atom.args])
    result: Dim = atom
    if args != atom.args:
        if not (isinstance(atom, FloorDiv) and args[1] == 0):  # no valid run gets here
            result = atom.rebuild(args)
    elif atom in store.replacements:
        result = atom
        while isinstance(result, Atom) and not result.args and result in store.replacements:
            result = store.replacements[result]
        if result is atom:
            result = store.replacements[atom]
    else:
        low, high = interval(store, atom)
        if low == high and isinstance(low, int):
            return low
        if isinstance(atom, Extremum):
            result = atom.rebuild(_contenders(store, atom))
            if result is atom and _is_flag(store, atom):
                result = atom.rebuild([x for arg in atom.args for x in _zero_with(store, arg)])
        elif isinstance(atom, FloorDiv):
            result = _quotient(store, atom)
    return atom if result is atom else simplify(store, result)


def _contenders(store: Store, atom: Extremum) -> list[Dim]:
    kept = list(atom.args)
    if len(kept) <= _MAX_ARGUMENTS_TO_COMPARE:
        for arg in sorted(atom.args, key=lambda arg: -arg.size if isinstance(arg, Expr) else 0):
            if any(_beats(store, rival, arg, atom.sign) for rival in kept if rival is not arg):
                kept.remove(arg)
    return kept


def _beats(store: Store, rival: Dim, arg: Dim, sign: int) -> bool:
    return lower_bound(store, rival - arg if sign > 0 else arg - rival, 0) >= 0


def _quotient(store: Store, atom: FloorDiv) -> Dim:
    numerator, divisor = atom.args
    if isinstance(divisor, Expr):
        is_proper = _beats(store, numerator, 0, 1) and _beats(store, divisor - 1, numerator, 1)
        return 0 if is_proper else atom
    if isinstance(numerator, Expr) and store.congruences:
        # Where 2 divides h, (h + 1)//2 is h//2: take the least constant with the same quotient.
        _, remainder = residue(store, numerator, divisor)
        if spare := min(remainder, numerator.constant):
            return (numerator - spare) // divisor
    return atom
