"""Constant data."""

from __future__ import annotations

import hashlib
import importlib
import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from loco.errors import Declined, LocoError, ShapeError
from loco.layout import Layout, check_shape, check_stored
from loco.symbolic import Expr
from loco.types.conversion import convert, is_immutable
from loco.types.dlpack import CPU, to_dlpack
from loco.types.dtypes import DType
from loco.types.floats import FloatSize
from loco.types.raw import from_raw, to_raw
from loco.types.values import Item, TensorType

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

_ALWAYS_COPIED = 1024  # items; more than inference ever reads
_SAMPLED = 1024  # items in a fingerprint


class Tensor:
    """An immutable constant. Its data may be loaded on first use, or be missing.

    Tensors are equal if their dtype, shape, layout and bits are. Hashing loads no data.

    Args:
        data: An array, a DLPack producer such as a torch tensor, a Python scalar or nested lists.
            It is copied, unless nobody can write to it.
        dtype: What to convert it to. Floats round; an integer dtype must hold every value.
        layout: The layout that the data is already in.
        copy: False shares the memory of a large array, and is a promise not to write to it.
    """

    dtype: DType
    shape: tuple[int, ...]
    layout: Layout | None = None
    _load: Callable[[], Array]

    def __init__(
        self,
        data: Any,
        dtype: DType | None = None,
        *,
        layout: Layout | str | None = None,
        copy: bool = True,
    ) -> None:
        if isinstance(data, Tensor):
            data, layout, copy = data.array, layout or data.layout, False
        array, self.dtype, is_shared = convert(data, None if dtype is None else DType.of(dtype))
        if is_shared and (copy or array.size <= _ALWAYS_COPIED) and not is_immutable(array):
            array, is_shared = array.copy(), False
        if not is_shared:
            array.flags.writeable = False  # so that no view of it can be made writable
        view = array.view()  # the caller may yet assign to the shape of its own array
        self.shape, self._load = array.shape, lambda: view
        if layout is not None:
            self.layout = Layout.of(layout)
            check_stored(self.layout, self.shape, self.dtype)

    @classmethod
    def deferred(cls, dtype: DType, shape: Iterable[int], load: Callable[[], Array]) -> Tensor:
        """A tensor whose data `load` returns when first needed; it raises `Declined` if missing."""
        self = cls.__new__(cls)
        self.dtype, self.shape, self._load = dtype, tuple(shape), load
        return self

    @classmethod
    def from_bytes(
        cls, data: Any, dtype: DType, shape: Sequence[int], layout: Layout | str | None = None
    ) -> Tensor:
        """A tensor of raw little-endian bytes, with sub-byte elements packed low bits first.

        Args:
            data: Any buffer. `bytes` are shared, and anything writable is copied.
            shape: The dims as they are stored, also in a blocked layout.

        Raises:
            FormatError: If the number of bytes does not fit.
        """
        check_shape(shape)
        dtype, dims = DType.of(dtype), TensorType(None, shape).static_dims
        if dims is None:
            raise ShapeError(f"the dims of a constant are numbers, not {list(shape)}")
        try:
            view = memoryview(data)
        except (TypeError, ValueError):
            raise LocoError(
                f"raw data must be bytes or a buffer, not {type(data).__name__}"
            ) from None
        is_safe = type(view.obj) is bytes and view.c_contiguous and view.nbytes
        array = from_raw(view.cast("B") if is_safe else view.tobytes(), dtype, dims)
        return cls(array, dtype, layout=layout, copy=False)

    @classmethod
    def from_list(
        cls, items: Iterable[Any], types: Sequence[TensorType] | None = None
    ) -> list[Tensor]:
        """A tensor for each item; with `types`, each is raw bytes. An error names the item."""
        items = list(items)
        if types is not None and len(types) != len(items):
            raise LocoError(f"{len(items)} tensors cannot have {len(types)} descriptions")
        tensors = []
        for position, item in enumerate(items):
            try:
                if types is None:
                    tensors.append(cls(item))
                else:
                    type_: Any = types[position]
                    tensors.append(cls.from_bytes(item, type_.dtype, type_.dims, type_.layout))
            except LocoError as error:
                raise type(error)(f"tensor {position}: {error}") from None
        return tensors

    @cached_property
    def array(self) -> Array:
        """The data, read-only.

        Raises:
            Declined: If the data is missing.
        """
        array = self._load().view()
        array.flags.writeable = False
        return array

    @cached_property
    def type(self) -> TensorType:
        """Its type, with the elements of a small tensor."""
        plain = TensorType(self.dtype, self.shape, layout=self.layout)
        if not plain.is_small:
            return plain
        try:
            return plain.with_items(items_of(self.array, self.dtype))
        except Declined:
            return plain

    @property
    def nbytes(self) -> int:
        """The length of `tobytes()`."""
        return self.dtype.byte_size(math.prod(self.shape))

    @cached_property
    def fingerprint(self) -> bytes:
        """A digest of a sample of the data, which equal tensors share. Declines as `array` does."""
        array = self.array
        if array.size > _SAMPLED:
            # A prime step does not fall in with the length of the rows.
            positions = np.arange(_SAMPLED) * 2654435761 % array.size
            array = array[np.unravel_index(positions, array.shape)]
        sample = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
        return hashlib.blake2b(sample, digest_size=16).digest()

    def tobytes(self) -> bytes:
        """The raw bytes that `from_bytes` reads."""
        return to_raw(self.array, self.dtype)

    def to_torch(self) -> Any:
        """A torch tensor with a copy of the data, since torch has no read-only tensors."""
        _ = self.dtype.torch  # says so if torch or the dtype is missing
        try:
            return importlib.import_module("torch").from_dlpack(self)
        except BufferError as error:
            raise LocoError(f"torch cannot take a tensor of {self.dtype}: {error}") from None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.array, dtype=dtype, copy=copy)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        if copy is False:  # consumers are free to ignore DLPack's read-only flag, and torch does
            raise BufferError("a constant is exported as a copy; `array` is a read-only view")
        return to_dlpack(self.array.copy(), **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tensor):
            return NotImplemented
        if self is other or self._description != other._description:
            return self is other
        try:
            return self.fingerprint == other.fingerprint and _same_bits(self.array, other.array)
        except Declined:
            return False

    def __hash__(self) -> int:
        return hash(self._description)

    @property
    def _description(self) -> tuple[Any, ...]:
        return self.dtype, self.shape, self.layout

    def __repr__(self) -> str:
        return f"Tensor({TensorType(self.dtype, self.shape, layout=self.layout)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.array, self.dtype, self.layout)


def _restore(array: Array, dtype: DType, layout: Layout | None) -> Tensor:
    return Tensor(array, dtype, layout=layout, copy=False)


def _same_bits(first: Array, second: Array) -> bool:
    if first.dtype.hasobject or second.dtype.hasobject:
        return bool(first.tolist() == second.tolist())
    word = f"u{math.gcd(first.itemsize, 8)}"
    return np.array_equal(first[..., None].view(word), second[..., None].view(word))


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
    is_numeric = {float if dtype.is_float else int}.issuperset(map(type, items))
    return np.array(items, dtype=dtype.numpy if is_numeric else object).reshape(dims)
