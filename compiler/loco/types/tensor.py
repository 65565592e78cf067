"""Constant data."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from loco.errors import Declined, LocoError
from loco.symbolic import Expr
from loco.types.dtypes import DType
from loco.types.floats import FloatSize
from loco.types.values import Item, TensorType

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]


class Tensor:
    """An immutable constant. Its data may be loaded on first use, or be missing.

    Args:
        data: An array, a Python scalar or nested lists. It is copied.
        dtype: What to convert it to.
    """

    def __init__(self, data: Any, dtype: DType | None = None) -> None:
        try:
            array = np.array(data, dtype=None if dtype is None else DType.of(dtype).numpy)
        except (TypeError, ValueError, OverflowError) as error:
            raise LocoError(f"cannot make a tensor of this data: {error}") from None
        self.dtype = DType.of(dtype or array.dtype)
        self.shape: tuple[int, ...] = array.shape
        self._load: Callable[[], Array] = lambda: array

    @classmethod
    def deferred(cls, dtype: DType, shape: Iterable[int], load: Callable[[], Array]) -> Tensor:
        """A tensor whose data `load` returns when first needed; it raises `Declined` if missing."""
        self = cls.__new__(cls)
        self.dtype, self.shape, self._load = dtype, tuple(shape), load
        return self

    @cached_property
    def array(self) -> Array:
        """The data, read-only.

        Raises:
            Declined: If the data is missing.
        """
        array = self._load().view()
        array.flags.writeable = False
        return array

    @property
    def type(self) -> TensorType:
        """Its type, with the elements of a small tensor."""
        plain = TensorType(self.dtype, self.shape)
        if not plain.is_small:
            return plain
        try:
            return plain.with_items(items_of(self.array, self.dtype))
        except Declined:
            return plain

    def __repr__(self) -> str:
        return f"Tensor({TensorType(self.dtype, self.shape)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (self.array, self.dtype)


def items_of(array: Array, dtype: DType) -> tuple[Item, ...] | None:
    """The elements of a numeric or symbolic array, as a type holds them."""
    values = array.ravel().tolist()
    if dtype.is_float:
        items = tuple(map(_float_item, values))
    elif array.dtype.kind in "iu":
        return tuple(values)
    else:
        low, high = dtype.limits
        items = tuple(
            v if v is None or isinstance(v, Expr) else int(v) if low <= v <= high else None
            for v in values
        )
    return None if items and items.count(None) == len(items) else items


def _float_item(value: Any) -> Item:
    if value is None or isinstance(value, FloatSize):
        return value
    # Types are interned by ==, which cannot tell -0.0 from 0.0 or find a NaN again.
    is_odd = math.isnan(value) or (value == 0 and math.copysign(1, value) < 0)
    return None if is_odd else float(value)


def array_of(type_: TensorType) -> Array:
    """The elements of a small tensor: a numeric array, or an object array if any is symbolic."""
    items, dims, dtype = type_.items, type_.static_dims, type_.dtype
    if dims is None or dtype is None or (items is None and not type_.is_small):
        raise Declined("the elements are not known")
    if items is None:
        return np.full(dims, None, dtype=object if math.prod(dims) else dtype.numpy)
    number = float if dtype.is_float else int
    is_numeric = all(type(item) is number for item in items)
    return np.array(items, dtype=dtype.numpy if is_numeric else object).reshape(dims)
