"""The bytes of values, and sizes at which formulas can be compared."""

import math
import random
from collections.abc import Iterable, Mapping

from loco.inference import Analysis
from loco.symbolic import Dim, Expr, Facts, Symbol, ceil_div, product, substitute, symbols_of, total
from loco.symbolic.expr import Atom, FloorDiv, constant_of
from loco.types import OptionalType, SequenceType, TensorType, Type

USUAL_SIZE = 32


def bytes_of(type_: Type) -> Dim | None:
    """The room that a value takes, or None if no formula has it."""
    if isinstance(type_, OptionalType):
        return bytes_of(type_.element)
    if isinstance(type_, SequenceType) and type_.tensors is not None:
        parts = list(map(bytes_of, type_.tensors))
        return None if None in parts else total(part for part in parts if part is not None)
    if isinstance(type_, SequenceType) and type_.dims is not None and type_.length is not None:
        dims = [dim for dim in type_.dims if dim is not None]
        is_known = len(dims) == len(type_.dims)
        return bytes_of(TensorType(type_.dtype, (type_.length, *dims))) if is_known else None
    if not isinstance(type_, TensorType) or type_.known_dims is None:
        return None
    bits = type_.dtype and type_.dtype.bits
    return ceil_div(product(type_.dims) * bits, 8) if bits else None


def capacity_of(type_: Type, analysis: Analysis) -> Dim | None:
    """Like `bytes_of`, with each size that depends on data at its bound, if it has one."""
    if isinstance(type_, TensorType) and type_.known_dims is not None:
        type_ = type_.with_dims([_ceiling(dim, analysis) for dim in type_.dims])
    return bytes_of(type_)


def _ceiling(dim: Dim, analysis: Analysis) -> Dim:
    minted = [symbol for symbol in symbols_of(dim) if symbol.serial is not None]
    if not minted:
        return dim
    highs = {s: s.high for s in minted if s.high is not None and _is_real(s.high)}
    if highs and analysis.proves(dim <= (raised := substitute(dim, highs))):
        return _ceiling(raised, analysis)
    high = Facts().bounds(dim)[1]  # what the graph merely tolerates is far too much
    return high if high is not None and _is_real(high) else dim


def _is_real(bound: Dim) -> bool:
    """Exporters spell "no limit" as the greatest integer."""
    return constant_of(bound) < 2**31 - 1


class Point(dict[Atom, int]):
    """A size for each symbol, with the value of each formula there.

    A symbol that is not `given` gets the usual size, or a random one, within its bounds.
    """

    def __init__(
        self, analysis: Analysis, given: Mapping[str, int], draw: random.Random | None = None
    ) -> None:
        self._analysis, self._given, self._draw = analysis, given, draw
        self._values: dict[Expr, int] = {}

    def __missing__(self, atom: Atom) -> int:
        if not isinstance(atom, Symbol):
            args = list(map(self.of, atom.args))
            is_undefined = isinstance(atom, FloorDiv) and not args[1]
            size = 0 if is_undefined else constant_of(atom.rebuild(args))
        elif atom.name in self._given:
            size = self._given[atom.name]
        else:
            low, high = self._analysis.bounds(atom)
            size = round(2 ** self._draw.uniform(0, 10)) if self._draw else USUAL_SIZE
            if atom.high is not None:
                size = min(size, self.of(atom.high))
            size = max(size if high is None else min(size, high), low or 0)
        self[atom] = size
        return size

    def of(self, dim: Dim) -> int:
        """The value of a formula."""
        if not isinstance(dim, Expr):
            return dim
        if dim not in self._values:
            terms = (c * math.prod(map(self.__getitem__, m)) for m, c in dim.terms.items())
            self._values[dim] = dim.constant + sum(terms)
        return self._values[dim]


def usual_point(analysis: Analysis, sizes: Iterable[Dim], given: Mapping[str, int]) -> Point:
    """The usual sizes, with a dim that is too small for the graph doubled until it is not."""
    formulas, chosen = [size for size in sizes if isinstance(size, Expr)], dict(given)
    for _ in range(6):
        point = Point(analysis, chosen)
        small = {s for size in formulas if point.of(size) <= 0 for s in size.symbols}
        grown = {s.name: 2 * point[s] for s in small if s.name not in given and s.serial is None}
        if not grown:
            break
        chosen |= grown
    return point
