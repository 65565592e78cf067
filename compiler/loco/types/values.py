"""The types of values: tensors, sequences, optionals, and things that loco does not look into."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NoReturn, TypeAlias, cast

import attrs

from loco.errors import Declined, LimitError, ShapeError
from loco.layout import Layout
from loco.layout.limits import MAX_RANK
from loco.symbolic import Dim, Expr
from loco.symbolic.interning import InternTable
from loco.symbolic.naming import as_integer
from loco.types.dtypes import DType, bool_
from loco.types.floats import FloatSize
from loco.types.shape import Domain, Shape

MAX_DIM = 2**63 - 1
MAX_INTEGER_ITEMS = 200
MAX_FLOAT_ITEMS = 8

Item: TypeAlias = Dim | float | FloatSize | None
"""One element of a small tensor. Truth values are 0 and 1, and None is unknown."""

KEYWORDS = ("domain", "layout", "encoding", "items", "span")
"""What a tensor type may have beside its dtype and dims."""

_interned: InternTable[TensorType] = InternTable()


class Encoding:
    """The base of a target's own data in types, such as a scale or a memory space.

    Any hashable value can be an encoding. The text form saves plain data, and frozen attrs
    classes or dataclasses that subclass this one.
    """

    __slots__ = ()


class TensorType:
    """What is known of a tensor. Immutable, and equal types are one object.

    Attributes:
        dtype: None if unknown.
        known_dims: The dims, or None if the rank is unknown.
        domain: What the axes mean.
        layout: How the data is laid out, if that was stated.
        encoding: A target's own hashable data, if any; see `Encoding`.
        items: The elements of a small tensor, in row-major order.
        span: The least and greatest element of an integer tensor, when it is not empty.
        plain: This type without `items` and `span`.
        static_dims: The dims if all are numbers, otherwise None.
        is_small: Whether inference keeps track of its elements.
        expressions: Each formula in the dims, items and span.
    """

    __slots__ = (
        "__weakref__",
        "domain",
        "dtype",
        "encoding",
        "expressions",
        "is_small",
        "items",
        "known_dims",
        "layout",
        "plain",
        "span",
        "static_dims",
    )
    dtype: DType | None
    known_dims: tuple[Dim, ...] | None
    domain: Domain
    layout: Layout | None
    encoding: Hashable
    items: tuple[Item, ...] | None
    span: tuple[Dim, Dim] | None
    static_dims: tuple[int, ...] | None
    is_small: bool
    expressions: tuple[Expr, ...]
    plain: TensorType

    def __new__(
        cls,
        dtype: DType | None,
        dims: Iterable[Dim] | None,
        *,
        domain: Domain = Domain.TENSOR,
        layout: Layout | None = None,
        encoding: Hashable = None,
        items: tuple[Item, ...] | None = None,
        span: tuple[Dim, Dim] | None = None,
    ) -> TensorType:
        key = dtype, None if dims is None else tuple(dims), domain, layout, encoding, items, span
        known = _interned.get(key)
        if known is not None:
            return known
        self, dims = object.__new__(cls), key[1]
        if items is None and span is None:
            plain, (dims, expressions) = self, _checked(dims, domain)
            static = None if expressions else cast("Any", dims)
            is_small = static is not None and _is_small(static, dtype)
        else:
            plain = TensorType(dtype, dims, domain=domain, layout=layout, encoding=encoding)
            dims, static, is_small = plain.known_dims, plain.static_dims, plain.is_small
            expressions = plain.expressions + _expressions((*(items or ()), *(span or ())))
        fields = {
            "dtype": dtype,
            "known_dims": dims,
            "domain": domain,
            "layout": layout,
            "encoding": encoding,
            "items": items,
            "span": span,
            "static_dims": static,
            "is_small": is_small,
            "expressions": expressions,
            "plain": plain,
        }
        for name, value in fields.items():
            object.__setattr__(self, name, value)
        return _interned.add(key, self)

    @property
    def dims(self) -> tuple[Dim, ...]:
        """The dims. A rule that asks for them when the rank is unknown declines."""
        if self.known_dims is None:
            raise Declined("the rank is unknown")
        return self.known_dims

    @property
    def rank(self) -> int:
        """The number of dims. Declines as `dims` does."""
        return len(self.dims)

    @property
    def shape(self) -> Shape:
        """The dims in their domain. Declines as `dims` does."""
        return Shape(self.dims, self.domain)

    def with_dims(self, dims: Iterable[Dim] | None) -> TensorType:
        """A plain tensor of the same dtype."""
        return TensorType(self.dtype, dims)

    def resized(
        self,
        dims: Iterable[Dim] | None,
        items: tuple[Item, ...] | None = None,
        span: tuple[Dim, Dim] | None = None,
    ) -> TensorType:
        """The same dtype, domain, layout and encoding, with other dims and elements."""
        return TensorType(
            self.dtype,
            dims,
            domain=self.domain,
            layout=self.layout,
            encoding=self.encoding,
            items=items,
            span=span,
        )

    def with_dtype(self, dtype: DType | None) -> TensorType:
        """The same shape, with another dtype and unknown elements."""
        dims, encoding = self.known_dims, self.encoding
        return TensorType(dtype, dims, domain=self.domain, layout=self.layout, encoding=encoding)

    def with_encoding(self, encoding: Hashable) -> TensorType:
        """The same type under another encoding, or with None under none."""
        dims, domain, layout = self.known_dims, self.domain, self.layout
        plain = TensorType(self.dtype, dims, domain=domain, layout=layout, encoding=encoding)
        return plain.with_items(self.items, self.span)

    def with_items(
        self, items: tuple[Item, ...] | None, span: tuple[Dim, Dim] | None = None
    ) -> TensorType:
        """The same type, with this knowledge of its elements."""
        is_plain = items is None and span is None
        return self.plain if is_plain else self.resized(self.known_dims, items, span)

    def __repr__(self) -> str:
        shape = "[...]" if self.known_dims is None else repr(self.shape)
        text = f"{self.dtype or '?'}{'' if shape[0] == '[' else ' '}{shape}"
        return " ".join([text, *[str(x) for x in (self.layout, self.encoding) if x is not None]])

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a TensorType is immutable")

    def __getnewargs_ex__(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        keywords = {name: getattr(self, name) for name in KEYWORDS}
        return (self.dtype, self.known_dims), keywords

    def __getstate__(self) -> None:
        return None


def _checked(
    dims: tuple[Dim, ...] | None, domain: Domain
) -> tuple[tuple[Dim, ...] | None, tuple[Expr, ...]]:
    """The dims with every number a plain `int`, and the formulas among them."""
    if dims is None:
        return None, ()
    if len(dims) > MAX_RANK:
        raise LimitError(f"rank {len(dims)} is past the limit of {MAX_RANK}")
    if domain is not Domain.TENSOR and len(dims) != len(domain.axes):
        raise ShapeError(f"a {domain.value} has rank {len(domain.axes)}, not {len(dims)}")
    formulas: tuple[Expr, ...] = ()
    for dim in dims:
        if isinstance(dim, Expr):
            formulas += (dim,)
        elif type(dim) is not int:
            return _checked(
                tuple(d if isinstance(d, Expr) else as_integer(d) for d in dims), domain
            )
        elif not -MAX_DIM <= dim <= MAX_DIM:
            raise LimitError("a dim must fit in a signed 64-bit integer")
        elif dim < 0:
            raise ShapeError(f"a dim cannot be negative: {Shape(dims)}")
    return dims, formulas


def _is_small(dims: tuple[int, ...], dtype: DType | None) -> bool:
    count = math.prod(dims)
    if count > MAX_INTEGER_ITEMS or dtype is None or dtype.bits is None:
        return False
    if not count and math.prod(filter(None, dims)) >= 2**31:
        return False  # numpy cannot describe every empty array
    if dtype.is_float:
        return count <= MAX_FLOAT_ITEMS and dtype.bits >= 16
    return dtype is bool_ or (dtype.is_integer and dtype.bits >= 8)


def _expressions(items: Iterable[Item]) -> tuple[Expr, ...]:
    found: list[Expr] = []
    for item in items:
        if isinstance(item, Expr):
            found.append(item)
        elif isinstance(item, FloatSize):
            found += _expressions((item.numerator, *item.peaks))
    return tuple(found)


UNKNOWN = TensorType(None, None)
"""Nothing is known, not even that the value is a tensor."""


@attrs.frozen(repr=False, cache_hash=True)
class SequenceType:
    """A list of tensors.

    Attributes:
        dims: What all tensors share: None for an axis on which they may differ, and None
            altogether if their ranks may differ.
        length: The number of tensors, if known.
        tensors: The type of each, if that is known.
    """

    dtype: DType | None
    dims: tuple[Dim | None, ...] | None = None
    length: Dim | None = None
    tensors: tuple[TensorType, ...] | None = None

    def __repr__(self) -> str:
        dims = ["..."] if self.dims is None else ["?" if d is None else str(d) for d in self.dims]
        return f"sequence of {self.dtype or '?'}[{', '.join(dims)}]"


@attrs.frozen(repr=False, cache_hash=True)
class OptionalType:
    """A value that may be absent. `present` is None where that depends on the run."""

    element: Type
    present: bool | None = None

    def __repr__(self) -> str:
        return f"optional {self.element}"


@attrs.frozen(repr=False)
class OpaqueType:
    """A value without a shape, such as a map. `detail` is the dialect's own description."""

    name: str
    detail: Hashable = None

    def __repr__(self) -> str:
        return self.name


Type: TypeAlias = TensorType | SequenceType | OptionalType | OpaqueType


def map_dims(type_: Type, change: Callable[[Expr], Dim]) -> Type:
    """The type with each expression in it changed, elements included."""

    def each(values: tuple[Any, ...] | None) -> Any:
        return values and tuple([change(v) if isinstance(v, Expr) else other(v) for v in values])

    def other(value: Any) -> Any:
        if isinstance(value, FloatSize):
            numerator, *peaks = each((value.numerator, *value.peaks))
            return attrs.evolve(value, numerator=numerator, peaks=tuple(peaks))
        return map_dims(value, change) if isinstance(value, TensorType) else value

    if isinstance(type_, TensorType):
        dims, items, span = each(type_.known_dims), each(type_.items), each(type_.span)
        if dims == type_.known_dims and items == type_.items and span == type_.span:
            return type_
        return type_.resized(dims, items, span)
    if isinstance(type_, SequenceType):
        [length] = each((type_.length,))
        return SequenceType(type_.dtype, each(type_.dims), length, each(type_.tensors))
    if isinstance(type_, OptionalType):
        return OptionalType(map_dims(type_.element, change), type_.present)
    return type_


def expressions_in(type_: Type) -> Iterator[Expr]:
    """Each expression in a type."""
    if isinstance(type_, TensorType):
        return iter(type_.expressions)
    found: list[Expr] = []

    def note(expr: Expr) -> Expr:
        found.append(expr)
        return expr

    map_dims(type_, note)
    return iter(found)
