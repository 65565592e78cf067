"""The normal form of floor division."""

import math

from loco.errors import ShapeError
from loco.symbolic.expr import (
    Atom,
    Dim,
    Expr,
    FloorDiv,
    Monomial,
    Terms,
    all_terms,
    constant_of,
    from_terms,
    linear_combination,
)

_MAX_DIVISION_STEPS = 256


def floor_div(numerator: Dim, divisor: Dim) -> Dim:
    """`numerator // divisor`, for runs in which the divisor is not zero."""
    if isinstance(divisor, Expr):
        return _by_expression(numerator, divisor)
    if divisor == 0:
        raise ShapeError(f"{numerator} is divided by zero")
    if not isinstance(numerator, Expr):
        return numerator // divisor
    if divisor < 0:
        return floor_div(-numerator, -divisor)
    return numerator if divisor == 1 else _by_constant(numerator, divisor)


def ceil_div(numerator: Dim, divisor: Dim) -> Dim:
    """`numerator / divisor` rounded up, for a positive divisor."""
    return floor_div(numerator + (divisor - 1), divisor)


def _by_constant(numerator: Expr, divisor: int) -> Dim:
    # (d*q + r)//d = q + r//d. A coefficient keeps its sign: -h//7 must not become 6*h//7 - h.
    whole: Terms = {}
    rest: Terms = {}
    for monomial, coefficient in numerator.terms.items():
        quotient = coefficient // divisor if coefficient > 0 else -(-coefficient // divisor)
        if quotient:
            whole[monomial] = quotient
        if coefficient != quotient * divisor:
            rest[monomial] = coefficient - quotient * divisor
    carry, offset = divmod(numerator.constant, divisor)
    if not rest:
        return from_terms(whole, carry)
    return from_terms(whole, carry) + _proper_fraction(rest, offset, divisor)


def _proper_fraction(terms: Terms, offset: int, divisor: int) -> Dim:
    common = math.gcd(divisor, *terms.values())
    if common > 1:
        terms = {monomial: coefficient // common for monomial, coefficient in terms.items()}
        offset, divisor = offset // common, divisor // common
    numerator = from_terms(terms, offset)
    if next(iter(terms.values())) < 0:
        return -floor_div(divisor - 1 - numerator, divisor)
    for (atom, *others), coefficient in terms.items():
        if isinstance(atom, FloorDiv) and coefficient == 1 and not others:
            inner, step = atom.args
            if isinstance(step, int):  # (x//c + a)//d = (x + a*c)//(c*d)
                merged = linear_combination([(inner, 1), (numerator, step), (atom, -step)])
                return floor_div(merged, step * divisor)
    return FloorDiv.of(numerator, divisor)


def _by_expression(numerator: Dim, divisor: Expr) -> Dim:
    exact = exact_quotient(numerator, divisor)
    if exact is not None:
        return exact
    top, bottom = all_terms(numerator), all_terms(divisor)
    factor = common_factor([*top, *bottom])
    scale = math.gcd(*top.values(), *bottom.values())
    if next(iter(bottom.values())) < 0:
        scale = -scale
    if not factor and scale == 1:
        return FloorDiv.of(numerator, divisor)
    return floor_div(divide_terms(top, factor, scale), divide_terms(bottom, factor, scale))


def without(monomial: Monomial, factor: Monomial) -> Monomial | None:
    """`monomial / factor`, or None if it does not divide."""
    rest = list(monomial)
    for atom in factor:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)


def common_factor(monomials: list[Monomial]) -> Monomial:
    """The greatest monomial that divides them all."""
    factor: tuple[Atom, ...] = ()
    for atom in min(monomials, key=len):
        if all(without(monomial, (*factor, atom)) is not None for monomial in monomials):
            factor += (atom,)
    return factor


def divide_terms(terms: Terms, factor: Monomial, scale: int = 1) -> Dim:
    """Divide by `scale * factor`, which must divide every term."""
    divided = {without(monomial, factor) or (): c // scale for monomial, c in terms.items()}
    constant = divided.pop((), 0)
    return from_terms(divided, constant)


def exact_quotient(numerator: Dim, divisor: Dim) -> Dim | None:
    """The polynomial `q` with `q * divisor == numerator`, if there is one."""
    if divisor == 0:
        return None
    lead, scale = next(iter(all_terms(divisor).items()))
    quotient: Dim = 0
    for _ in range(_MAX_DIVISION_STEPS):
        if not isinstance(numerator, Expr) and not constant_of(numerator):
            return quotient
        monomial, coefficient = next(iter(all_terms(numerator).items()))
        if coefficient % scale or without(monomial, lead) is None:
            return None
        step = divide_terms({monomial: coefficient}, lead, scale)
        quotient, numerator = quotient + step, numerator - step * divisor
    return None


def split_linear(expr: Expr, atom: Atom) -> tuple[Dim, Dim] | None:
    """`(a, b)` with `expr == a*atom + b`, or None if the atom is raised to a power."""
    holding: Terms = {}
    rest: Terms = {}
    for monomial, coefficient in expr.terms.items():
        count = monomial.count(atom)
        if count > 1:
            return None
        (holding if count else rest)[monomial] = coefficient
    return divide_terms(holding, (atom,)), from_terms(rest, expr.constant)
