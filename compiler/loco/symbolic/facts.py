"""A growing set of conditions, and what follows from them."""

from collections.abc import Iterable

from loco.symbolic.bounds import INF, interval, lower_bound
from loco.symbolic.conditions import (
    Claim,
    Condition,
    Junction,
    Relation,
    equal,
    junction,
    parts_of,
    unequal,
)
from loco.symbolic.expr import Atom, Dim, Expr, Monomial, Symbol, from_terms
from loco.symbolic.periodic import read_congruence
from loco.symbolic.prover import is_recorded, reduce
from loco.symbolic.simplify import simplify
from loco.symbolic.store import Store

_MAX_CONSEQUENCES = 256  # per new fact; stopping early loses precision, never soundness
_MAX_RECHECKS = 12
_MAX_PARTS_TO_COMPARE = 6


class Facts(Store):
    """What is known about symbols: a three-valued prover and a simplifier.

    Args:
        order: Named symbols, oldest first. Of two that are equal, the older one is kept.
    """

    def __init__(self, order: Iterable[Symbol] = ()) -> None:
        super().__init__()
        self.order = {symbol: index for index, symbol in enumerate(order)}

    def simplify(self, dim: Dim) -> Dim:
        """A simpler expression with the same value in every run that meets the facts."""
        return simplify(self, dim)

    def bounds(self, dim: Dim) -> tuple[int | None, int | None]:
        """Numbers that `dim` stays between, inclusive; None where it has no known bound."""
        dim = simplify(self, dim)
        low, high = lower_bound(self, dim), -lower_bound(self, -dim)
        return (low if isinstance(low, int) else None), (high if isinstance(high, int) else None)

    def reduce(self, claim: Claim) -> Claim:
        """True, False, or the plainest condition that is equivalent under the facts."""
        result = reduce(self, claim)
        if not isinstance(result, Condition):
            return result
        if self.watched:
            if is_recorded(self, result):
                return True
            if isinstance(result, Relation) and result.operator == "==":
                return False if is_recorded(self, Relation(result.expr, "!=")) else result
        return result

    def decide(self, claim: Claim) -> bool | None:
        """Whether the claim holds in every run, in none, or (None) neither could be shown."""
        result = self.reduce(claim)
        return None if isinstance(result, Condition) else result

    def tidy(self, claim: Claim) -> Claim:
        """Like `reduce`, and also drop each part that the other parts make redundant."""
        result = self.reduce(claim)
        if not isinstance(result, Junction) or len(result.parts) > _MAX_PARTS_TO_COMPARE:
            return result
        if self.effort <= 0:
            return result
        if any(not self.decide(unequal(divisor, 0)) for divisor in result.divisors):
            return result  # one part may be the guard of another's division
        word = result.word
        kept = [self.tidy(part) for part in result.parts]
        for part in reversed(kept.copy()):
            others = junction(word, (other for other in kept if other is not part))
            given, goal = (others, part) if word == "and" else (part, others)
            with self.scope():
                possible = self.learn(given, rechecks=2)
                if not possible and word == "and":
                    return False
                if not possible or self.decide(goal):
                    kept = [other for other in kept if other is not part]
        return junction(word, kept)

    def learn(self, claim: Claim, rechecks: int = _MAX_RECHECKS) -> bool:
        """Take the claim as true from now on. False means that it contradicts the facts.

        Args:
            rechecks: How many earlier facts about each of its symbols to look at again.
        """
        pending = [claim]
        for _ in range(_MAX_CONSEQUENCES):
            if not pending:
                break
            condition = self.reduce(pending.pop())
            if not isinstance(condition, Condition):
                if not condition:
                    return False
            elif len(parts := parts_of(condition, "and")) > 1:
                pending += reversed(parts)
            else:
                pending += self._record(condition, rechecks)
        return True

    def define(self, symbol: Symbol, expr: Expr) -> None:
        """Let a new symbol stand for `expr` from now on."""
        monomial = max(expr.terms, key=_complexity)
        self._rewrite(expr - symbol, monomial)

    def _record(self, condition: Condition, rechecks: int) -> list[Claim]:
        """Enter an undecided condition in the tables, and return what may now say more."""
        if isinstance(condition, Junction):  # alternatives decide nothing else
            self._watch(condition)
            return []
        affected: list[Claim] = [
            fact
            for symbol in condition.symbols
            for fact in self.watched.get(symbol, ())[-rechecks:]
            if self.effort > 0
        ]
        if isinstance(condition, Relation) and condition.operator == ">=":
            affected += self._record_inequality(condition)
        elif isinstance(condition, Relation) and condition.operator == "==":
            affected += self._record_equation(condition)
        else:
            self._watch(condition)
        return affected

    def _watch(self, condition: Condition) -> None:
        for symbol in condition.symbols:
            self.append(self.watched, symbol, condition)

    def _record_inequality(self, relation: Relation) -> list[Claim]:
        expr = relation.expr
        (atom, *others), coefficient = next(iter(expr.terms.items()))
        if len(expr.terms) == 1 and not others:
            low, high = interval(self, atom)
            ends = (-expr.constant, high) if coefficient > 0 else (low, expr.constant)
            self.write(self.intervals, atom, ends)
            if not isinstance(atom, Symbol):
                self._watch(relation)
            return []
        is_tight = lower_bound(self, -expr, 0) >= 0
        for monomial in expr.terms:
            self.append(self.non_negative, monomial, expr)
        self._watch(relation)
        tight = equal(expr, 0)
        return self._record_equation(tight) if is_tight and isinstance(tight, Relation) else []

    def _record_equation(self, relation: Relation) -> list[Claim]:
        if congruence := read_congruence(relation):
            symbol, modulus, remainder = congruence
            if modulus % self.congruences.get(symbol, (1, 0))[0] == 0:
                self.write(self.congruences, symbol, (modulus, remainder))
            self._watch(relation)
            return []
        expr = relation.expr
        monomial = max(expr.terms, key=lambda monomial: self._urge_to_eliminate(expr, monomial))
        atom = monomial[0]
        low, high = interval(self, atom)
        replacement = self._rewrite(expr, monomial)
        if replacement is None or not isinstance(atom, Symbol):
            self._watch(relation)
        if replacement is None:
            for signed in (expr, -expr):
                for term in expr.terms:
                    self.append(self.non_negative, term, signed)
            return []
        # What was known of the atom now has to be said of its replacement.
        inherited: list[Claim] = []
        if low > -INF:
            inherited.append(replacement >= int(low))
        if high < INF:
            inherited.append(replacement <= int(high))
        return inherited

    def _rewrite(self, expr: Dim, monomial: Monomial) -> Dim | None:
        """Use `expr == 0` to remove one term. Return the replacement if that is a whole atom."""
        assert isinstance(expr, Expr)
        scale = expr.terms[monomial]
        rest = from_terms({monomial: scale}) - expr
        if scale < 0:
            scale, rest = -scale, -rest
        if isinstance(rest, Expr) and rest.atoms.issuperset(monomial):
            return None
        if scale == 1 and len(monomial) == 1:
            self.write(self.replacements, monomial[0], rest)
            return rest
        self.append(self.term_rewrites, monomial[0], (monomial, scale, rest))
        return None

    def _urge_to_eliminate(self, expr: Expr, monomial: Monomial) -> tuple[object, ...]:
        """Minted symbols go first, the newest first; then a named symbol that stands alone."""
        serials = [s.serial for atom in monomial for s in atom.symbols if s.serial is not None]
        coefficient, (atom, *others) = expr.terms[monomial], monomial
        solvable = isinstance(atom, Symbol) and not others and not _recurs(expr, atom)
        solvable = solvable and (abs(coefficient) == 1 or bool(serials))
        # `total == past + seq` defines total, rather than seq as a difference.
        alone = sum((c > 0) == (coefficient > 0) for c in expr.terms.values()) == 1
        alone = solvable and alone and expr.constant * coefficient <= 0
        age = self.order.get(atom, -1) if isinstance(atom, Symbol) else -1
        is_spelt = isinstance(atom, Symbol) and solvable and atom.is_spelt
        return max(serials, default=-1), is_spelt, solvable, alone, _complexity(monomial), age


def _complexity(monomial: Monomial) -> tuple[int, int]:
    return max(atom.depth for atom in monomial), sum(atom.size for atom in monomial)


def _recurs(expr: Expr, symbol: Atom) -> bool:
    if not expr.depth and len(next(iter(expr.terms))) == 1:
        return False
    return any(symbol in atom.atoms for m in expr.terms if m != (symbol,) for atom in m)
