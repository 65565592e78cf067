"""Integer expressions in a normal form.

An expression is a constant plus a sum of integer multiples of monomials. A monomial is a product
of atoms, and an atom is a symbol, a floor division, a min or a max. `x % d` is stored as
`x - d*(x//d)`, which makes the identities between the two fall out of plain addition.
Everything here holds for all integers; what needs bounds is done by `Facts.simplify`.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Any, ClassVar, NoReturn, TypeAlias

from loco import symbolic  # the operators call modules that build on this one
from loco.errors import LimitError, LocoError
from loco.symbolic.interning import InternTable

MAX_DEPTH = 64
MAX_SIZE = 100_000
MAX_BITS = 4096
MAX_PRODUCT_TERMS = 4096
_LIMITS = f"a formula may nest {MAX_DEPTH} deep, with {MAX_SIZE} parts and {MAX_BITS}-bit numbers"

_interned: InternTable[Any] = InternTable()


class ExpressionTooLargeError(LimitError):
    """An expression grew past the limits on size or nesting."""


class Expr:
    """A symbolic integer. Equal normal forms are one object, so `==` compares forms.

    `+ - * // %` follow Python's integers. `< <= > >=` build a `Condition`.
    """

    __slots__ = (
        *("__weakref__", "_atoms", "_text", "bits", "constant", "depth", "is_signed", "size"),
        "terms",
    )
    __array_priority__ = 1
    terms: Terms
    constant: int
    depth: int  # of nested atoms
    size: int  # in atoms
    bits: int  # of its longest number
    is_signed: bool  # whether it has a symbol that may be negative
    _atoms: frozenset[Atom] | None
    _text: str | None

    @property
    def atoms(self) -> frozenset[Atom]:
        """Every atom in the expression, at any depth."""
        if self._atoms is None:
            found = {atom for monomial in self.terms for atom in monomial}
            nested = [arg for atom in found for arg in atom.args if isinstance(arg, Expr)]
            self._atoms = frozenset(found.union(*[arg.atoms for arg in nested]))
        return self._atoms

    @property
    def symbols(self) -> list[Symbol]:
        """The symbols in the expression, by name."""
        found = [atom for atom in self.atoms if isinstance(atom, Symbol)]
        return sorted(found, key=_atom_key) if len(found) > 1 else found

    @property
    def divisors(self) -> list[Expr]:
        """The formulas that it divides by, at any depth."""
        found = [atom.args[1] for atom in self.atoms if isinstance(atom, FloorDiv)]
        return sorted((divisor for divisor in found if isinstance(divisor, Expr)), key=sort_key)

    @property
    def is_linear(self) -> bool:
        """Whether it is a plain sum of multiples of symbols, which is cheap at any length."""
        return not self.depth and len(next(iter(self.terms))) == 1

    def __add__(self, other: Dim) -> Dim:
        return _scaled_sum(self, other, 1) if isinstance(other, (int, Expr)) else NotImplemented

    def __sub__(self, other: Dim) -> Dim:
        return _scaled_sum(self, other, -1) if isinstance(other, (int, Expr)) else NotImplemented

    def __rsub__(self, other: int) -> Dim:
        return _scaled_sum(other, self, -1) if isinstance(other, int) else NotImplemented

    def __mul__(self, other: Dim) -> Dim:
        if isinstance(other, int):
            return _scaled_sum(0, self, other)
        return _multiply(self, other) if isinstance(other, Expr) else NotImplemented

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return _scaled_sum(0, self, -1)

    def __floordiv__(self, other: Dim) -> Dim:
        return (
            symbolic.division.floor_div(self, other)
            if isinstance(other, (int, Expr))
            else NotImplemented
        )

    def __rfloordiv__(self, other: int) -> Dim:
        return (
            symbolic.division.floor_div(other, self) if isinstance(other, int) else NotImplemented
        )

    def __mod__(self, other: Dim) -> Dim:
        return self - other * (self // other)

    def __rmod__(self, other: int) -> Dim:
        return other - self * (other // self)

    def __ge__(self, other: Dim) -> symbolic.Claim:
        return _at_least(self, other, 0)

    def __gt__(self, other: Dim) -> symbolic.Claim:
        return _at_least(self, other, 1)

    def __le__(self, other: Dim) -> symbolic.Claim:
        return _at_least(other, self, 0)

    def __lt__(self, other: Dim) -> symbolic.Claim:
        return _at_least(other, self, 1)

    def __bool__(self) -> NoReturn:
        raise TypeError(f"whether {self} is zero depends on the run; ask `proves` instead")

    def __repr__(self) -> str:
        if self._text is None:
            self._text = symbolic.printing.format_expr(self)
        return self._text

    def __reduce__(self) -> tuple[Any, ...]:
        return from_terms, (self.terms, self.constant)


def _at_least(greater: Dim, lesser: Dim, gap: int) -> symbolic.Claim:
    if not (isinstance(greater, _DIMS) and isinstance(lesser, _DIMS)):
        return NotImplemented
    excess = greater - (lesser + gap) if isinstance(lesser, int) else greater - gap - lesser
    return symbolic.conditions.non_negative(excess)


_DIMS = (Expr, int, numbers.Integral)


class Atom(Expr):
    """An expression that addition and multiplication do not look into."""

    __slots__ = ("args", "key")
    args: tuple[Dim, ...]
    key: str  # orders atoms the same way in every process

    def _set_up(self, key: str, args: tuple[Dim, ...]) -> None:
        self.terms, self.constant, self.args, self.key = {(self,): 1}, 0, args, key
        self._atoms = self._text = None
        self.depth, self.size, self.bits = 0, 1, 1

    @classmethod
    def of(cls, *args: Dim) -> Atom:
        """The atom with exactly these arguments, which must be in normal form."""
        atom: Atom | None = _interned.get((cls, args))
        if atom is not None:
            return atom
        nested = [arg for arg in args if isinstance(arg, Expr)]
        depth, size = 1 + max(arg.depth for arg in nested), 1 + sum(arg.size for arg in nested)
        bits = max(arg.bits if isinstance(arg, Expr) else arg.bit_length() for arg in args)
        if depth > MAX_DEPTH or size > MAX_SIZE or bits > MAX_BITS:
            raise ExpressionTooLargeError(_LIMITS)
        atom = object.__new__(cls)
        atom._set_up(f"~{cls.__name__}({','.join(map(sort_key, args))})", args)
        atom.depth, atom.size, atom.bits = depth, size, bits
        atom.is_signed = any(arg.is_signed for arg in nested)
        winner: Atom = _interned.add((cls, args), atom)
        return winner

    def rebuild(self, args: Iterable[Dim]) -> Dim:
        """The same operation on other arguments."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return self.of, self.args


Dim: TypeAlias = int | Expr
Monomial: TypeAlias = tuple[Atom, ...]
Terms: TypeAlias = dict[Monomial, int]


class Symbol(Atom):
    """A named integer: an input dim, or a size or value that depends on data.

    Attributes:
        low: The least value, or None for a value that may be negative.
        high: The greatest value, if there is one.
        serial: The order in which inference minted it, or None if the user named it.
    """

    __slots__ = ("high", "low", "name", "serial")
    name: str
    low: int | None
    high: Dim | None
    serial: int | None

    def __new__(
        cls, name: str, low: int | None = 0, high: Dim | None = None, serial: int | None = None
    ) -> Symbol:
        symbol: Symbol | None = _interned.get((name, low, high, serial))
        if symbol is not None:
            return symbol
        symbol = object.__new__(cls)
        symbol._set_up(name, ())
        symbol.name, symbol.low, symbol.high, symbol.serial = name, low, high, serial
        symbol.is_signed = low is None
        winner: Symbol = _interned.add((name, low, high, serial), symbol)
        return winner

    @property
    def is_spelt(self) -> bool:
        """Whether its name is no identifier, and so needs brackets inside a formula."""
        return not self.name.isidentifier()

    def __reduce__(self) -> tuple[Any, ...]:
        return Symbol, (self.name, self.low, self.high, self.serial)


class FloorDiv(Atom):
    """`args[0] // args[1]`."""

    __slots__ = ()

    def rebuild(self, args: Iterable[Dim]) -> Dim:
        return symbolic.division.floor_div(*args)


class Extremum(Atom):
    """The least or greatest of its arguments."""

    __slots__ = ()
    sign: ClassVar[int]  # 1 for max, -1 for min

    def rebuild(self, args: Iterable[Dim]) -> Dim:
        return _extremum(type(self), args)


class Min(Extremum):
    __slots__ = ()
    sign = -1


class Max(Extremum):
    __slots__ = ()
    sign = 1


_atom_key: Callable[[Atom], str] = attrgetter("key")


def _term_key(term: tuple[Monomial, int]) -> tuple[int, list[str]]:
    return -len(term[0]), [atom.key for atom in term[0]]


def sort_key(dim: Dim) -> str:
    """A text that orders dims the same way in every process, numbers last."""
    if isinstance(dim, Atom):
        return dim.key
    if isinstance(dim, int):
        return f"~~{dim:x}"
    terms = [f"{'*'.join(map(_atom_key, m))}*{c:x}" for m, c in dim.terms.items()]
    return f"{'+'.join(terms)}+{dim.constant:x}"


def from_terms(terms: Terms, constant: int = 0) -> Dim:
    """The expression with these terms, none of which may be zero or have an empty monomial."""
    if not terms:
        return constant
    if len(terms) == 1:
        [key] = terms.items()
        if not constant and key[1] == 1 and len(key[0]) == 1:
            return key[0][0]
        identity: tuple[object, int] = key, constant
    else:
        identity = frozenset(terms.items()), constant
    expr: Expr | None = _interned.get(identity)
    if expr is not None:
        return expr
    expr = object.__new__(Expr)
    expr.terms = terms if len(terms) == 1 else dict(sorted(terms.items(), key=_term_key))
    depth, size, bits, expr.is_signed = 0, 0, constant.bit_length(), False
    for monomial, coefficient in terms.items():
        for atom in monomial:
            size += atom.size
            if atom.is_signed:
                expr.is_signed = True
            if atom.depth:
                depth, bits = max(depth, atom.depth), max(bits, atom.bits)
        if coefficient.bit_length() > bits:
            bits = coefficient.bit_length()
    if bits > MAX_BITS:
        raise ExpressionTooLargeError(_LIMITS)
    expr.constant, expr.depth, expr.size, expr.bits = constant, depth, size, bits
    expr._atoms = expr._text = None
    winner: Expr = _interned.add(identity, expr)
    return winner


def linear_combination(parts: Iterable[tuple[Dim, int]], constant: int = 0) -> Dim:
    """The sum of `dim * factor` over `parts`, plus `constant`, in linear time."""
    terms: Terms = {}
    for dim, factor in parts:
        if not isinstance(dim, Expr):
            constant += dim * factor
        elif factor:
            constant += dim.constant * factor
            for monomial, coefficient in dim.terms.items():
                if merged := terms.get(monomial, 0) + coefficient * factor:
                    terms[monomial] = merged
                else:
                    del terms[monomial]
    return from_terms(terms, constant)


def _scaled_sum(first: Dim, second: Dim, factor: int) -> Dim:
    if isinstance(second, int):
        if not second or isinstance(first, int):
            return first if not second else first + second * factor
        return from_terms(first.terms, first.constant + second * factor)
    if factor == 1 and first == 0:
        return second
    return linear_combination(((first, 1), (second, factor)))


def all_terms(dim: Dim) -> Terms:
    """The terms of `dim`, with its constant under the empty monomial."""
    if isinstance(dim, int):
        return {(): dim} if dim else {}
    return {**dim.terms, (): dim.constant} if dim.constant else dim.terms


def _multiply(first: Expr, second: Expr) -> Dim:
    left, right = all_terms(first), all_terms(second)
    if min(len(left), len(right)) > 1 and len(left) * len(right) > MAX_PRODUCT_TERMS:
        raise ExpressionTooLargeError(f"a product may have {MAX_PRODUCT_TERMS} terms")
    if len(next(iter(left))) + len(next(iter(right))) > 4 * MAX_DEPTH:
        raise ExpressionTooLargeError(f"a product may have {4 * MAX_DEPTH} factors")
    terms: Terms = {}
    for a, a_coefficient in left.items():
        for b, b_coefficient in right.items():
            monomial = tuple(sorted(a + b, key=_atom_key)) if a and b else a or b
            terms[monomial] = terms.get(monomial, 0) + a_coefficient * b_coefficient
    constant = terms.pop((), 0)
    return from_terms({m: c for m, c in terms.items() if c}, constant)


def total(dims: Iterable[Dim]) -> Dim:
    """The sum of any number of dims."""
    return linear_combination([(dim, 1) for dim in dims])


def product(dims: Iterable[Dim]) -> Dim:
    """The product of any number of dims."""
    number = 1
    symbolic: Dim = 1
    for dim in dims:
        if isinstance(dim, Expr):
            symbolic = dim * symbolic
        else:
            number *= dim
    return symbolic * number


def _candidates(kind: type[Extremum], dim: Dim) -> Iterable[Dim]:
    """`dim` as the extremum of some dims, so that max(max(n - 1, 0) - 1, 0) nests nothing."""
    if isinstance(dim, Expr) and dim.depth and len(dim.terms) == 1:
        [((atom, *others), coefficient)] = dim.terms.items()
        if isinstance(atom, Extremum) and not others and coefficient * atom.sign == kind.sign:
            return [_scaled_sum(dim.constant, arg, coefficient) for arg in atom.args]
    return (dim,)


def _extremum(kind: type[Extremum], dims: Iterable[Dim]) -> Dim:
    # Arguments that differ only in their constant are comparable, so one of them suffices.
    best: dict[object, Dim] = {}
    for dim in dims:
        for arg in _candidates(kind, dim):
            family = tuple(arg.terms.items()) if isinstance(arg, Expr) else ()
            rival = best.get(family)
            if rival is None or (constant_of(arg) - constant_of(rival)) * kind.sign > 0:
                best[family] = arg
    if len(best) == 1:
        return next(iter(best.values()))
    return kind.of(*sorted(best.values(), key=sort_key))


def minimum(first: Dim, *others: Dim) -> Dim:
    """The least of the dims."""
    return _extremum(Min, (first, *others))


def maximum(first: Dim, *others: Dim) -> Dim:
    """The greatest of the dims."""
    return _extremum(Max, (first, *others))


def constant_of(dim: Dim) -> int:
    """The constant term."""
    return dim.constant if isinstance(dim, Expr) else dim


def symbols_of(dim: object) -> list[Symbol]:
    """The symbols in a dim, by name; none for anything but an expression."""
    return dim.symbols if isinstance(dim, Expr) else []


def map_atoms(expr: Expr, replace: Callable[[Atom], Dim]) -> Dim:
    """Replace each outermost atom."""
    parts, changed = [], False
    for monomial, coefficient in expr.terms.items():
        factors = tuple(map(replace, monomial))
        changed = changed or factors != monomial
        parts.append((factors, coefficient))
    if not changed:
        return expr
    return linear_combination([(product(factors), c) for factors, c in parts], expr.constant)


def substitute(dim: Dim, values: Mapping[Symbol, Dim] | Mapping[str, Dim]) -> Dim:
    """Replace symbols, given as symbols or by name, all at once."""
    lookup: Mapping[Any, Dim] = values

    def replace(atom: Atom) -> Dim:
        if isinstance(atom, Symbol):
            return lookup.get(atom, lookup.get(atom.name, atom))
        return atom.rebuild([substitute(arg, values) for arg in atom.args])

    return map_atoms(dim, replace) if isinstance(dim, Expr) else dim


def evaluate(dim: Dim, sizes: Mapping[str, int]) -> int:
    """The value of `dim`, given the value of each of its symbols by name."""
    if not isinstance(dim, Expr):
        return dim

    def value(atom: Atom) -> int:
        if isinstance(atom, Symbol):
            if atom.name not in sizes:
                raise LocoError(f"{dim} needs a value for {atom.name}")
            return sizes[atom.name]
        return constant_of(atom.rebuild([evaluate(arg, sizes) for arg in atom.args]))

    return dim.constant + sum(c * math.prod(map(value, m)) for m, c in dim.terms.items())
