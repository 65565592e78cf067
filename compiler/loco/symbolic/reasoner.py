"""The questions that shape arithmetic may ask, and the conditions that it may state."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal

from loco.errors import ShapeError
from loco.symbolic.conditions import Claim, Condition, Junction, Relation, equal, parts_of
from loco.symbolic.expr import Dim, Expr, Symbol, symbols_of
from loco.symbolic.facts import Facts
from loco.symbolic.solving import has_extremum, solved

MAX_CONDITION_SIZE = 40
_ORDINARY_SIZES = (1, 1024)

Kind = Literal["requires", "defines", "assumes", "bounds", "trusts"]
Statement = tuple[Kind, Condition]

ASSUMPTIONS: tuple[Kind, ...] = ("assumes", "bounds", "trusts")
"""That an input is not empty, that a size fits its dtype, and that a file is right about a size."""

Assume = bool | Literal["bounds"]
"""Whether assumptions may be made; "bounds" allows only upper bounds on sizes."""


class Reasoner:
    """Proves, requires and assumes claims about dims, and mints symbols.

    Every function in `loco.shapes` and `loco.kernels` takes one. A rule's context is one.

    Args:
        assume: Whether assumptions may be made.

    Attributes:
        statements: What was required or assumed so far and did not already follow.
        minted: The symbols that `fresh` has made.
    """

    def __init__(self, *, assume: Assume = True) -> None:
        self.facts = Facts()
        self.statements: list[Statement] = []
        self._may_assume = assume
        self._declared: set[Symbol] = set()
        self._suppositions = 0
        self.minted: list[Symbol] = []
        self._serial = -1
        self._has_doubts = False

    def declare(self, conditions: Iterable[Condition]) -> None:
        """Take the user's word for some conditions. Nothing is assumed about their symbols."""
        for condition in conditions:
            self._declared.update(condition.symbols)
            if not self.facts.learn(condition):
                raise ShapeError(f"the declared condition {condition} can never hold")

    def simplify(self, dim: Dim) -> Dim:
        """The plainest form of `dim` under what is known."""
        return self.facts.simplify(dim)

    def decide(self, claim: Claim) -> bool | None:
        """True or False if every valid run agrees on the claim, otherwise None."""
        return self.facts.decide(claim)

    def plainest(self, claim: Claim) -> Claim:
        """The plainest claim that holds in the same valid runs."""
        return self.facts.tidy(self._solved(claim))

    def _solved(self, claim: Claim) -> Claim:
        """Solving is exact, and much faster than the prover is on nested extrema."""
        if not isinstance(claim, Condition) or not has_extremum(claim):
            return claim
        return solved(claim.map(self.facts.simplify), self.facts)

    def proves(self, claim: Claim) -> bool:
        """Whether the claim is known to hold in every valid run."""
        return claim is True or self.facts.reduce(claim) is True

    def require(self, claim: Claim, reason: str = "") -> None:
        """State something that no valid run breaks. It is a fact from then on.

        Raises:
            ShapeError: If it cannot hold, or holds only for empty inputs.
        """
        if claim is True:
            return
        if fault := self._try_require(claim):
            needs = f"needs {claim}, which {fault}" if isinstance(claim, Condition) else ""
            raise ShapeError(": ".join(filter(None, (reason, needs))) or "a requirement fails")

    def require_of(self, claim: Claim, first: Dim, second: Dim, reason: str) -> None:
        """Like `require`, for a claim that two dims agree in some way; an error traces both."""
        if claim is not True and (fault := self._try_require(claim)):
            detail = f" (this {fault})" if isinstance(claim, Condition) else ""
            raise ShapeError(f"{reason}: {first} and {second}{detail}", clash=(first, second))

    def unify(self, first: Dim, second: Dim, what: str = "dims") -> Dim:
        """Require two dims to be equal, and return the plainer one."""
        if first == second:
            return first
        self.require_of(equal(first, second), first, second, f"{what} differ")
        return min(self.simplify(first), self.simplify(second), key=_plainness)

    def assume(self, claim: Claim) -> bool:
        """Assume the claim if it follows from named inputs being non-empty; say if it now holds."""
        reduced = self.facts.reduce(claim)
        if not isinstance(reduced, Condition):
            return reduced
        if self._may_assume is not True or self._given_non_empty(reduced) is not True:
            return False
        self._has_doubts = True
        return self._state("assumes", self.facts.tidy(reduced))

    def assume_at_most(self, size: Dim, limit: int) -> bool:
        """Assume that a size stays where its dtype holds it exactly; say whether that now holds."""
        reduced = self.facts.reduce(size <= limit)
        if not isinstance(reduced, Condition):
            return reduced
        is_capped = all(s in self._declared and self.facts.bounds(s)[1] for s in reduced.symbols)
        if not self._may_assume or is_capped or self._given_non_empty(reduced) is False:
            return False
        self._has_doubts |= bool(reduced.divisors) or not all(
            reduced.substitute(dict.fromkeys(reduced.symbols, size)) for size in _ORDINARY_SIZES
        )
        return self._state("bounds", reduced)

    def fresh(self, low: int | None = 0, high: Dim | None = None) -> Dim:
        """Mint a symbol for a size that depends on data. `low=None` allows negative values."""
        return self._mint(self._next_serial(), low, high)

    def _mint(self, serial: int, low: int | None, high: Dim | None) -> Dim:
        if high is not None and (high := self.simplify(high)) == low:
            return high
        self.minted.append(Symbol(f"unk{serial}", low, high, serial))
        return self.minted[-1]

    def _next_serial(self) -> int:
        self._serial += 1
        while Symbol(f"unk{self._serial}") in self.facts.order:
            self._serial += 1
        return self._serial

    @contextmanager
    def supposing(self, claim: Claim = True) -> Iterator[bool]:
        """Reason about runs in which `claim` holds; yields whether there may be any.

        Requirements stated inside do not escape. Assumptions do, unless the block removes them
        from `statements`; also when it raises, since the error may rest on them.
        """
        outer, self.statements = self.statements, []
        self._suppositions += 1
        try:
            with self.facts.scope():
                yield claim is True or self.facts.learn(claim)
        finally:
            self._suppositions -= 1
            inner, self.statements = self.statements, outer
            for kind, condition in inner:
                if kind == "trusts":
                    self.statements.append((kind, condition))
                elif kind in ASSUMPTIONS:
                    self._state(kind, self.facts.reduce(condition))

    def _try_require(self, claim: Claim) -> str:
        """State a requirement, or say what is wrong with it."""
        claim = self._solved(claim)
        if _is_intricate(claim):  # leaving a requirement out is safe, and it would slow every proof
            return ""
        reduced = self.facts.tidy(claim)
        if reduced is True:
            return ""
        # A branch may exist for the very purpose of handling empty inputs.
        is_open = isinstance(reduced, Condition) and not self._suppositions
        if is_open and self._given_non_empty(reduced) is False:
            return "holds only for empty inputs"
        return "" if self._state("requires", reduced) else "cannot hold"

    def _state(self, kind: Kind, claim: Claim) -> bool:
        if not isinstance(claim, Condition):
            return claim
        if not self.facts.learn(claim):
            return False
        self.statements += [(kind, part) for part in parts_of(claim, "and")]
        return True

    def _given_non_empty(self, claim: Claim) -> bool | None:
        assert isinstance(claim, Condition)
        named = [s for s in claim.symbols if s.serial is None and s not in self._declared]
        if not named:
            return None
        with self.facts.scope():
            for symbol in named:
                if not self.facts.learn(symbol >= 1):
                    return None
            return self.facts.decide(claim)


def _is_intricate(claim: Claim) -> bool:
    if isinstance(claim, Junction):
        return any(map(_is_intricate, claim.parts))
    return (
        isinstance(claim, Relation)
        and claim.expr.size > MAX_CONDITION_SIZE
        and not claim.expr.is_linear
    )


def _plainness(dim: Dim) -> tuple[bool, int]:
    is_minted = any(symbol.serial is not None for symbol in symbols_of(dim))
    return is_minted, dim.size if isinstance(dim, Expr) else 0
