"""Whether integer arithmetic on sizes stays inside its dtype."""

import math
from collections.abc import Iterator
from fractions import Fraction

from loco.inference.workspace import Workspace
from loco.ir import Node
from loco.symbolic import Dim, Expr, Symbol, product
from loco.symbolic.bounds import interval
from loco.symbolic.division import exact_quotient, without
from loco.symbolic.expr import Atom, FloorDiv, Min, Monomial
from loco.types import DType, TensorType

MAX_ELEMENTS = 2**30 - 1
"""No tensor is taken to have more, and that goes without saying."""
_MAX_NODES_SEARCHED = 64


def fits(context: Workspace, node: Node, item: Expr, dtype: DType) -> bool:
    """Whether the dtype holds an element that `node` computes. That may take an assumption."""
    low, high = dtype.limits
    if high < MAX_ELEMENTS:
        return context.proves(item >= low) and context.proves(item <= high)
    if not low and not context.proves(item >= 0):
        return False
    if _Ceilings(context, []).of(item) <= high:
        return True
    ceilings = _Ceilings(context, list(_measured_counts(context, node)))
    return all(
        ceilings.of(end, upwards=True) <= high or context.assume_at_most(end, high)
        for end in (item, -item)
    )


def _measured_counts(context: Workspace, node: Node) -> Iterator[Expr]:
    """The element counts of the tensors from whose sizes a node's operands are computed."""
    pending, seen = list(node.operands), set(node.operands)
    while pending and len(seen) < _MAX_NODES_SEARCHED:
        value = pending.pop()
        type_ = context.type_with_items(value)
        if not isinstance(type_, TensorType) or not type_.expressions:
            continue
        if type_.items is not None:
            earlier = [x for x in context.sources(value) if x not in seen]
            seen.update(earlier)
            pending += earlier
        elif isinstance(count := product(type_.known_dims or ()), Expr):
            yield count


class _Ceilings:
    """Bounds formulas, given that no size, and none of some counts, passes `MAX_ELEMENTS`."""

    def __init__(self, context: Workspace, counts: list[Expr]) -> None:
        self._facts, self._counts = context.facts, counts
        self._volumes = [
            (monomial, Fraction(MAX_ELEMENTS, coefficient))
            for count in counts
            if count.constant >= 0 and min(count.terms.values()) > 0
            for monomial, coefficient in count.terms.items()
        ]

    def of(self, dim: Dim, *, upwards: bool = False) -> Fraction | int:
        """A bound of the dim's magnitude, or with `upwards` only of its value."""
        if not isinstance(dim, Expr):
            return abs(dim)
        if any(exact_quotient(count, dim) is not None for count in self._counts):
            return MAX_ELEMENTS
        above: Fraction | int = dim.constant
        below: Fraction | int = -dim.constant
        for monomial, coefficient in dim.terms.items():
            most = abs(coefficient) * self._of_product(monomial)
            is_signed = any(interval(self._facts, atom)[0] < 0 for atom in monomial)
            above += most * (is_signed or coefficient > 0)
            below += most * (is_signed or coefficient < 0)
        return above if upwards else max(above, below)

    def _of_product(self, monomial: Monomial) -> Fraction | int:
        best = math.prod(map(self._of_atom, monomial))
        for volume, limit in self._volumes:
            rest = monomial
            for atom in volume:
                shorter = without(rest, (atom,))
                rest = rest if shorter is None else shorter
            if rest != monomial:
                best = min(best, limit * math.prod(map(self._of_atom, rest)))
        return best

    def _of_atom(self, atom: Atom) -> Fraction | int:
        low, high = interval(self._facts, atom)
        if isinstance(low, int) and isinstance(high, int) and max(high, -low) <= MAX_ELEMENTS:
            return max(high, -low)
        if isinstance(atom, Symbol):
            return MAX_ELEMENTS
        if isinstance(atom, FloorDiv):
            numerator, divisor = atom.args
            return Fraction(self.of(numerator), divisor if isinstance(divisor, int) else 1) + (
                low < 0
            )
        return (min if isinstance(atom, Min) and low >= 0 else max)(map(self.of, atom.args))
