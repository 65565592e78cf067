"""A frontend's data as a numpy array of one of loco's dtypes."""

from typing import Any

import numpy as np

from loco.errors import LocoError
from loco.layout import check_shape
from loco.types.dlpack import from_dlpack
from loco.types.dtypes import DType, string


def convert(data: Any, dtype: DType | None) -> tuple[np.ndarray[Any, Any], DType, bool]:
    """The array and its dtype, and whether it may share memory with `data`."""
    if not isinstance(data, np.ndarray) and hasattr(data, "__dlpack__"):
        try:
            data = from_dlpack(data)
        except LocoError as error:  # DLPack lacks some dtypes, such as int4, that numpy can hold
            try:
                data = data.__array__()
            except (AttributeError, RuntimeError, TypeError, ValueError):
                raise error from None
    try:
        array = np.asarray(data)
        check_shape(array.shape)
        dtype = dtype or DType.of(array.dtype)
        if dtype.bits is None:
            return _objects(data, dtype), dtype, False
        if array.dtype == dtype.numpy and _has_stray_bits(array, dtype):
            return array.astype(np.float32).astype(dtype.numpy), dtype, False
        if array.dtype == dtype.numpy:
            return array, dtype, not isinstance(data, list | tuple | int | float)
        return _cast(data, array, dtype), dtype, False
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise LocoError(f"cannot make a tensor of this data: {error}") from None


def _has_stray_bits(array: np.ndarray[Any, Any], dtype: DType) -> bool:
    """Whether unused bits are set, so that equal elements would not have equal bytes."""
    width = 1 if dtype.kind == "bool" else dtype.bits or 8
    return width < 8 and bool(array.view(np.uint8).max(initial=0) >> width)


def _objects(data: Any, dtype: DType) -> np.ndarray[Any, Any]:
    array = np.array(data, dtype=object)
    if dtype is string:
        for item in array.flat:
            if not isinstance(item, str | bytes):
                raise TypeError(f"{item!r} is neither a string nor a number that fits a dtype")
    return array


def _cast(data: Any, array: np.ndarray[Any, Any], dtype: DType) -> np.ndarray[Any, Any]:
    if array.dtype.kind in "SUT" or isinstance(data, bytearray | memoryview):
        raise TypeError(f"text is not {dtype}; for raw bytes use Tensor.from_bytes")
    if array.dtype.kind == "c" and dtype.kind != "complex":
        raise TypeError(f"{dtype} has no imaginary part")
    if array.dtype.kind == "O" and any(item is None for item in array.flat):
        raise TypeError("None is not a number")
    with np.errstate(invalid="ignore", over="ignore"):
        # From the data itself, since numpy reads a list of large integers as floats.
        result = np.array(data, dtype=dtype.numpy)
        if dtype.is_integer:
            wide = result.astype(np.int64 if dtype.kind == "int" else np.uint64, copy=False)
            if (changed := np.asarray(wide != array)).any():
                raise ValueError(f"{dtype} cannot hold {array[changed][0]}")
    return result


def is_immutable(array: np.ndarray[Any, Any]) -> bool:
    """Whether nobody can write to the array's memory. A read-only flag does not promise that."""
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        if isinstance(owner, np.ndarray) and owner.flags.writeable:
            return False  # unpickling makes writable arrays on top of bytes
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return type(owner) is bytes
