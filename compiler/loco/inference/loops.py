"""Inference through a loop, by induction on the number of the trip."""

from collections.abc import Callable, Sequence, Sized
from typing import NamedTuple

from loco.errors import RuleError, ShapeError
from loco.inference.branches import flag_of
from loco.inference.context import Context
from loco.ir import Graph
from loco.symbolic import (
    Claim,
    Dim,
    Expr,
    Symbol,
    all_of,
    any_of,
    ceil_div,
    equal,
    maximum,
    minimum,
    substitute,
    symbols_of,
)
from loco.symbolic.conditions import Relation
from loco.symbolic.division import split_linear
from loco.types import Item, TensorType, Type, join, map_dims

_MAX_TRIALS = 64


class Trip(NamedTuple):
    """What one trip through a loop's body gives.

    Attributes:
        carried: The values for the next trip.
        extras: Values that leave the loop once per trip.
        proceeds: 1 if there is a next trip, 0 if not, a formula for those, or None if unknown.
    """

    carried: Sequence[Type]
    extras: Sequence[Type] = ()
    proceeds: Dim | None = 1


class LoopResult(NamedTuple):
    """What a whole loop gives.

    Attributes:
        finals: The carried values after the last trip.
        extras: The type of each extra on one trip, or None if the body never runs.
        trips: The number of trips.
        invariant: Types that describe the carried values before every trip and after the last.
    """

    finals: Sequence[Type]
    extras: Sequence[Type] | None
    trips: Dim
    invariant: Sequence[Type]


Body = Callable[[Dim, Sequence[Type]], Trip]


def infer_loop(
    context: Context,
    initial: Sequence[Type],
    body: Body,
    *,
    enters: Dim | None = 1,
    limit: Dim | None = None,
) -> LoopResult:
    """Infer a loop. `body` gets the number of the trip and the carried types.

    A dim or value that grows by a fixed step gets its closed form; any other that changes becomes
    a symbol, and a rank that changes becomes unknown.

    Args:
        enters: Whether there is a first trip, in the form of `Trip.proceeds`.
        limit: The most trips that it makes, which must not be negative.
    """
    if enters == 0 or limit == 0:
        return LoopResult(initial, None, 0, initial)
    induction = _Induction(context, initial, body, limit)
    try:
        trip, last = induction.solve()
    except ShapeError:
        if not _can_be_skipped(context, enters, limit):
            raise
        return LoopResult(initial, None, 0, initial)
    count = limit if trip.proceeds == 1 else None
    if last is not None and enters is not None:
        count, enters = _counted(context, last, enters), 1
        count = count if limit is None else minimum(count, limit)
    trips = context.fresh(0, limit) if count is None or enters is None else count * enters
    context.count_trips(induction.index, trips)
    finals = [induction.on_exit(type_, {induction.index: trips}) for type_ in induction.invariant]
    extras = [induction.on_exit(type_, {}) for type_ in trip.extras]
    return LoopResult(finals, extras, trips, induction.invariant)


def _can_be_skipped(context: Context, enters: Dim | None, limit: Dim | None) -> bool:
    """Require that a body which cannot run is never entered, and say if that is possible."""
    if enters is None:
        return True
    try:
        context.require(any_of(equal(count, 0) for count in (enters, limit) if count is not None))
    except ShapeError:
        return False
    return True


def _counted(context: Context, last: Dim, enters: Dim) -> Dim:
    """The trips of a loop that, if it enters at all, stops after trip `max(last, 0)`."""
    if context.facts.reduce(enters >= 1) == context.facts.reduce(last >= 0):
        return maximum(last + 1, 0)
    return enters * (maximum(last, 0) + 1)


def infer_while(
    context: Context,
    condition: Graph,
    body: Graph,
    initial: Sequence[Type],
    captured: Sequence[Type] = (),
) -> Sequence[Type]:
    """Infer `while condition(*carried, *captured): carried = body(*carried, *captured)`."""

    def test(carried: Sequence[Type]) -> Dim | None:
        outputs = context.call(condition, [*carried, *captured])
        if len(outputs) != 1:
            raise ShapeError(f"the condition has {len(outputs)} outputs, where one is needed")
        return flag_of(outputs[0])

    def trip(_: Dim, carried: Sequence[Type]) -> Trip:
        following = context.call(body, [*carried, *captured])
        return Trip(following, (), test(following))

    _check_count(initial, body.outputs)
    loop = infer_loop(context, initial, trip, enters=test(initial))
    with context.supposing():
        test(loop.invariant)  # leaves types in the condition that hold each time it runs
    return loop.finals


def _check_count(carried: Sized, following: Sized) -> None:
    if len(carried) != len(following):
        raise ShapeError(f"the body takes {len(carried)} carried values but gives {len(following)}")


class _Induction:
    """Guesses types for trip `index`, and weakens the guess until one trip leads to the next."""

    def __init__(
        self, context: Context, initial: Sequence[Type], body: Body, limit: Dim | None
    ) -> None:
        self._context, self._body, self._limit = context, body, limit
        self._first_local = len(context.minted)
        index = context.fresh()
        assert isinstance(index, Symbol)
        self.index = index
        self.invariant = list(initial)
        self._wildcards: set[Dim] = set()

    def solve(self) -> tuple[Trip, Dim | None]:
        """A trip under the final invariant, and the number of the last trip if that is known."""
        context = self._context
        for _ in range(_MAX_TRIALS):
            try:
                with context.supposing(self._is_a_real_trip()):
                    trip = self._body(self.index, self.invariant)
                    _check_count(self.invariant, trip.carried)
                    weaker = list(map(self._weakened, self.invariant, trip.carried))
                    if weaker == self.invariant:
                        last = self._last_trip(trip.proceeds)
                        break
                    context.statements.clear()  # a failed guess leaves no assumptions behind
            except ShapeError:
                weaker = [map_dims(type_, self._without_guess) for type_ in self.invariant]
                if weaker == self.invariant:
                    raise
            self.invariant = weaker
        else:
            raise RuleError(f"a loop's types still change after {_MAX_TRIALS} trials")
        return trip, last

    def on_exit(self, type_: Type, known: dict[Symbol, Dim]) -> Type:
        """A type as seen from outside, where the symbols of one trip have no meaning."""
        local = set(self._context.minted[self._first_local :]) - known.keys()
        if not isinstance(type_, TensorType) or type_.known_dims is None:
            return map_dims(type_, lambda expr: self._outside(expr, known, local))
        dims = [self._outside(dim, known, local) for dim in type_.known_dims]
        items = type_.items and tuple(self._item_outside(x, known, local) for x in type_.items)
        items = items if dims == list(type_.known_dims) else None
        return type_.resized(dims, items)

    def _outside(self, dim: Dim, known: dict[Symbol, Dim], local: set[Symbol]) -> Dim:
        return (
            substitute(dim, known) if local.isdisjoint(symbols_of(dim)) else self._context.fresh()
        )

    def _item_outside(self, item: Item, known: dict[Symbol, Dim], local: set[Symbol]) -> Item:
        if isinstance(item, Expr):
            return substitute(item, known) if local.isdisjoint(item.symbols) else None
        return item if isinstance(item, int | float) else None

    def _is_local(self, dim: Dim) -> bool:
        return not set(self._context.minted[self._first_local :]).isdisjoint(symbols_of(dim))

    def _is_a_real_trip(self) -> Claim:
        tensors = [type_ for type_ in self.invariant if isinstance(type_, TensorType)]
        sizes = [dim >= 0 for tensor in tensors for dim in tensor.known_dims or ()]
        return all_of([*sizes, self._limit is None or self.index < self._limit])

    def _shifted(self, type_: Type, step: int) -> Type:
        return map_dims(type_, lambda expr: substitute(expr, {self.index: self.index + step}))

    def _weakened(self, guess: Type, following: Type) -> Type:
        joined = join(self._shifted(guess, 1), following, self._merge_dims, self._closed_form)
        return self._shifted(joined, -1)

    def _closed_form(self, expected: Dim, found: Dim) -> Dim | None:
        """A formula for the next trip that explains `found`, if there is one."""
        if expected in self._wildcards or self._context.proves(equal(expected, found)):
            return expected
        step = self._context.simplify(found - expected)
        if self._is_local(expected) or self._is_local(step):
            return None
        return expected + step * (self.index + 1)

    def _merge_dims(self, expected: Dim, found: Dim) -> Dim:
        formula = self._closed_form(expected, found)
        return self._wildcard(0) if formula is None else formula

    def _without_guess(self, expr: Expr) -> Dim:
        return self._wildcard(None) if self.index in expr.atoms else expr

    def _wildcard(self, low: int | None) -> Dim:
        symbol = self._context.fresh(low)
        self._wildcards.add(symbol)
        return symbol

    def _last_trip(self, proceeds: Dim | None) -> Dim | None:
        """The trip from which on `proceeds` is 0, if the loop stops on a counter."""
        if not isinstance(proceeds, Expr):
            return 0 if proceeds == 0 else None
        claim = self._context.facts.reduce(proceeds >= 1)
        if not isinstance(claim, Relation) or claim.operator != ">=":
            return None
        slope, rest = split_linear(claim.expr, self.index) or (0, 0)
        if not isinstance(slope, int) or slope >= 0 or self._is_local(rest):
            return None
        return ceil_div(rest + 1, -slope)
