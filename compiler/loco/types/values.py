"""The types of values: tensors, sequences, optionals, and things that loco does not look into."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NoReturn, TypeAlias

import attrs

from loco.errors import Declined, LimitError, ShapeError
from loco.layout import Layout
from loco.symbolic import Dim, Expr
from loco.symbolic.interning import InternTable
from loco.types.dtypes import DType, bool_
from loco.types.floats import FloatSize
from loco.types.shape import Domain, Shape

MAX_RANK = 64
MAX_INTEGER_ITEMS = 200
MAX_FLOAT_ITEMS = 8

Item: TypeAlias = Dim | float | FloatSize | None
"""One element of a small tensor. Truth values are 0 and 1, and None is unknown."""

_interned: InternTable[TensorType] = InternTable()


class TensorType:
    """What is known of a tensor. Immutable, and equal types are one object.

    Attributes:
        dtype: None if unknown.
        known_dims: The dims, or None if the rank is unknown.
        domain: What the axes mean.
        layout: How the data is laid out, if that was stated.
        items: The elements of a small tensor, in row-major order.
        span: The least and greatest element of an integer tensor, when it is not empty.
        plain: This type without `items` and `span`.
    """

    __slots__ = (
        "__weakref__",
        "_plain",
        "domain",
        "dtype",
        "items",
        "known_dims",
        "layout",
        "span",
    )
    dtype: DType | None
    known_dims: tuple[Dim, ...] | None
    domain: Domain
    layout: Layout | None
    items: tuple[Item, ...] | None
    span: tuple[Dim, Dim] | None
    _plain: TensorType | None

    def __new__(
        cls,
        dtype: DType | None,
        dims: Iterable[Dim] | None,
        *,
        domain: Domain = Domain.TENSOR,
        layout: Layout | None = None,
        items: tuple[Item, ...] | None = None,
        span: tuple[Dim, Dim] | None = None,
    ) -> TensorType:
        key = dtype, None if dims is None else tuple(dims), domain, layout, items, span
        known = _interned.get(key)
        if known is not None:
            return known
        self, set_field = object.__new__(cls), object.__setattr__
        plain = None
        if items is None and span is None:
            dims = _checked(key[1], domain)
        else:
            plain = TensorType(dtype, key[1], domain=domain, layout=layout)
            dims = plain.known_dims
        set_field(self, "dtype", dtype)
        set_field(self, "known_dims", dims)
        set_field(self, "domain", domain)
        set_field(self, "layout", layout)
        set_field(self, "items", items)
        set_field(self, "span", span)
        set_field(self, "_plain", plain)
        return _interned.add(key, self)

    @property
    def plain(self) -> TensorType:
        return self._plain or self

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

    @property
    def static_dims(self) -> tuple[int, ...] | None:
        """The dims if all are numbers, otherwise None."""
        dims: Any = self.known_dims
        for dim in dims or ():
            if type(dim) is not int:
                return None
        return dims  # type: ignore[no-any-return]

    @property
    def is_small(self) -> bool:
        """Whether inference keeps track of its elements."""
        dtype = self.dtype
        if dtype is None or dtype.bits is None or (dims := self.static_dims) is None:
            return False
        if dtype.is_float:
            return dtype.bits >= 16 and math.prod(dims) <= MAX_FLOAT_ITEMS
        is_whole = dtype is bool_ or (dtype.is_integer and dtype.bits >= 8)
        return is_whole and math.prod(dims) <= MAX_INTEGER_ITEMS

    def with_dims(self, dims: Iterable[Dim] | None) -> TensorType:
        """A plain tensor of the same dtype."""
        return TensorType(self.dtype, dims)

    def with_dtype(self, dtype: DType | None) -> TensorType:
        """The same shape, with another dtype and unknown elements."""
        return TensorType(dtype, self.known_dims, domain=self.domain, layout=self.layout)

    def with_items(
        self, items: tuple[Item, ...] | None, span: tuple[Dim, Dim] | None = None
    ) -> TensorType:
        """The same type, with this knowledge of its elements."""
        dtype, dims = self.dtype, self.known_dims
        return TensorType(
            dtype, dims, domain=self.domain, layout=self.layout, items=items, span=span
        )

    def __repr__(self) -> str:
        shape = "[...]" if self.known_dims is None else repr(self.shape)
        text = f"{self.dtype or '?'}{'' if shape[0] == '[' else ' '}{shape}"
        return text if self.layout is None else f"{text} {self.layout}"

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a TensorType is immutable")

    def __getnewargs_ex__(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        keywords = {name: getattr(self, name) for name in ("domain", "layout", "items", "span")}
        return (self.dtype, self.known_dims), keywords

    def __getstate__(self) -> None:
        return None


def _checked(dims: tuple[Dim, ...] | None, domain: Domain) -> tuple[Dim, ...] | None:
    if dims is None:
        return None
    if len(dims) > MAX_RANK:
        raise LimitError(f"rank {len(dims)} is past the limit of {MAX_RANK}")
    if domain is not Domain.TENSOR and len(dims) != len(domain.axes):
        raise ShapeError(f"a {domain.value} has rank {len(domain.axes)}, not {len(dims)}")
    checked = tuple([dim if isinstance(dim, Expr) else operator.index(dim) for dim in dims])
    for dim in checked:
        if isinstance(dim, int) and dim < 0:
            raise ShapeError(f"a dim cannot be negative: {Shape(checked)}")
    return checked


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
        domain, layout = type_.domain, type_.layout
        return TensorType(type_.dtype, dims, domain=domain, layout=layout, items=items, span=span)
    if isinstance(type_, SequenceType):
        [length] = each((type_.length,))
        return SequenceType(type_.dtype, each(type_.dims), length, each(type_.tensors))
    if isinstance(type_, OptionalType):
        return OptionalType(map_dims(type_.element, change), type_.present)
    return type_


def expressions_in(type_: Type) -> Iterator[Expr]:
    """Each expression in a type."""
    found: list[Expr] = []

    def note(expr: Expr) -> Expr:
        found.append(expr)
        return expr

    map_dims(type_, note)
    return iter(found)
