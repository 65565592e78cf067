"""Expressions as Python source that reads the way a person would write it."""

from loco.symbolic import division
from loco.symbolic.expr import Atom, Dim, Expr, Extremum, FloorDiv, Max, Monomial, Symbol, all_terms

_MAX_TERMS_TO_SEARCH = 32


def format_expr(expr: Expr) -> str:
    """Python source for `expr`."""
    if isinstance(expr, Atom):
        return _atom(expr)
    if len(expr.terms) == 1 and expr.constant < 0:
        [((atom, *others), coefficient)] = expr.terms.items()
        if isinstance(atom, FloorDiv) and coefficient == 1 and not others:
            numerator, divisor = atom.args
            if isinstance(numerator, Expr) and numerator.constant and isinstance(divisor, int):
                return f"({numerator + expr.constant * divisor})//{divisor}"
    remainders, rest = split_remainders(expr)
    parts = remainders + [(c, _factors(m)) for m, c in all_terms(rest).items()]
    has_positive_term = any(coefficient > 0 for coefficient, factors in parts if factors)
    parts.sort(key=lambda part: (has_positive_term and not part[1], part[0] < 0))
    text = ""
    for coefficient, factors in parts:
        bare = len(factors) == 1 and abs(coefficient) == 1 and (bool(text) or coefficient > 0)
        words = [word if bare or tight else f"({word})" for word, tight in factors]
        if abs(coefficient) != 1 or not words:
            words.insert(0, str(abs(coefficient)))
        sign = (" - " if text else "-") if coefficient < 0 else (" + " if text else "")
        text += sign + "*".join(words)
    return text


Factor = tuple[str, bool]  # source, and whether it binds tighter than `*`


def split_remainders(expr: Expr) -> tuple[list[tuple[int, list[Factor]]], Dim]:
    """Take out each multiple of an `x % d`, where that shortens the expression."""
    found: list[tuple[int, list[Factor]]] = []
    rest: Dim = expr
    if not expr.depth or not 1 < len(expr.terms) <= _MAX_TERMS_TO_SEARCH:
        return found, rest
    quotients = [(m, a) for m in expr.terms for a in m if isinstance(a, FloorDiv)]
    for monomial, atom in sorted(quotients, key=lambda pair: -pair[1].depth):
        terms = all_terms(rest)
        if monomial not in terms:
            continue
        numerator, divisor = atom.args
        weight = division.divide_terms({monomial: -terms[monomial]}, (atom,))
        multiple = division.exact_quotient(weight, divisor)
        if multiple is None:
            continue
        shorter = rest - multiple * (numerator - divisor * atom)
        if len(all_terms(shorter).keys() - {()}) <= len(terms.keys() - {()}) - 2:
            [(factors, coefficient)] = all_terms(multiple).items()
            remainder = f"{_grouped(numerator)} % {_grouped(divisor)}", False
            found.append((coefficient, [*_factors(factors), remainder]))
            rest = shorter
    return found, rest


def _factors(monomial: Monomial) -> list[Factor]:
    return [(str(a), False) if isinstance(a, FloorDiv) else (_grouped(a), True) for a in monomial]


def _atom(atom: Atom) -> str:
    if isinstance(atom, Symbol):
        return atom.name
    if isinstance(atom, FloorDiv):
        return "//".join(map(_grouped, atom.args))
    return f"{'max' if isinstance(atom, Max) else 'min'}({', '.join(map(str, atom.args))})"


def _grouped(dim: Dim) -> str:
    if isinstance(dim, Symbol):
        tight = not dim.is_spelt
    else:
        tight = dim >= 0 if isinstance(dim, int) else isinstance(dim, Extremum)
    return str(dim) if tight else f"({dim})"
