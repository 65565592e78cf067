"""Comparisons of expressions, joined by `and` and `or`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NoReturn, TypeAlias

import attrs

from loco.symbolic.expr import Dim, Expr, Symbol, from_terms, substitute
from loco.symbolic.printing import split_remainders


class Condition:
    """A statement about symbols. Combine with `&` and `|`; `negate` gives the opposite."""

    __slots__ = ()

    @property
    def symbols(self) -> list[Symbol]:
        """The symbols that it mentions."""
        raise NotImplementedError

    @property
    def divisors(self) -> list[Expr]:
        """The formulas that it divides by. It means nothing in a run where one is zero."""
        raise NotImplementedError

    def map(self, change: Callable[[Expr], Dim]) -> Claim:
        """The same statement about changed expressions."""
        raise NotImplementedError

    def substitute(self, values: Mapping[Symbol, Dim] | Mapping[str, Dim]) -> Claim:
        """Replace symbols. With a number for each, the result is True or False."""
        return self.map(lambda expr: substitute(expr, values))

    def __and__(self, other: Claim) -> Claim:
        return all_of((self, other))

    def __or__(self, other: Claim) -> Claim:
        return any_of((self, other))

    __rand__ = __and__
    __ror__ = __or__

    def __bool__(self) -> NoReturn:
        raise TypeError(f"whether {self} depends on the run; ask `proves`, or `require` it")


Claim: TypeAlias = bool | Condition
"""A condition, or its truth where plain numbers were compared."""


@attrs.frozen(repr=False)
class Relation(Condition):
    """`expr OPERATOR 0`."""

    expr: Expr
    operator: Literal[">=", "==", "!="]

    @property
    def symbols(self) -> list[Symbol]:
        return self.expr.symbols

    @property
    def divisors(self) -> list[Expr]:
        return self.expr.divisors

    def map(self, change: Callable[[Expr], Dim]) -> Claim:
        changed = change(self.expr)
        if self.operator == ">=":
            return non_negative(changed)
        return equal(changed, 0) if self.operator == "==" else unequal(changed, 0)

    def __repr__(self) -> str:
        terms, constant = self.expr.terms, self.expr.constant
        flipped = {">=": "<=", "==": "==", "!=": "!="}[self.operator]
        remainders, rest = split_remainders(self.expr)
        if remainders:  # moving terms across would tear an `x % d` apart
            if remainders[0][0] < 0:
                return f"{rest - self.expr} {flipped} {rest}"
            return f"{self.expr - rest} {self.operator} {-rest}"
        added = from_terms({monomial: c for monomial, c in terms.items() if c > 0})
        taken = from_terms({monomial: -c for monomial, c in terms.items() if c < 0})
        if added == 0:
            return f"{taken} {flipped} {constant}"
        if taken == 0 or constant < 0:
            return f"{added} {self.operator} {taken - constant}"
        return f"{added + constant} {self.operator} {taken}"


@attrs.frozen(repr=False, cache_hash=True)
class Junction(Condition):
    """Several conditions, of which all or any must hold."""

    parts: tuple[Condition, ...]
    word: Literal["and", "or"]

    @property
    def symbols(self) -> list[Symbol]:
        return list(dict.fromkeys(symbol for part in self.parts for symbol in part.symbols))

    @property
    def divisors(self) -> list[Expr]:
        return [divisor for part in self.parts for divisor in part.divisors]

    def map(self, change: Callable[[Expr], Dim]) -> Claim:
        return junction(self.word, (part.map(change) for part in self.parts))

    def __repr__(self) -> str:
        texts = [f"({part})" if isinstance(part, Junction) else str(part) for part in self.parts]
        return f" {self.word} ".join(texts)


def non_negative(dim: Dim) -> Claim:
    """`dim >= 0`."""
    if not isinstance(dim, Expr):
        return dim >= 0
    return Relation(_divided(dim, math.gcd(*dim.terms.values())), ">=")


def equal(first: Dim, second: Dim) -> Claim:
    """The two dims have the same value. (`==` only says whether they have the same form.)"""
    difference = 0 if first is second else first - second
    if not isinstance(difference, Expr):
        return difference == 0
    common = math.gcd(*difference.terms.values())
    if difference.constant % common:
        return False
    leading = next(iter(difference.terms.values()))
    return Relation(_divided(difference, common if leading > 0 else -common), "==")


def unequal(first: Dim, second: Dim) -> Claim:
    """The two dims have different values."""
    return negate(equal(first, second))


def _divided(expr: Expr, divisor: int) -> Expr:
    if divisor == 1:
        return expr
    result = from_terms({m: c // divisor for m, c in expr.terms.items()}, expr.constant // divisor)
    assert isinstance(result, Expr)
    return result


def negate(claim: Claim) -> Claim:
    """The opposite of a claim."""
    if isinstance(claim, Junction):
        return junction("or" if claim.word == "and" else "and", map(negate, claim.parts))
    if not isinstance(claim, Relation):
        return not claim
    if claim.operator == ">=":
        return claim.expr < 0
    return Relation(claim.expr, "!=" if claim.operator == "==" else "==")


def junction(word: Literal["and", "or"], claims: Iterable[Claim]) -> Claim:
    """Join claims, reading no further than one that settles the matter."""
    neutral = word == "and"
    parts: dict[Condition, None] = {}
    for claim in claims:
        if isinstance(claim, Junction) and claim.word == word:
            parts.update(dict.fromkeys(claim.parts))
        elif isinstance(claim, Condition):
            parts[claim] = None
        elif claim != neutral:
            return not neutral
    if len(parts) > 1:
        return Junction(tuple(parts), word)
    return next(iter(parts), neutral)


def all_of(claims: Iterable[Claim]) -> Claim:
    """Every claim holds."""
    return junction("and", claims)


def any_of(claims: Iterable[Claim]) -> Claim:
    """At least one claim holds."""
    return junction("or", claims)


def parts_of(claim: Condition, word: str) -> tuple[Condition, ...]:
    """The claim read as a junction by `word`, perhaps of one part."""
    return claim.parts if isinstance(claim, Junction) and claim.word == word else (claim,)
