"""Elements as raw bytes: little-endian, with sub-byte elements packed from the low bit up."""

import math
from typing import Any

import numpy as np

from loco.errors import FormatError
from loco.types.dtypes import DType


def from_raw(
    data: bytes | memoryview, dtype: DType, shape: tuple[int, ...]
) -> np.ndarray[Any, Any]:
    """The array that the bytes hold. Elements of whole bytes share their memory."""
    count = math.prod(shape)
    if len(data) != (size := dtype.byte_size(count)):
        raise FormatError(f"{dtype}{list(shape)} takes {size} bytes, not {len(data)}")
    octets = np.frombuffer(data, np.uint8)
    if dtype.bits and dtype.bits < 8:
        octets = _regroup(octets, 8, dtype.bits)[:count]
    elif dtype.kind == "bool" and octets.max(initial=0) > 1:
        octets = np.minimum(octets, 1)
    return _little_endian(octets.view(dtype.numpy)).reshape(shape)


def to_raw(array: np.ndarray[Any, Any], dtype: DType) -> bytes:
    """The bytes of an array, in row-major order."""
    size = dtype.byte_size(array.size)
    if dtype.bits and dtype.bits < 8:
        return _regroup(array.ravel().view(np.uint8), dtype.bits, 8)[:size].tobytes()
    return _little_endian(array).tobytes()


def _regroup(fields: np.ndarray[Any, Any], old: int, new: int) -> np.ndarray[Any, Any]:
    """Cut a stream of `old`-bit fields, one to a byte, into `new`-bit fields. Zeros fill it up."""
    period = math.lcm(old, new)
    result = np.zeros((-(-fields.size * old // period), period // new), np.uint8)
    for start in range(0, period, old):
        column = fields[start // old :: period // old] & (2**old - 1)
        for place in range(start // new, (start + old - 1) // new + 1):
            shift = start - place * new
            result[: len(column), place] |= column << shift if shift > 0 else column >> -shift
    result &= 2**new - 1
    return result.ravel()


def _little_endian(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    return array if np.little_endian else array.byteswap()
