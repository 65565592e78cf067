"""Sample runs that meet the facts. What is false in one has no proof, so none is looked for."""

import zlib
from collections.abc import Callable, Sequence

from loco.symbolic.conditions import Relation
from loco.symbolic.expr import Expr, Symbol, symbols_of
from loco.symbolic.store import Interval, Store
from loco.symbolic.valuation import Valuation

# How far above its least value a symbol lies in each run: at least so far, and less than so much
# further. Symbols differ within a run, so that none looks equal to another.
_OFFSETS = ((0, 1), (1, 7), (16, 97), (2000, 9973))
_MAX_FACTS = 48


def witnesses(store: Store, expr: Expr, bounds: Callable[[Symbol], Interval]) -> list[Valuation]:
    """Runs that meet each relation which a search for a bound of `expr` could come to use."""
    key = witnesses, *expr.symbols
    found: list[Valuation] | None = store.cache.get(key)
    if found is None:
        if Valuation not in store.cache:
            store.cache[Valuation] = [_run(store, bounds, *offsets) for offsets in _OFFSETS]
        runs, related = store.cache[Valuation], _related(store, expr.symbols)
        found = store.cache[key] = [r for r in runs if related and _meets(r, bounds, *related)]
    return found


def refutes(runs: Sequence[Valuation], expr: Expr, least: float) -> bool:
    """Whether `expr` is below `least` in one of the runs."""
    for run in runs:
        try:
            if run[expr] < least:
                return True
        except ZeroDivisionError:  # so the run is not valid
            pass
    return False


def _run(store: Store, bounds: Callable[[Symbol], Interval], offset: int, spread: int) -> Valuation:
    def size_of(symbol: Symbol) -> int:
        low, high = bounds(symbol)
        size = low if isinstance(low, int) else -offset - 1
        size += offset + zlib.crc32(symbol.name.encode(errors="replace"), offset) % spread
        size = int(min(size, high, high if symbol.high is None else run[symbol.high]))
        modulus, remainder = store.congruences.get(symbol, (1, 0))
        return size + (remainder - size) % modulus

    run = Valuation(size_of)
    return run


def _related(store: Store, symbols: list[Symbol]) -> tuple[list[Symbol], set[Relation]] | None:
    """The symbols and relations that are linked to these, unless there are too many."""
    facts: set[Relation] = set()
    seen = list(symbols)
    for symbol in seen:
        new = {x for x in store.watched.get(symbol, ()) if isinstance(x, Relation)} - facts
        facts |= new
        if len(facts) > _MAX_FACTS:
            return None
        seen += {*symbols_of(symbol.high), *[s for x in new for s in x.symbols]}.difference(seen)
    return seen, facts


def _meets(
    run: Valuation,
    bounds: Callable[[Symbol], Interval],
    symbols: list[Symbol],
    facts: set[Relation],
) -> bool:
    try:
        for symbol in symbols:
            low, high = bounds(symbol)
            if (
                not low
                <= run[symbol]
                <= (high if symbol.high is None else min(high, run[symbol.high]))
            ):
                return False
        return all(map(run.truth, facts))
    except ZeroDivisionError:
        return False
