"""The greatest of many polynomials, as a short formula."""

import itertools
import math
import random
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from loco.inference import Analysis
from loco.profiling.sizes import Point
from loco.symbolic import Dim, Facts, maximum, symbols_of
from loco.symbolic.expr import Monomial, all_terms, constant_of, from_terms

Sums: TypeAlias = dict[Dim, int]
"""The greatest constant that is added to each formula. Most sums differ in nothing else."""

_SAMPLES, _SAMPLES_FOR_MERGING = 24, 6
_NEGLIGIBLE = 0.01
_EFFORT, _TOTAL_EFFORT = 800, 6000  # of the prover


class Envelopes:
    """Compares sums of sizes. Only one whose every coefficient is as great counts as greater."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._signs: dict[Monomial, bool] = {(): True}
        self._merges: dict[tuple[Dim, Dim], Dim | None] = {}
        draw = random.Random(0)
        self._points = [Point(analysis, {}, draw) for _ in range(_SAMPLES)]

    def pruned(self, terms: Iterable[Dim]) -> list[Dim]:
        """The terms, less those that another is never below."""
        (first, second), kept = self._points[:2], list[Dim]()
        for term in sorted(terms, key=lambda term: (first.of(term), second.of(term)), reverse=True):
            here = second.of(term)
            if not any(second.of(other) >= here and self._covers(other, term) for other in kept):
                kept.append(term)
        return kept

    def bounded(self, sums: Sums, most: int) -> Sums:
        """About `most` sums at most, of which the greatest is never less than that of `sums`."""
        kept = self.pruned(terms_of(sums))
        while len(kept) > 1:
            excess, merged = self._cheapest_merge(kept)
            if merged is None or (len(kept) <= most and excess > _NEGLIGIBLE):
                break
            kept = self.pruned([merged, *[x for x in kept if not self._covers(merged, x)]])
        return dict(map(split, kept))

    def greatest(self, sums: Sums) -> Dim:
        """The greatest of the sums, in the valid runs in which no input is empty."""
        kept = self.pruned(terms_of(sums))
        values = {term: [point.of(term) for point in self._points] for term in kept}
        tops = list(map(max, zip(*values.values(), strict=True)))
        winners = dict.fromkeys(
            next(t for t in kept if values[t][i] == top) for i, top in enumerate(tops)
        )
        facts, reserve = self._facts_for(kept), _TOTAL_EFFORT
        for term in [term for term in kept if term not in winners]:
            rivals = [w for w in winners if all(map(int.__ge__, values[w], values[term]))]
            for rival in rivals[:2]:
                facts.effort = allowed = min(_EFFORT, reserve)
                is_beaten = facts.decide(rival >= term)
                reserve -= allowed - int(max(facts.effort, 0))
                if is_beaten:
                    break
            else:
                winners[term] = None
        return maximum(*winners)

    def _facts_for(self, terms: Sequence[Dim]) -> Facts:
        symbols, facts = dict.fromkeys(s for term in terms for s in symbols_of(term)), Facts()
        for symbol in symbols:
            low, high = self._analysis.bounds(symbol)
            is_input = symbol.serial is None and high != 0
            facts.learn(symbol >= max(low or 0, is_input) if low is not None else True)
        return facts

    def _covers(self, greater: Dim, lesser: Dim) -> bool:
        first, second = all_terms(greater), all_terms(lesser)
        for monomial in first.keys() | second.keys():
            excess = first.get(monomial, 0) - second.get(monomial, 0)
            if excess < 0 or (excess and not self._is_natural(monomial)):
                return False
        return True

    def _is_natural(self, monomial: Monomial) -> bool:
        if monomial not in self._signs:
            lows = [self._analysis.bounds(atom)[0] for atom in monomial]
            self._signs[monomial] = all(low is not None and low >= 0 for low in lows)
        return self._signs[monomial]

    def _cheapest_merge(self, terms: Sequence[Dim]) -> tuple[float, Dim | None]:
        """A term that covers two, and the share by which it exceeds the greatest of all."""
        points = self._points[:_SAMPLES_FOR_MERGING]
        tops = [max(1, *map(point.of, terms)) for point in points]
        best: tuple[float, Dim | None] = math.inf, None
        for pair in itertools.pairwise(terms):
            if pair not in self._merges:
                self._merges[pair] = self._merged(*pair)
            if (merged := self._merges[pair]) is not None:
                excess = max(p.of(merged) / top for p, top in zip(points, tops, strict=True)) - 1
                best = (excess, merged) if excess < best[0] else best
        return best

    def _merged(self, first: Dim, second: Dim) -> Dim | None:
        a, b = all_terms(first), all_terms(second)
        joined = {m: c for m in {**a, **b} if (c := max(a.get(m, 0), b.get(m, 0)))}
        constant = joined.pop((), 0)
        merged = from_terms(joined, constant)
        return merged if self._covers(merged, first) and self._covers(merged, second) else None


def split(dim: Dim) -> tuple[Dim, int]:
    """A formula without its constant, and that constant."""
    constant = constant_of(dim)
    return dim - constant, constant


def terms_of(sums: Sums) -> list[Dim]:
    """Each sum as one formula."""
    return [rest + constant for rest, constant in sums.items()]


def merge(sums: Sums, others: Iterable[tuple[Dim, int]]) -> None:
    """Enter further sums."""
    for rest, constant in others:
        if sums.get(rest, constant) <= constant:
            sums[rest] = constant
